{{/* How the four controllers map onto Deployments. Lists are words, to be read with `splitList " "`. */}}

{{/* The controllers that are enabled. */}}
{{- define "pintle.roles" -}}
admission
{{- if not .Values.pintle.shadow.enabled -}}
{{- range list "background" "cleanup" "reports" }}{{ if (get $.Values (printf "%sController" .)).enabled }} {{ . }}{{ end }}{{ end -}}
{{- end -}}
{{- end }}

{{/* The controllers that have a Deployment. */}}
{{- define "pintle.hosts" -}}
{{ ternary (include "pintle.roles" .) "admission" .Values.pintle.split }}
{{- end }}

{{/* The controller whose Pods do a controller's work. Takes (list $ ROLE). */}}
{{- define "pintle.host" -}}
{{ ternary (last .) "admission" (first .).Values.pintle.split }}
{{- end }}

{{/* The controllers that run in a Deployment. Takes (list $ HOST). */}}
{{- define "pintle.hosted" -}}
{{ ternary (last .) (include "pintle.roles" (first .)) (first .).Values.pintle.split }}
{{- end }}

{{/*
The settings of a Deployment as JSON, in one shape for all four: the host's own, with the flags, variables, volumes and
features of the controllers that it hosts. Where two disagree, the host wins. Takes (list $ HOST).
*/}}
{{- define "pintle.settings" -}}
{{- $root := first . -}}
{{- $features := deepCopy $root.Values.features -}}
{{- $args := dict -}}
{{- $lists := dict "extraEnvVars" ($root.Values.global.extraEnvVars | default list) "extraVolumes" list "extraVolumeMounts" list -}}
{{- $settings := dict -}}
{{- $certManager := dict -}}
{{- range include "pintle.hosted" . | splitList " " | reverse -}}
  {{- $settings = deepCopy (get $root.Values (printf "%sController" .)) -}}
  {{- if eq . "admission" -}}
    {{- range list "resources" "securityContext" "lifecycle" "extraArgs" "extraEnvVars" -}}
      {{- $_ := set $settings . (get $settings.container .) -}}
    {{- end -}}
    {{- $_ := set $settings "server" $settings.webhookServer -}}
  {{- else if ne . "cleanup" -}}
    {{- $settings = omit $settings "server" -}}
  {{- end -}}
  {{- $features = mergeOverwrite $features ($settings.featuresOverride | default dict) -}}
  {{- $args = mergeOverwrite $args ($settings.extraArgs | default dict) -}}
  {{- if ($settings.certManager).enabled }}{{ $certManager = $settings.certManager }}{{ end -}}
  {{- range $key, $earlier := $lists -}}
    {{- $id := ternary "mountPath" "name" (eq $key "extraVolumeMounts") -}}
    {{- $own := get $settings $key | default list -}}
    {{- $kept := list -}}
    {{- range $entry := $earlier -}}
      {{- $replaced := false -}}
      {{- range $own }}{{ if eq (get . $id) (get $entry $id) }}{{ $replaced = true }}{{ end }}{{ end -}}
      {{- if not $replaced }}{{ $kept = append $kept $entry }}{{ end -}}
    {{- end -}}
    {{- $_ := set $lists $key (concat $kept $own) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $value := merge (dict "features" $features "extraArgs" $args "certManager" $certManager) $lists -}}
  {{- $_ := set $settings $key $value -}}
{{- end -}}
{{- if not (or $settings.caCertificates.data $settings.caCertificates.volume) -}}
  {{- $_ := set $settings "caCertificates" $root.Values.global.caCertificates -}}
{{- end -}}
{{ toJson $settings }}
{{- end }}
