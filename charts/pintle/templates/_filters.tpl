{{/* The ConfigMap's resourceFilters: the list in the values, less what is excluded, plus what is included. */}}
{{- define "pintle.resourceFilters" -}}
{{- $config := .Values.config -}}
{{- $entry := "\\[[^\\[\\]]*\\]" -}}
{{- $filters := regexFindAll $entry (tpl (join " " $config.resourceFilters) .) -1 -}}
{{- if $config.excludeKyvernoNamespace }}{{ $filters = prepend $filters (printf "[*/*,%s,*]" (include "kyverno.namespace" .)) }}{{ end -}}
{{- range regexFindAll $entry (tpl (join " " $config.resourceFiltersExclude) .) -1 }}{{ $filters = without $filters . }}{{ end -}}
{{- range $config.resourceFiltersExcludeNamespaces }}{{ $filters = without $filters (printf "[*/*,%s,*]" (tpl . $)) }}{{ end -}}
{{- $filters = concat $filters (regexFindAll $entry (tpl (join " " $config.resourceFiltersInclude) .) -1) -}}
{{- range $config.resourceFiltersIncludeNamespaces }}{{ $filters = append $filters (printf "[*/*,%s,*]" (tpl . $)) }}{{ end -}}
{{ uniq $filters | join " " }}
{{- end }}

{{/* Filters for this chart's own objects, so that no policy can block an upgrade. */}}
{{- define "pintle.ownObjectFilters" -}}
{{- $namespace := include "kyverno.namespace" . -}}
{{- $whole := list (list "Job" (printf "%s-hook-pre-delete" (include "kyverno.fullname" .))) -}}
[ConfigMap,{{ $namespace }},{{ include "kyverno.config.configMapName" . }}]
[ConfigMap,{{ $namespace }},{{ include "kyverno.config.metricsConfigMapName" . }}]
{{- range $role := list "admission" "background" "cleanup" "reports" }}
{{- $this := list $ $role }}
{{- $name := include "pintle.controllerName" $this }}
{{- $roleName := include "pintle.roleName" $this }}
{{- $service := include "pintle.serviceName" $this }}
[ClusterRole,*,{{ $roleName }}] [ClusterRole,*,{{ $roleName }}:core] [ClusterRole,*,{{ $roleName }}:additional]
[ClusterRoleBinding,*,{{ $roleName }}] [Role,{{ $namespace }},{{ $roleName }}] [RoleBinding,{{ $namespace }},{{ $roleName }}]
{{- $rbac := (get $.Values (printf "%sController" $role)).rbac }}
{{- if and $rbac.create $rbac.createViewRoleBinding (has $role (include "pintle.roles" $ | splitList " ")) }}
[ClusterRoleBinding,*,{{ $roleName }}:view]
{{- end }}
[ServiceMonitor,{{ $.Values.admissionController.serviceMonitor.namespace | default $namespace }},{{ $name }}]
{{- $whole = concat $whole (list (list "Deployment" $name) (list "Pod" (printf "%s-*" $name)) (list "NetworkPolicy" $name) (list "PodDisruptionBudget" $name)) }}
{{- $whole = concat $whole (list (list "ServiceAccount" (include "pintle.accountName" $this)) (list "Service" (printf "%s-metrics" $service))) }}
{{- if has $role (list "admission" "cleanup") }}
{{- $whole = append $whole (list "Service" $service) }}
[Secret,{{ $namespace }},{{ include "pintle.serviceHost" $this }}.*]
{{- end }}
{{- end }}
{{- if .Values.admissionController.rbac.create }}
{{- range $role := list "admin" "view" }}{{ range list "policies" "policyreports" "reports" "updaterequests" }}
[ClusterRole,*,{{ include "kyverno.fullname" $ }}:rbac:{{ $role }}:{{ . }}]
{{- end }}{{ end }}
{{- end }}
{{- range $whole }}
[{{ first . }},{{ $namespace }},{{ last . }}] [{{ first . }}/?*,{{ $namespace }},{{ last . }}]
{{- end }}
{{- end }}
