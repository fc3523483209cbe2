{{- range $role := include "pintle.roles" . | splitList " " }}
{{- $settings := get $.Values (printf "%sController" $role) }}
{{- if $settings.apiPriorityAndFairness }}
{{- $name := include "pintle.controllerName" (list $ $role) }}
{{- $metadata := include "pintle.metadata" (dict "root" $ "component" (printf "%s-controller" $role) "name" $name) }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ $metadata }}
spec: {{- toYaml $settings.priorityLevelConfigurationSpec | nindent 2 }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ $metadata }}
spec:
  priorityLevelConfiguration:
    name: {{ $name }}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "pintle.accountName" (list $ $role) }}
            namespace: {{ include "kyverno.namespace" $ }}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
{{- end }}
