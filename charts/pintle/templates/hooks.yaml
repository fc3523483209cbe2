{{- /*
A Job with its permissions, all of which Helm removes once it has succeeded. Given an `account`, it runs as that one and needs
no ClusterRole, which a policy could refuse while Pintle is down. Otherwise it has an account of its own.
*/}}
{{- define "pintle.hook" }}
{{- $root := .root }}
{{- $settings := deepCopy $root.Values.webhooksCleanup }}
{{- $admission := $root.Values.admissionController }}
{{- range $key, $inherited := dict "securityContext" $admission.container.securityContext "podSecurityContext" $admission.podSecurityContext }}
{{- $context := deepCopy ($inherited | default dict) }}
{{- range $field, $value := get $settings $key | default dict }}
{{- if kindIs "invalid" $value }}{{ $_ := unset $context $field }}{{ else }}{{ $_ := set $context $field $value }}{{ end }}
{{- end }}
{{- $_ := set $settings $key $context }}
{{- end }}
{{- $namespace := include "kyverno.namespace" $root }}
{{- $name := printf "%s-hook-%s" (include "kyverno.fullname" $root | trunc 45 | trimSuffix "-") .hook }}
{{- $annotations := dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $account := .account | default $name }}
{{- $object := dict "root" $root "component" "hooks" "name" $name "account" $account "annotations" $annotations }}
{{- $local := merge (dict "namespace" $namespace) $object }}
{{- if not .account }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "pintle.metadata" $local }}
automountServiceAccountToken: false
{{- end }}
{{- range $kind, $rules := ternary (omit .rules "ClusterRole") .rules (not (empty .account)) }}
{{- $scoped := ternary $local $object (eq $kind "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "pintle.metadata" $scoped }}
rules: {{- toYaml $rules | nindent 2 }}
{{- include "pintle.binding" (merge (dict "kind" $kind) $scoped) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{ include "pintle.metadata" (merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) (deepCopy (omit $local "root")) (pick $local "root")) }}
spec:
  backoffLimit: {{ .retries }}
  template:
    {{- include "pintle.metadata" (dict "root" $root "component" "hooks" "labels" $settings.podLabels "annotations" $settings.podAnnotations) | nindent 4 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $account }}
      automountServiceAccountToken: {{ $settings.serviceAccount.automountServiceAccountToken | default false }}
      {{- $secrets := $settings.imagePullSecrets | default $root.Values.admissionController.imagePullSecrets }}
      {{- include "pintle.placement" (list $root (merge (dict "imagePullSecrets" $secrets) $settings)) | nindent 6 }}
      containers:
        - name: pintle
          image: {{ include "pintle.image" $root | quote }}
          imagePullPolicy: {{ $root.Values.pintle.image.pullPolicy }}
          args: {{- toYaml .args | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "pintle.given" (pick $settings "resources" "securityContext") | nindent 10 }}
          {{- with include "pintle.tokenMount" $settings.serviceAccount }}
          volumeMounts: {{- nindent 12 . }}
          {{- end }}
      {{- with include "pintle.tokenVolume" $settings.serviceAccount }}
      volumes: {{- nindent 8 . }}
      {{- end }}
{{- end }}

{{- if not .Values.global.templating.enabled }}
{{- $namespace := include "kyverno.namespace" . }}

{{- if and .Values.pintle.preflight.enabled (not .Values.pintle.shadow.enabled) }}
{{- /* Kyverno's chart may hold a reports server, which would leave the release. */}}
{{- if and .Release.IsUpgrade .Values.reportsServer.enabled }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- if and (eq (dig "labels" "app.kubernetes.io/name" "" .metadata) "reports-server") (eq (dig "annotations" "meta.helm.sh/release-name" "" .metadata) $.Release.Name) }}
{{- fail (printf "this upgrade would remove the reports server %s: see docs/switching.md" .metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- $crds := include "pintle.crds" . | splitList " " | compact | join "," }}
{{- $args := list "preflight" "--policies-only" (printf "--namespace=%s" $namespace) (printf "--release=%s/%s" .Release.Namespace .Release.Name) (printf "--chart-crds=%s" $crds) }}
{{- $rules := dict "ClusterRole" (include "pintle.readPolicies" . | fromYamlArray) }}
{{- /* Kyverno's account may not read every kind of policy, so only that of a running Pintle will do. */}}
{{- $account := "" }}
{{- $pod := dig "spec" "template" "spec" dict (lookup "apps/v1" "Deployment" $namespace (include "pintle.controllerName" (list . "admission"))) }}
{{- range $pod.containers }}{{ if eq (first (.args | default (list ""))) "serve" }}{{ $account = $pod.serviceAccountName }}{{ end }}{{ end }}
{{- /* The classic policies are idle only under Kyverno 1.20, which its Deployments tell. */}}
{{- if or $account .Values.pintle.preflight.resumeClassicPolicies }}
{{- $args = append $args "--resume-classic-policies" }}
{{- else }}
{{- $_ := set $rules "Role" (list (dict "apiGroups" (list "apps") "resources" (list "deployments") "verbs" (list "list"))) }}
{{- end }}
{{- include "pintle.hook" (dict "root" . "hook" "pre-upgrade" "account" $account "retries" 0 "args" $args "rules" $rules) }}
{{- end }}

{{- if .Values.webhooksCleanup.enabled }}
{{- $deployments := list }}
{{- range include "pintle.hosts" . | splitList " " }}{{ $deployments = append $deployments (include "pintle.controllerName" (list $ .)) }}{{ end }}
{{- $args := concat (list "retire" (printf "--namespace=%s" $namespace)) (ternary (list "--shadow") list .Values.pintle.shadow.enabled) $deployments }}
{{- $webhooks := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "validatingwebhookconfigurations" "mutatingwebhookconfigurations") "verbs" (list "list" "delete") }}
{{- $scale := dict "apiGroups" (list "apps") "resources" (list "deployments") "resourceNames" $deployments "verbs" (list "get" "patch") }}
{{- $pods := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list") }}
{{- /* A shadow's account may not delete webhook configurations, and one with the user's own roles might not. */}}
{{- $account := "" }}
{{- if and .Values.admissionController.rbac.create (not .Values.pintle.shadow.enabled) }}{{ $account = include "pintle.accountName" (list . "admission") }}{{ end }}
{{- include "pintle.hook" (dict "root" . "hook" "pre-delete" "account" $account "retries" 2 "args" $args "rules" (dict "ClusterRole" (list $webhooks) "Role" (list $scale $pods))) }}
{{- end }}
{{- end }}
