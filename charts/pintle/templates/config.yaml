{{- $namespace := include "kyverno.namespace" . }}
{{- if .Values.global.templating.enabled }}
---
apiVersion: v1
kind: Namespace
{{ include "pintle.metadata" (dict "root" $ "component" "namespace" "name" $namespace) }}
{{- end }}

{{- with .Values.config }}{{ if .create }}
{{- $annotations := deepCopy (.annotations | default dict) }}
{{- if and .preserve (not $.Values.pintle.shadow.enabled) }}{{ $_ := set $annotations "helm.sh/resource-policy" "keep" }}{{ end }}
{{- /* Older values files give a list of one. */}}
{{- $webhooks := .webhooks | default dict | deepCopy }}
{{- if kindIs "slice" $webhooks }}{{ $webhooks = first $webhooks }}{{ end }}
{{- if .excludeKyvernoNamespace }}
{{- $selector := $webhooks.namespaceSelector | default dict }}
{{- $ours := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list $namespace) }}
{{- $_ := set $webhooks "namespaceSelector" (set $selector "matchExpressions" (append ($selector.matchExpressions | default list) $ours)) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
{{ include "pintle.metadata" (dict "root" $ "component" "config" "name" (include "kyverno.config.configMapName" $) "namespace" $namespace "annotations" $annotations) }}
data:
  {{- range $key, $value := pick . "defaultRegistry" "enableDefaultRegistryMutation" "excludeGroups" "excludeUsernames" "excludeRoles" "excludeClusterRoles" "generateSuccessEvents" "successEventActions" "maxContextSize" "updateRequestThreshold" }}
  {{- with include "pintle.text" $value }}
  {{ $key }}: {{ quote . }}
  {{- end }}
  {{- end }}
  {{- if .enableUpdateRequestCleanup }}
  enableUpdateRequestCleanup: "true"
  updateRequestCleanupTTL: {{ include "pintle.text" .updateRequestCleanupTTL | quote }}
  {{- end }}
  {{- range $key, $value := set (pick . "webhookAnnotations" "webhookLabels" "matchConditions") "webhooks" $webhooks }}
  {{- with $value }}
  {{ $key }}: {{ toJson . | quote }}
  {{- end }}
  {{- end }}
  {{- if $.Values.pintle.syncedCondition }}
  syncedCondition: "true"
  {{- end }}
  {{- with $.Values.pintle.paused }}
  paused: {{ include "pintle.text" . | quote }}
  {{- end }}
  resourceFilters: {{ include "pintle.resourceFilters" $ | quote }}
{{- end }}{{ end }}

{{- with .Values.metricsConfig }}{{ if .create }}
---
apiVersion: v1
kind: ConfigMap
{{ include "pintle.metadata" (dict "root" $ "component" "config" "name" (include "kyverno.config.metricsConfigMapName" $) "namespace" $namespace "annotations" .annotations) }}
data:
  {{- range $key, $value := pick . "namespaces" "metricsExposure" "metricsRefreshInterval" "bucketBoundaries" }}
  {{- with $value }}
  {{ $key }}: {{ include "pintle.text" . | quote }}
  {{- end }}
  {{- end }}
{{- end }}{{ end }}

{{- range $name, $login := .Values.imagePullSecrets }}
---
apiVersion: v1
kind: Secret
{{ include "pintle.metadata" (dict "root" $ "component" "config" "name" $name "namespace" $namespace) }}
type: kubernetes.io/dockerconfigjson
data:
  {{- $auth := printf "%s:%s" (include "pintle.text" $login.username) (include "pintle.text" $login.password) | b64enc }}
  .dockerconfigjson: {{ dict "auths" (dict $login.registry (dict "auth" $auth)) | toJson | b64enc }}
{{- end }}
