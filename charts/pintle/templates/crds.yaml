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
{{- $wanted := include "pintle.crds" . | splitList " " | compact }}

{{- /*
Helm deletes a CRD that leaves the release, and Kyverno's chart does not protect its own. This check is in the template
since the preflight hook does not run in shadow mode, or with --no-hooks.
*/}}
{{- if .Release.IsUpgrade }}
{{- range $name := keys $crds | sortAlpha }}
{{- if not (has $name $wanted) }}
{{- $stored := dig "metadata" "annotations" dict (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name) }}
{{- $isInRelease := and (eq (get $stored "meta.helm.sh/release-name") $.Release.Name) (eq (get $stored "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- if and $isInRelease (ne (get $stored "helm.sh/resource-policy") "keep") }}
{{- $remedy := ternary "install shadow mode as a release of its own" (printf "kubectl annotate crd %s helm.sh/resource-policy=keep" $name) (not (empty $.Values.pintle.shadow.enabled)) }}
{{- fail (printf "the CRD %s and all its objects would be deleted (%s)" $name $remedy) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* Deleting a CRD deletes every policy of its kind, so neither Helm, Argo CD nor Flux is ever allowed to. */}}
{{- $given := .Values.crds.annotations | default dict }}
{{- $syncOptions := concat (get $given "argocd.argoproj.io/sync-options" | splitList ",") (list "Prune=false" "Delete=false") | compact | uniq | join "," }}
{{- $annotations := merge (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" $syncOptions "kustomize.toolkit.fluxcd.io/prune" "disabled") $given }}
{{- range $name := $wanted }}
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
