{{- range $role := include "pintle.hosts" . | splitList " " }}
{{- $settings := get $.Values (printf "%sController" $role) }}
{{- $name := include "pintle.controllerName" (list $ $role) }}
{{- $component := printf "%s-controller" $role }}
{{- $metadata := include "pintle.metadata" (dict "root" $ "component" $component "name" $name "namespace" (include "kyverno.namespace" $)) }}
{{- $budget := $settings.podDisruptionBudget }}
{{- if or $budget.enabled (gt (int $settings.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ $metadata }}
spec:
  {{- if kindIs "invalid" $budget.maxUnavailable }}
  minAvailable: {{ $budget.minAvailable | default 0 | toJson }}
  {{- else }}
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  {{- end }}
  {{- with $budget.unhealthyPodEvictionPolicy }}
  unhealthyPodEvictionPolicy: {{ . }}
  {{- end }}
  selector:
    matchLabels: {{- include "pintle.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- if ($settings.autoscaling).enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ $metadata }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  {{- include "pintle.given" (pick $settings.autoscaling "minReplicas" "maxReplicas" "behavior") | nindent 2 }}
  metrics:
    {{- range $resource, $key := dict "cpu" "targetCPUUtilizationPercentage" "memory" "targetMemoryUtilizationPercentage" }}
    {{- with get $settings.autoscaling $key }}
    - type: Resource
      resource:
        name: {{ $resource }}
        target: {type: Utilization, averageUtilization: {{ int . }}}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
