{{/* Each takes (list $ COMPONENT), such as admission-controller or config. */}}

{{/* Deployments select by these and users' roles aggregate by them, so they can never change. */}}
{{- define "pintle.selector" -}}
app.kubernetes.io/component: {{ last . }}
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/part-of: {{ include "kyverno.fullname" (first .) | quote }}
{{- end }}

{{/* For the selectors of a chart that depends on this one. These take $. */}}
{{- define "kyverno.matchLabels.common" }}{{ omit (include "pintle.selector" (list . "") | fromYaml) "app.kubernetes.io/component" | toYaml }}{{ end }}
{{- define "kyverno.admission-controller.matchLabels" }}{{ include "pintle.selector" (list . "admission-controller") }}{{ end }}
{{- define "kyverno.background-controller.matchLabels" }}{{ include "pintle.selector" (list . "background-controller") }}{{ end }}
{{- define "kyverno.cleanup-controller.matchLabels" }}{{ include "pintle.selector" (list . "cleanup-controller") }}{{ end }}
{{- define "kyverno.reports-controller.matchLabels" }}{{ include "pintle.selector" (list . "reports-controller") }}{{ end }}

{{- define "pintle.labels" -}}
{{- $root := first . -}}
{{- $labels := dict "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- if hasSuffix "-controller" (last .) -}}
{{- $_ := set $labels "app.kubernetes.io/name" (printf "%s-%s" (include "kyverno.name" $root) (last .)) -}}
{{- end -}}
{{- if not $root.Values.global.templating.enabled -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $_ := set $labels "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") -}}
{{- end -}}
{{- $custom := tpl (toYaml ($root.Values.customLabels | default dict)) $root | fromYaml -}}
{{ mergeOverwrite $labels $custom (include "pintle.selector" . | fromYaml) | toYaml }}
{{- end }}

{{/* An object's metadata. Takes a dict of root, component and name, and optionally namespace, labels and annotations. */}}
{{- define "pintle.metadata" -}}
metadata:
  {{- with .name }}
  name: {{ quote . }}
  {{- end }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- $own := include "pintle.labels" (list .root .component) | fromYaml }}
  {{- $selector := include "pintle.selector" (list .root .component) | fromYaml }}
  labels:
    {{- range $key, $value := mergeOverwrite $own (.labels | default dict) $selector }}
    {{ $key }}: {{ include "pintle.text" $value | quote }}
    {{- end }}
  {{- with .annotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ $key }}: {{ include "pintle.text" $value | quote }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* A value as text: a list joined by commas, and a large number without an exponent. */}}
{{- define "pintle.text" -}}
{{- if kindIs "string" . }}{{ . }}
{{- else if kindIs "slice" . }}{{ join "," . }}
{{- else if not (kindIs "invalid" .) }}{{ toJson . }}
{{- end -}}
{{- end }}

{{/* The members of a dict that are not empty, as YAML. */}}
{{- define "pintle.given" -}}
{{- $given := dict -}}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $given $key $value }}{{ end }}{{ end -}}
{{- with $given }}{{ toYaml . }}{{ end -}}
{{- end }}
