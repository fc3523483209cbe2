{{/* Restarts and copies by annotation: their flags, and the permissions that they need. */}}

{{- define "pintle.annotationFlags" -}}
{{- with .Values.pintle.reload }}{{ if .enabled }}
{{- if not (has .reloadStrategy (list "default" "env-vars" "annotations")) }}
{{- fail (printf "pintle.reload.reloadStrategy is %q: use env-vars or annotations" (toString .reloadStrategy)) }}
{{- end }}
reload: true
reloadStrategy: {{ .reloadStrategy | replace "default" "env-vars" }}
autoReloadAll: {{ toJson .autoReloadAll }}
reloadOnCreate: {{ toJson .reloadOnCreate }}
reloadOnDelete: {{ toJson .reloadOnDelete }}
reloadNamespaces: {{ include "pintle.text" (.namespaces | default "") | toJson }}
reloadIgnoreNamespaces: {{ include "pintle.text" (.ignoreNamespaces | default "") | toJson }}
reloadNamespaceSelector: {{ toJson .namespaceSelector }}
reloadResourceLabelSelector: {{ toJson .resourceLabelSelector }}
{{- $ignored := dict "secrets" .ignoreSecrets "configmaps" .ignoreConfigMaps "jobs" .ignoreJobs "cronjobs" .ignoreCronJobs }}
reloadIgnore: {{ include "pintle.chosen" $ignored | fromJsonArray | join "," | toJson }}
reloadArgoRollouts: {{ toJson .isArgoRollouts }}
reloadCSI: {{ toJson .enableCSIIntegration }}
{{- $renamed := list }}
{{- range $usual, $own := .annotations }}{{ $renamed = append $renamed (printf "%s=%s" $usual $own) }}{{ end }}
reloadAnnotations: {{ join "," $renamed | toJson }}
{{- end }}{{ end }}
{{- with .Values.pintle.reflect }}{{ if .enabled }}
{{- if not .sourceNamespaces }}
{{- fail "pintle.reflect.enabled needs pintle.reflect.sourceNamespaces. Whoever can annotate a Secret in one of those namespaces can create it in every other, so name only namespaces that you trust, such as [cert-manager], or [\"*\"] for all as in Reflector" }}
{{- end }}
reflect: true
reflectSourceNamespaces: {{ toJson .sourceNamespaces }}
reflectExcludedNamespaces: {{ include "pintle.text" (.excludedNamespaces | default "") | toJson }}
{{- end }}{{ end }}
{{- end }}

{{/* Takes `pintle.reload`. ConfigMaps may be read anyway. */}}
{{- define "pintle.reloadPermissions" -}}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, update]
{{- if not .ignoreSecrets }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
{{- end }}
{{- if not .ignoreCronJobs }}
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [get, list, watch]
{{- end }}
{{- if not (and .ignoreJobs .ignoreCronJobs) }}
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch, create{{ if not .ignoreJobs }}, delete{{ end }}]
{{- end }}
{{- if .isArgoRollouts }}
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch, update]
{{- end }}
{{- if .enableCSIIntegration }}
- apiGroups: [secrets-store.csi.x-k8s.io]
  resources: [secretproviderclasses, secretproviderclasspodstatuses]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "pintle.reflectPermissions" -}}
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch, create, update, delete]
{{- end }}
