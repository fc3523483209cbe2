{{- range $role := include "pintle.hosts" . | splitList " " }}
{{- $settings := include "pintle.settings" (list $ $role) | fromJson }}
{{- $component := printf "%s-controller" $role }}
{{- if $settings.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "pintle.metadata" (dict "root" $ "component" $component "name" (include "pintle.controllerName" (list $ $role)) "namespace" (include "kyverno.namespace" $)) }}
spec:
  podSelector:
    matchLabels: {{- include "pintle.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- with $settings.networkPolicy.ingressFrom }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        {{- with $settings.server }}
        - {protocol: TCP, port: {{ int .port }}}
        {{- end }}
        - {protocol: TCP, port: {{ int $settings.metering.port }}}
    {{- else }}
    - {}
    {{- end }}
{{- end }}
{{- end }}
