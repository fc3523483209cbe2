{{/* The arguments of a Deployment's container, as a YAML list. Takes (list $ HOST). */}}
{{- define "pintle.args" -}}
{{- $root := first . -}}
{{- $settings := include "pintle.settings" . | fromJson -}}
{{- $flags := merge (include "pintle.serverFlags" . | fromYaml) (include "pintle.featureFlags" $settings.features | fromYaml) -}}
{{- range $name, $value := $settings.extraArgs }}{{ $_ := set $flags $name $value }}{{ end -}}
- serve
{{- range $name, $value := $flags }}
{{- $text := include "pintle.text" $value }}
{{- if or $text (kindIs "slice" $value) }}
- {{ printf "--%s=%s" $name $text | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "pintle.serverFlags" -}}
{{- $root := first . -}}
{{- $settings := include "pintle.settings" . | fromJson -}}
{{- $hosted := include "pintle.hosted" . | splitList " " -}}
roles: {{ toJson $hosted }}
{{- range include "pintle.roles" $root | splitList " " | rest }}
{{ . }}ServiceAccountName: system:serviceaccount:{{ include "kyverno.namespace" $root }}:{{ include "pintle.accountName" (list $root .) }}
{{- end }}
{{- if has "background" $hosted }}
{{ include "pintle.annotationFlags" $root }}
{{- end }}
{{- if has "cleanup" $hosted }}
cleanupServiceName: {{ include "pintle.serviceName" (list $root "cleanup") }}
{{- end }}
{{- with $settings.server }}
{{ ternary "webhookServerPort" "cleanupServerPort" (has "admission" $hosted) }}: {{ .port }}
servicePort: {{ $settings.service.port }}
caSecretName: {{ include "pintle.serviceHost" $ }}.kyverno-tls-ca
tlsSecretName: {{ include "pintle.serviceHost" $ }}.kyverno-tls-pair
tlsKeyAlgorithm: {{ toJson $settings.tlsKeyAlgorithm }}
shutdownDelay: {{ toJson $root.Values.pintle.shutdownDelay }}
{{- /* The leader looks for this argument in each Pod before it writes a token, so it is given even as the default. */}}
webhookToken: {{ ne (toString ($root.Values.pintle.webhookToken).enabled) "false" }}
webhookTokenLifetime: {{ toJson ($root.Values.pintle.webhookToken).lifetime }}
{{- if ($root.Values.pintle.clientCA).data }}
clientCAFile: /etc/pintle/client-ca/ca.crt
{{- end }}
{{- end }}
{{- if $settings.certManager }}
disableCertManagerController: true
{{- end }}
{{- with $settings.metering }}
disableMetrics: {{ toJson .disabled }}
otelConfig: {{ toJson .config }}
metricsPort: {{ toJson .port }}
otelCollector: {{ toJson .collector }}
transportCreds: {{ toJson .creds }}
{{- if .secure }}
metricsCASecretName: {{ include "pintle.serviceHost" $ | trimSuffix ".svc" }}.metering.kyverno-tls-ca
metricsTLSSecretName: {{ include "pintle.serviceHost" $ | trimSuffix ".svc" }}.metering.kyverno-tls-pair
{{- end }}
{{- end }}
{{- with $settings.tracing }}{{ if .enabled }}
enableTracing: true
tracingAddress: {{ toJson .address }}
tracingPort: {{ toJson .port }}
tracingCreds: {{ toJson .creds }}
{{- end }}{{ end }}
{{- with concat (keys ($root.Values.imagePullSecrets | default dict)) ($root.Values.existingImagePullSecrets | default list) }}
imagePullSecrets: {{ uniq . | sortAlpha | toJson }}
{{- end }}
openreportsEnabled: {{ toJson $root.Values.openreports.enabled }}
{{- if $root.Values.pintle.shadow.enabled }}
shadow: true
{{- end }}
{{- end }}

{{/* Takes the merged `features`. */}}
{{- define "pintle.featureFlags" -}}
{{- $switches := dict "configMapCaching" "enableConfigMapCaching" "deferredLoading" "enableDeferredLoading" "policyExceptions" "enablePolicyException" "tuf" "enableTuf" -}}
{{- range list "admissionReports" "aggregateReports" "policyReports" "validatingAdmissionPolicyReports" "mutatingAdmissionPolicyReports" "backgroundScan" "autoUpdateWebhooks" "excludeBootstrapResources" "forceFailurePolicyIgnore" "protectManagedResources" "generateValidatingAdmissionPolicy" "generateMutatingAdmissionPolicy" "dumpPayload" "dumpPatches" -}}
{{- $_ := set $switches . . -}}
{{- end -}}
{{- range $feature, $flag := $switches }}
{{ $flag }}: {{ (get $ $feature | default dict).enabled | toJson }}
{{- end }}
backgroundScanWorkers: {{ (.backgroundScan).backgroundScanWorkers | toJson }}
backgroundScanInterval: {{ (.backgroundScan).backgroundScanInterval | toJson }}
skipResourceFilters: {{ (.backgroundScan).skipResourceFilters | toJson }}
exceptionNamespace: {{ (.policyExceptions).namespace | toJson }}
maxAPICallResponseLength: {{ (.globalContext).maxApiCallResponseLength | toJson }}
apiCallTimeout: {{ (.globalContext).apiCallTimeout | toJson }}
maxGlobalContextEntries: {{ (.globalContext).maxGlobalContextEntries | toJson }}
loggingFormat: {{ (.logging).format | toJson }}
v: {{ (.logging).verbosity | toJson }}
omitEvents: {{ (.omitEvents).eventTypes | default "" | toJson }}
allowInsecureRegistry: {{ (.registryClient).allowInsecure | toJson }}
registryCredentialHelpers: {{ (.registryClient).credentialHelpers | toJson }}
ttlReconciliationInterval: {{ (.ttlController).reconciliationInterval | toJson }}
tufRoot: {{ (.tuf).root | toJson }}
tufRootRaw: {{ (.tuf).rootRaw | toJson }}
tufMirror: {{ (.tuf).mirror | toJson }}
{{- with .reporting }}
enableReporting: {{ include "pintle.chosen" (pick . "validate" "mutate" "mutateExisting" "imageVerify" "generate") }}
{{- with .allowedResults }}
allowedResults: {{ include "pintle.chosen" . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The keys of a dict whose values are true, as a JSON list. */}}
{{- define "pintle.chosen" -}}
{{- $chosen := list -}}
{{- range $key, $on := . }}{{ if $on }}{{ $chosen = append $chosen $key }}{{ end }}{{ end -}}
{{ toJson $chosen }}
{{- end }}
