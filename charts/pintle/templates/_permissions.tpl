{{/* The permissions that each controller needs for its own work, as RBAC rules. Each takes (list $ ROLE). */}}

{{- define "pintle.readPolicies" -}}
- apiGroups: [kyverno.io]
  resources: [clusterpolicies, policies, clustercleanuppolicies, cleanuppolicies, policyexceptions, globalcontextentries, updaterequests]
  verbs: [get, list, watch]
- apiGroups: [policies.kyverno.io]
  resources: {{ include "pintle.celResources" . }}
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [configmaps, namespaces]
  verbs: [get, list, watch]
{{- end }}

{{- define "pintle.celResources" -}}
[deletingpolicies, generatingpolicies, imagevalidatingpolicies, mutatingpolicies, namespaceddeletingpolicies, namespacedgeneratingpolicies, namespacedimagevalidatingpolicies, namespacedmutatingpolicies, namespacedvalidatingpolicies, policyexceptions, validatingpolicies]
{{- end }}

{{- define "pintle.clusterPermissions" -}}
{{- $role := last . -}}
{{ include "pintle.readPolicies" . }}
{{- if eq $role "admission" }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [roles, clusterroles, rolebindings, clusterrolebindings]
  verbs: [get, list, watch]
{{- end }}
{{- if (first .).Values.pintle.shadow.enabled }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  verbs: [get, list, watch, create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  resourceNames: [a-pintle-shadow-validate, a-pintle-shadow-mutate]
  verbs: [update]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- else }}
{{- if has $role (list "admission" "cleanup") }}
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations{{ if eq $role "admission" }}, mutatingwebhookconfigurations{{ end }}]
  verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, update, patch]
- apiGroups: [kyverno.io]
  resources: [globalcontextentries/status]
  verbs: [update, patch]
{{ include (printf "pintle.%sWrites" $role) . }}
{{- if ne $role "cleanup" }}
- apiGroups: [wgpolicyk8s.io]
  resources: [policyreports, clusterpolicyreports]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [openreports.io]
  resources: [reports, clusterreports]
  verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
{{- end }}
{{- end }}

{{- define "pintle.admissionWrites" -}}
- apiGroups: [kyverno.io]
  resources: [clusterpolicies/status, policies/status, updaterequests/status]
  verbs: [get, update, patch]
- apiGroups: [policies.kyverno.io]
  resources:
    {{- range list "validating" "mutating" "generating" "imagevalidating" "deleting" }}
    - {{ . }}policies/status
    - namespaced{{ . }}policies/status
    {{- end }}
  verbs: [get, update, patch]
- apiGroups: [kyverno.io]
  resources: [updaterequests]
  verbs: [create]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [get, list, watch, create, update, patch, delete]
{{- end }}

{{- define "pintle.backgroundWrites" -}}
- apiGroups: [kyverno.io]
  resources: [clusterpolicies/status, policies/status, updaterequests/status]
  verbs: [get, update, patch]
- apiGroups: [policies.kyverno.io]
  resources: [generatingpolicies/status, namespacedgeneratingpolicies/status, mutatingpolicies/status, namespacedmutatingpolicies/status]
  verbs: [get, update, patch]
{{- /* Beyond UpdateRequests, these are for rules that generate policies and exceptions, which Kyverno allows by default. */}}
- apiGroups: [kyverno.io]
  resources: [updaterequests, clusterpolicies, policies, policyexceptions, globalcontextentries]
  verbs: [create, update, patch, delete]
- apiGroups: [policies.kyverno.io]
  resources: [generatingpolicies, namespacedgeneratingpolicies, mutatingpolicies, namespacedmutatingpolicies, policyexceptions]
  verbs: [create, update, patch, delete]
{{- end }}

{{- define "pintle.cleanupWrites" -}}
- apiGroups: [kyverno.io]
  resources: [clustercleanuppolicies/status, cleanuppolicies/status]
  verbs: [get, update, patch]
- apiGroups: [policies.kyverno.io]
  resources: [deletingpolicies/status, namespaceddeletingpolicies/status]
  verbs: [get, update, patch]
{{- if (first .).Values.config.enableUpdateRequestCleanup }}
- apiGroups: [kyverno.io]
  resources: [updaterequests]
  verbs: [delete]
{{- end }}
{{- end }}

{{- define "pintle.reportsWrites" -}}
- apiGroups: [reports.kyverno.io]
  resources: [ephemeralreports, clusterephemeralreports]
  verbs: [get, list, watch, delete, deletecollection]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [get, list, watch]
{{- end }}

{{/* In our own namespace. */}}
{{- define "pintle.namespacePermissions" -}}
{{- $root := first . -}}
{{- $role := last . -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch, delete]
{{- if has $role (list "admission" "cleanup") }}
{{- /* To see whether every Pod behind the Service understands the webhook token. */}}
- apiGroups: [""]
  resources: [pods, services]
  verbs: [list, watch]
{{- end }}
{{- if ne $role "cleanup" }}
{{- /* Registry credentials, and keys. */}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{- end }}
{{- $purposes := ternary (list "svc") list (has $role (list "admission" "cleanup")) }}
{{- if (get $root.Values (printf "%sController" $role)).metering.secure }}{{ $purposes = append $purposes "metering" }}{{ end }}
{{- if or $purposes (eq $role "background") }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- end }}
{{- range $purposes }}
{{- $stem := printf "%s.%s.kyverno-tls" (include "pintle.serviceHost" $ | trimSuffix ".svc") . }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ $stem }}-ca, {{ $stem }}-pair]
  verbs: [get, list, watch, update, delete]
{{- end }}
{{- $flags := (include "pintle.settings" (list $root (include "pintle.host" .)) | fromJson).extraArgs }}
{{- with pick $flags "caSecretName" "tlsSecretName" | values | sortAlpha }}{{ if has $role (list "admission" "cleanup") }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get, list, watch, update, delete]
{{- end }}{{ end }}
{{- if eq $role "background" }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create, update, delete]
{{- end }}
{{- if and (eq $role "cleanup") (not $root.Values.pintle.shadow.enabled) }}
{{- /* Its status and its history. */}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [pintle-status-cleanup{{ range until 32 }}, pintle-history-cleanup-{{ . }}{{ end }}]
  verbs: [update]
{{- end }}
{{- with include "pintle.hosted" . | splitList " " | rest }}{{ if eq $role "admission" }}
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames:
    {{- range . }}
    - {{ include "pintle.accountName" (list $root .) }}
    {{- end }}
  verbs: [impersonate]
{{- end }}{{ end }}
{{- end }}
