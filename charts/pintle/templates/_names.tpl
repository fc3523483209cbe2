{{/*
Every name is the one that Kyverno's chart gives, so that an upgrade changes objects in place.
Templates named pintle.* that concern one controller take (list $ ROLE), where ROLE is admission, background, cleanup
or reports. Those named kyverno.* take $, and may be called from users' values.
*/}}

{{- define "kyverno.name" -}}
{{ .Values.nameOverride | default (ternary "pintle-shadow" "kyverno" .Values.pintle.shadow.enabled) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kyverno.fullname" -}}
{{- $name := include "kyverno.name" . -}}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{ .Values.fullnameOverride | default $derived | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kyverno.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "kyverno.config.configMapName" -}}
{{- if not .Values.config.create }}{{ $_ := required "config.name is needed when config.create is false" .Values.config.name }}{{ end -}}
{{ .Values.config.name | default (include "kyverno.fullname" .) }}
{{- end }}

{{- define "kyverno.config.metricsConfigMapName" -}}
{{- if not .Values.metricsConfig.create }}{{ $_ := required "metricsConfig.name is needed when metricsConfig.create is false" .Values.metricsConfig.name }}{{ end -}}
{{ .Values.metricsConfig.name | default (printf "%s-metrics" (include "kyverno.fullname" .)) }}
{{- end }}

{{- define "pintle.controllerName" -}}
{{ include "kyverno.name" (first .) }}-{{ last . }}-controller
{{- end }}

{{- define "pintle.roleName" -}}
{{ include "kyverno.fullname" (first .) }}:{{ last . }}-controller
{{- end }}

{{- define "pintle.accountName" -}}
{{- $key := printf "%sController" (last .) -}}
{{- $rbac := (get (first .).Values $key).rbac -}}
{{- if not $rbac.create }}{{ $_ := required (printf "%s.rbac.serviceAccount.name is needed when rbac.create is false" $key) $rbac.serviceAccount.name }}{{ end -}}
{{ $rbac.serviceAccount.name | default (include "pintle.controllerName" .) }}
{{- end }}

{{- define "pintle.serviceName" -}}
{{- if eq (last .) "admission" -}}
{{ printf "%s-svc" (include "kyverno.fullname" (first .)) | trunc 63 | trimSuffix "-" }}
{{- else -}}
{{ include "pintle.controllerName" . }}
{{- end -}}
{{- end }}

{{- define "pintle.serviceHost" -}}
{{ include "pintle.serviceName" . }}.{{ include "kyverno.namespace" (first .) }}.svc
{{- end }}

{{- define "pintle.image" -}}
{{- $image := .Values.pintle.image -}}
{{ with .Values.global.image.registry | default $image.registry }}{{ . }}/{{ end }}{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "kyverno.admission-controller.name" }}{{ include "pintle.controllerName" (list . "admission") }}{{ end }}
{{- define "kyverno.admission-controller.roleName" }}{{ include "pintle.roleName" (list . "admission") }}{{ end }}
{{- define "kyverno.admission-controller.serviceAccountName" }}{{ include "pintle.accountName" (list . "admission") }}{{ end }}
{{- define "kyverno.background-controller.name" }}{{ include "pintle.controllerName" (list . "background") }}{{ end }}
{{- define "kyverno.background-controller.roleName" }}{{ include "pintle.roleName" (list . "background") }}{{ end }}
{{- define "kyverno.background-controller.serviceAccountName" }}{{ include "pintle.accountName" (list . "background") }}{{ end }}
{{- define "kyverno.cleanup-controller.name" }}{{ include "pintle.controllerName" (list . "cleanup") }}{{ end }}
{{- define "kyverno.cleanup-controller.roleName" }}{{ include "pintle.roleName" (list . "cleanup") }}{{ end }}
{{- define "kyverno.cleanup-controller.serviceAccountName" }}{{ include "pintle.accountName" (list . "cleanup") }}{{ end }}
{{- define "kyverno.reports-controller.name" }}{{ include "pintle.controllerName" (list . "reports") }}{{ end }}
{{- define "kyverno.reports-controller.roleName" }}{{ include "pintle.roleName" (list . "reports") }}{{ end }}
{{- define "kyverno.reports-controller.serviceAccountName" }}{{ include "pintle.accountName" (list . "reports") }}{{ end }}
{{- define "kyverno.admission-controller.serviceName" }}{{ include "pintle.serviceName" (list . "admission") }}{{ end }}
