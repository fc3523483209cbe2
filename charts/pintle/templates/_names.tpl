{{/*
Every name is the one that Kyverno's chart gives, so that an upgrade changes objects in place.
Templates named pintle.* that concern one controller take (list $ ROLE), where ROLE is admission, background, cleanup
or reports. Those named kyverno.* take $, and may be called from users' values. A chart that depends on this one may
also call those for the name, the full name and the namespace with its own $, which has none of our values.
*/}}

{{/* Not empty in shadow mode. */}}
{{- define "pintle.isShadow" -}}
{{ if ((.Values.pintle).shadow).enabled }}true{{ end }}
{{- end }}

{{/* A name that the user chose, unless we run beside the Kyverno that it was chosen for. Takes (list $ NAME). */}}
{{- define "pintle.override" -}}
{{ if not (include "pintle.isShadow" (first .)) }}{{ last . | default "" }}{{ end }}
{{- end }}

{{- define "kyverno.name" -}}
{{- $own := ternary "kyverno" "pintle-shadow" (empty (include "pintle.isShadow" .)) -}}
{{- $default := ternary .Chart.Name $own (empty (.Values.pintle).shadow) -}}
{{ include "pintle.override" (list . .Values.nameOverride) | default $default | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kyverno.fullname" -}}
{{- $name := include "kyverno.name" . -}}
{{- $derived := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{ ternary (.Values.fullnameOverride | default $derived) $name (empty (include "pintle.isShadow" .)) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kyverno.chart" -}}
{{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "kyverno.namespace" -}}
{{ include "pintle.override" (list . .Values.namespaceOverride) | default .Release.Namespace }}
{{- end }}

{{- define "kyverno.config.configMapName" -}}
{{- if .Values.config.create -}}
{{ include "pintle.override" (list . .Values.config.name) | default (include "kyverno.fullname" .) }}
{{- else -}}
{{ required "config.name is needed when config.create is false" .Values.config.name }}
{{- end -}}
{{- end }}

{{- define "kyverno.config.metricsConfigMapName" -}}
{{- if .Values.metricsConfig.create -}}
{{ include "pintle.override" (list . .Values.metricsConfig.name) | default (printf "%s-metrics" (include "kyverno.fullname" .)) }}
{{- else -}}
{{ required "metricsConfig.name is needed when metricsConfig.create is false" .Values.metricsConfig.name }}
{{- end -}}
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
{{- if $rbac.create -}}
{{ include "pintle.override" (list (first .) $rbac.serviceAccount.name) | default (include "pintle.controllerName" .) }}
{{- else -}}
{{ required (printf "%s.rbac.serviceAccount.name is needed when rbac.create is false" $key) $rbac.serviceAccount.name }}
{{- end -}}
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
