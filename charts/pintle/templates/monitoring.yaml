{{- $namespace := include "kyverno.namespace" . }}

{{- /* One monitor for each Deployment, or its series would be counted once for every controller in it. */}}
{{- range $host := include "pintle.hosts" . | splitList " " }}
{{- $role := "" }}
{{- range include "pintle.hosted" (list $ $host) | splitList " " | reverse }}
{{- if (get $.Values (printf "%sController" .)).serviceMonitor.enabled }}{{ $role = . }}{{ end }}
{{- end }}
{{- if $role }}
{{- $monitor := (get $.Values (printf "%sController" $role)).serviceMonitor }}
{{- $component := printf "%s-controller" $role }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "pintle.metadata" (dict "root" $ "component" $component "name" (include "pintle.controllerName" (list $ $role)) "namespace" ($monitor.namespace | default $namespace) "labels" $monitor.additionalLabels "annotations" $monitor.additionalAnnotations) }}
spec:
  selector:
    matchLabels: {{- include "pintle.selector" (list $ $component) | nindent 6 }}
  namespaceSelector:
    matchNames: [{{ quote $namespace }}]
  endpoints:
    - port: metrics-port
      {{- include "pintle.given" (pick $monitor "interval" "scrapeTimeout" "relabelings" "metricRelabelings") | nindent 6 }}
      {{- if $monitor.secure }}
      scheme: https
      tlsConfig: {{- toYaml $monitor.tlsConfig | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.prometheusRule }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "pintle.metadata" (dict "root" $ "component" "monitoring" "name" (include "kyverno.fullname" $) "namespace" (.namespace | default $namespace) "labels" .additionalLabels "annotations" .additionalAnnotations) }}
spec:
  {{- if not .spec }}
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
  {{- else if hasKey (first .spec) "rules" }}
  groups: {{- toYaml .spec | nindent 4 }}
  {{- else }}
  groups:
    - name: {{ include "kyverno.fullname" $ }}
      rules: {{- toYaml .spec | nindent 8 }}
  {{- end }}
{{- end }}{{ end }}

{{- with .Values.grafana }}{{ if .enabled }}
{{- $object := dict "root" $ "component" "monitoring" "name" (tpl .configMapName $) "namespace" (.namespace | default $namespace) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "pintle.metadata" (merge (pick . "labels" "annotations") $object) }}
data:
  pintle.json: {{ $.Files.Get "files/dashboard.yaml" | fromYaml | toRawJson | quote }}
{{- with .grafanaDashboard }}{{ if .create }}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
{{ include "pintle.metadata" $object }}
spec:
  {{- pick . "folder" "allowCrossNamespaceImport" | toYaml | nindent 2 }}
  instanceSelector:
    matchLabels: {{- toYaml .matchLabels | nindent 6 }}
  configMapRef: {name: {{ quote $object.name }}, key: pintle.json}
{{- end }}{{ end }}
{{- end }}{{ end }}
