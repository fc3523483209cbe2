{{- define "pintle.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "pintle.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .to | default .name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ include "kyverno.namespace" .root | quote }}}
{{- end }}

{{- $namespace := include "kyverno.namespace" . }}
{{- range $role := include "pintle.roles" . | splitList " " }}
{{- $this := list $ $role }}
{{- $rbac := (get $.Values (printf "%sController" $role)).rbac }}
{{- if $rbac.create }}
{{- $name := include "pintle.roleName" $this }}
{{- $account := include "pintle.accountName" $this }}
{{- $component := printf "%s-controller" $role }}
{{- $object := dict "root" $ "component" $component "name" $name "account" $account }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "pintle.metadata" (merge (dict "name" $account "namespace" $namespace "annotations" $rbac.serviceAccount.annotations) $object) }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "pintle.metadata" $object }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.kyverno.io/aggregate-to-{{ $component }}: "true"
    - matchLabels: {{- include "pintle.selector" (list $ $component) | nindent 8 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "pintle.metadata" (merge (dict "name" (printf "%s:core" $name)) $object) }}
rules:
  {{- include "pintle.clusterPermissions" $this | nindent 2 }}
  {{- with $rbac.coreClusterRole.extraResources }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with $rbac.clusterRole.extraResources }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "pintle.metadata" (merge (dict "name" (printf "%s:additional" $name)) $object) }}
rules: {{- toYaml . | nindent 2 }}
{{- end }}
{{- include "pintle.binding" (merge (dict "kind" "ClusterRole") $object) }}
{{- if $rbac.createViewRoleBinding }}
{{- include "pintle.binding" (merge (dict "kind" "ClusterRole" "name" (printf "%s:view" $name) "to" $rbac.viewRoleName) $object) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "pintle.metadata" (merge (dict "namespace" $namespace) $object) }}
rules: {{- include "pintle.namespacePermissions" $this | nindent 2 }}
{{- include "pintle.binding" (merge (dict "kind" "Role" "namespace" $namespace) $object) }}
{{- if and (eq $role "background") (not $.Values.pintle.shadow.enabled) }}
{{- /* By this label, `pintle plan` counts the role among files. */}}
{{- $aggregated := dict "rbac.kyverno.io/aggregate-to-background-controller" "true" }}
{{- range $feature, $settings := pick $.Values.pintle "reload" "reflect" }}{{ if ($settings).enabled }}
{{- range $within := $settings.namespaces | default (list "") | uniq }}
{{- $granted := merge (dict "kind" (ternary "ClusterRole" "Role" (empty $within)) "name" (printf "%s:%s" $name $feature) "namespace" $within) $object }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $granted.kind }}
{{ include "pintle.metadata" (merge (dict "labels" (ternary $aggregated dict (empty $within))) $granted) }}
rules: {{- include (printf "pintle.%sPermissions" $feature) $settings | nindent 2 }}
{{- include "pintle.binding" $granted }}
{{- end }}
{{- end }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
