{{- range $role := include "pintle.hosts" . | splitList " " }}
{{- $this := list $ $role }}
{{- $settings := include "pintle.settings" $this | fromJson }}
{{- $name := include "pintle.controllerName" $this }}
{{- $component := printf "%s-controller" $role }}
{{- $account := $settings.rbac.serviceAccount }}
{{- if not $settings.antiAffinity.enabled }}
{{- $settings = omit $settings "podAntiAffinity" }}
{{- else if not (hasKey ($settings.podAntiAffinity | default dict) "preferredDuringSchedulingIgnoredDuringExecution") }}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (dict "app.kubernetes.io/component" $component)) }}
{{- $spread := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 1 "podAffinityTerm" $term)) }}
{{- $_ := set $settings "podAntiAffinity" (merge $spread ($settings.podAntiAffinity | default dict)) }}
{{- end }}
{{- $user := tpl (pick $settings "labels" "annotations" "podLabels" "podAnnotations" "extraInitContainers" "extraContainers" "extraEnvVars" "extraVolumes" "extraVolumeMounts" | toYaml) $ | fromYaml }}
{{- $clientCA := and $settings.server ($.Values.pintle.clientCA).data }}
{{- /* The Pod carries the certificates itself, so that a change replaces it. */}}
{{- with $clientCA }}{{ $_ := set $user "podAnnotations" (merge (dict "pintle-client-ca" .) ($user.podAnnotations | default dict)) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "pintle.metadata" (dict "root" $ "component" $component "name" $name "namespace" (include "kyverno.namespace" $) "labels" $user.labels "annotations" $user.annotations) }}
spec:
  {{- if not (or (kindIs "invalid" $settings.replicas) ($settings.autoscaling).enabled) }}
  replicas: {{ int $settings.replicas }}
  {{- end }}
  revisionHistoryLimit: {{ int $settings.revisionHistoryLimit }}
  {{- with $settings.updateStrategy }}
  strategy: {{- ternary (pick . "type") . (eq (toString .type) "Recreate") | toYaml | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- include "pintle.selector" (list $ $component) | nindent 6 }}
  template:
    {{- include "pintle.metadata" (dict "root" $ "component" $component "labels" $user.podLabels "annotations" $user.podAnnotations) | nindent 4 }}
    spec:
      serviceAccountName: {{ include "pintle.accountName" $this }}
      automountServiceAccountToken: {{ $account.automountServiceAccountToken | default false }}
      {{- include "pintle.placement" (list $ $settings) | nindent 6 }}
      {{- with $user.extraInitContainers }}
      initContainers: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: {{ ternary "kyverno" "controller" (eq $role "admission") }}
          image: {{ include "pintle.image" $ | quote }}
          imagePullPolicy: {{ $.Values.pintle.image.pullPolicy }}
          args: {{- include "pintle.args" $this | nindent 12 }}
          env:
            - name: KYVERNO_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: KYVERNO_POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: PINTLE_MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
            {{- $env := dict "KYVERNO_DEPLOYMENT" $name "TUF_ROOT" $settings.tufRootMountPath }}
            {{- $_ := set $env "KYVERNO_SERVICEACCOUNT_NAME" (include "pintle.accountName" $this) }}
            {{- $_ := set $env "KYVERNO_ROLE_NAME" (include "pintle.roleName" $this) }}
            {{- $_ := set $env "KYVERNO_SVC" (include "pintle.serviceName" $this) }}
            {{- $_ := set $env "INIT_CONFIG" (include "kyverno.config.configMapName" $) }}
            {{- $_ := set $env "METRICS_CONFIG" (include "kyverno.config.metricsConfigMapName" $) }}
            {{- range $user.extraEnvVars }}{{ $_ := unset $env .name }}{{ end }}
            {{- range $variable, $value := $env }}
            - name: {{ $variable }}
              value: {{ quote $value }}
            {{- end }}
            {{- with $user.extraEnvVars }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            {{- with $settings.server }}
            - {name: https, containerPort: {{ int .port }}, protocol: TCP}
            {{- end }}
            - {name: metrics-port, containerPort: {{ int $settings.metering.port }}, protocol: TCP}
          {{- $probes := pick $settings "startupProbe" "livenessProbe" "readinessProbe" }}
          {{- tpl (include "pintle.given" (merge (pick $settings "resources" "securityContext" "lifecycle") (ternary $probes dict (hasKey $settings "server")))) $ | nindent 10 }}
          volumeMounts:
            - name: sigstore
              mountPath: {{ quote $settings.tufRootMountPath }}
            - name: apicall-token
              mountPath: /var/run/secrets/kyverno/apicall
              readOnly: true
            {{- if or $settings.caCertificates.data $settings.caCertificates.volume }}
            - name: ca-certificates
              mountPath: /etc/ssl/certs/ca-certificates.crt
              {{- if $settings.caCertificates.data }}
              subPath: ca-certificates.crt
              {{- end }}
            {{- end }}
            {{- if $clientCA }}
            - name: client-ca
              mountPath: /etc/pintle/client-ca
              readOnly: true
            {{- end }}
            {{- with include "pintle.tokenMount" $account }}{{ nindent 12 . }}{{ end }}
            {{- with $user.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- with $user.extraContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
        - name: sigstore
          {{- $settings.sigstoreVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: apicall-token
          projected:
            defaultMode: 292
            sources:
              - serviceAccountToken:
                  path: token
                  {{- include "pintle.given" $.Values.apiCallToken | nindent 18 }}
        {{- if $settings.caCertificates.data }}
        - name: ca-certificates
          configMap:
            name: {{ $name }}-ca-certificates
            items: [{key: ca-certificates, path: ca-certificates.crt}]
        {{- else if $settings.caCertificates.volume }}
        - name: ca-certificates
          {{- toYaml $settings.caCertificates.volume | nindent 10 }}
        {{- end }}
        {{- if $clientCA }}
        - name: client-ca
          downwardAPI:
            items: [{path: ca.crt, fieldRef: {fieldPath: "metadata.annotations['pintle-client-ca']"}}]
        {{- end }}
        {{- with include "pintle.tokenVolume" $account }}{{ nindent 8 . }}{{ end }}
        {{- with $user.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- with $settings.caCertificates.data }}
---
apiVersion: v1
kind: ConfigMap
{{ include "pintle.metadata" (dict "root" $ "component" $component "name" (printf "%s-ca-certificates" $name) "namespace" (include "kyverno.namespace" $)) }}
data:
  ca-certificates: {{ quote . }}
{{- end }}
{{- end }}
