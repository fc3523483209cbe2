{{- /* A Job with an account of its own, all of which Helm removes once it has succeeded. */}}
{{- define "pintle.hook" }}
{{- $root := .root }}
{{- $settings := $root.Values.webhooksCleanup }}
{{- $namespace := include "kyverno.namespace" $root }}
{{- $name := printf "%s-hook-%s" (include "kyverno.fullname" $root | trunc 45 | trimSuffix "-") .hook }}
{{- $annotations := dict "helm.sh/hook" .hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $object := dict "root" $root "component" "hooks" "name" $name "account" $name "annotations" $annotations }}
{{- $local := merge (dict "namespace" $namespace) $object }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "pintle.metadata" $local }}
automountServiceAccountToken: false
{{- range $kind, $rules := .rules }}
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
      serviceAccountName: {{ $name }}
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
{{- $crds := include "pintle.crds" . | splitList " " | compact | join "," }}
{{- $args := list "preflight" "--policies-only" (printf "--namespace=%s" $namespace) (printf "--release=%s/%s" .Release.Namespace .Release.Name) (printf "--chart-crds=%s" $crds) }}
{{- $rules := dict "ClusterRole" (include "pintle.readPolicies" . | fromYamlArray) }}
{{- include "pintle.hook" (dict "root" . "hook" "pre-upgrade" "retries" 0 "args" $args "rules" $rules) }}
{{- end }}

{{- if .Values.webhooksCleanup.enabled }}
{{- $deployments := list }}
{{- range include "pintle.hosts" . | splitList " " }}{{ $deployments = append $deployments (include "pintle.controllerName" (list $ .)) }}{{ end }}
{{- $args := concat (list "retire" (printf "--namespace=%s" $namespace)) (ternary (list "--shadow") list .Values.pintle.shadow.enabled) $deployments }}
{{- $webhooks := dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "validatingwebhookconfigurations" "mutatingwebhookconfigurations") "verbs" (list "list" "delete") }}
{{- $scale := dict "apiGroups" (list "apps") "resources" (list "deployments") "resourceNames" $deployments "verbs" (list "get" "patch") }}
{{- $pods := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list") }}
{{- include "pintle.hook" (dict "root" . "hook" "pre-delete" "retries" 2 "args" $args "rules" (dict "ClusterRole" (list $webhooks) "Role" (list $scale $pods))) }}
{{- end }}
{{- end }}
