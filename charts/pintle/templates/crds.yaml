{{- /* The names of the CRDs that this release holds, as words. */}}
{{- define "pintle.crds" -}}
{{- $values := .Values -}}
{{- $served := or $values.reportsServer.enabled $values.crds.reportsServer.enabled -}}
{{- range $name, $crd := .Files.Get "files/crds.yaml" | fromYaml -}}
{{- $group := $crd.spec.group | splitList "." | first -}}
{{- $wanted := and $values.crds.install (dig $group $crd.spec.names.plural true $values.crds.groups) -}}
{{- if eq $group "openreports" }}{{ $wanted = $values.openreports.installCrds }}{{ end -}}
{{- if and $served (has $group (list "reports" "wgpolicyk8s")) }}{{ $wanted = false }}{{ end -}}
{{- if and $wanted (not $values.pintle.shadow.enabled) }}{{ $name }} {{ end -}}
{{- end -}}
{{- end }}

{{- $crds := .Files.Get "files/crds.yaml" | fromYaml }}
{{- /* Deleting a CRD deletes every policy of its kind, so Helm is never allowed to. */}}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep") (.Values.crds.annotations | default dict) }}
{{- range $name := include "pintle.crds" . | splitList " " | compact }}
{{- $crd := get $crds $name }}
{{- /* Kubernetes 1.29 refuses the field. */}}
{{- if semverCompare "<1.30.0-0" $.Capabilities.KubeVersion.Version }}{{ $_ := unset $crd.everyVersion "selectableFields" }}{{ end }}
{{- $schema := $.Files.Get (printf "files/schemas/%s.yaml" $crd.schema) | fromYaml | toRawJson }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
{{ include "pintle.metadata" (dict "root" $ "component" "crds" "name" $name "labels" $.Values.crds.customLabels "annotations" $annotations) }}
spec:
  {{- omit $crd.spec "versions" | toYaml | nindent 2 }}
  versions:
    {{- range $crd.spec.versions }}
    - {{ merge . $crd.everyVersion | toYaml | indent 6 | trim }}
      schema:
        openAPIV3Schema: {{ $schema }}
    {{- end }}
{{- end }}
