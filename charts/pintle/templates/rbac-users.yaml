{{- /* What the built-in admin and view roles gain. */}}
{{- if and .Values.admissionController.rbac.create (not .Values.pintle.shadow.enabled) }}
{{- $subjects := dict
  "policies" (list
    (list "kyverno.io" "[cleanuppolicies, clustercleanuppolicies, policies, clusterpolicies]")
    (list "policies.kyverno.io" (include "pintle.celResources" .)))
  "policyreports" (list (list "wgpolicyk8s.io" "[policyreports, clusterpolicyreports]"))
  "reports" (list (list "reports.kyverno.io" "[ephemeralreports, clusterephemeralreports]"))
  "updaterequests" (list (list "kyverno.io" "[updaterequests]")) }}
{{- if .Values.openreports.enabled }}
{{- $_ := set $subjects "policyreports" (append $subjects.policyreports (list "openreports.io" "[reports, clusterreports]")) }}
{{- end }}
{{- range $role, $verbs := dict "admin" "[create, delete, get, list, patch, update, watch]" "view" "[get, list, watch]" }}
{{- $labels := dict }}
{{- if get $.Values.rbac.roles.aggregate $role }}{{ $labels = dict (printf "rbac.authorization.k8s.io/aggregate-to-%s" $role) "true" }}{{ end }}
{{- range $subject, $groups := $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "pintle.metadata" (dict "root" $ "component" "rbac" "name" (printf "%s:rbac:%s:%s" (include "kyverno.fullname" $) $role $subject) "labels" $labels) }}
rules:
  {{- range $groups }}
  - apiGroups: [{{ first . }}]
    resources: {{ last . }}
    verbs: {{ $verbs }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
