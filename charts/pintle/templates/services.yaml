{{- define "pintle.service" }}
{{- $host := printf "%s-controller" (include "pintle.host" (list .root .role)) }}
---
apiVersion: v1
kind: Service
{{ include "pintle.metadata" (dict "root" .root "component" (printf "%s-controller" .role) "name" .name "namespace" (include "kyverno.namespace" .root) "annotations" (tpl (toYaml (.settings.annotations | default dict)) .root | fromYaml)) }}
spec:
  {{- include "pintle.given" (pick .settings "type" "trafficDistribution") | nindent 2 }}
  selector: {{- include "pintle.selector" (list .root $host) | nindent 4 }}
  ports:
    - name: {{ .port }}
      port: {{ int .settings.port }}
      targetPort: {{ .port }}
      protocol: TCP
      {{- if eq .port "https" }}
      appProtocol: https
      {{- end }}
      {{- if and .settings.nodePort (ne .settings.type "ClusterIP") }}
      nodePort: {{ int .settings.nodePort }}
      {{- end }}
{{- end }}

{{- range $role := include "pintle.roles" . | splitList " " }}
{{- $own := get $.Values (printf "%sController" $role) }}
{{- $name := include "pintle.serviceName" (list $ $role) }}
{{- if has $role (list "admission" "cleanup") }}
{{- /* One process is told one Service port. */}}
{{- $host := get $.Values (printf "%sController" (include "pintle.host" (list $ $role))) }}
{{- include "pintle.service" (dict "root" $ "role" $role "name" $name "port" "https" "settings" (merge (pick $host.service "port") $own.service)) }}
{{- end }}
{{- if $own.metricsService.create }}
{{- include "pintle.service" (dict "root" $ "role" $role "name" (printf "%s-metrics" $name) "port" "metrics-port" "settings" $own.metricsService) }}
{{- end }}
{{- end }}
