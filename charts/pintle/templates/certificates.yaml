{{- $namespace := include "kyverno.namespace" . }}
{{- range $role := include "pintle.roles" . | splitList " " }}
{{- $this := list $ $role }}
{{- $settings := (include "pintle.settings" (list $ (include "pintle.host" $this)) | fromJson).certManager }}
{{- if and $settings (has $role (list "admission" "cleanup")) }}
{{- $name := include "pintle.controllerName" $this }}
{{- $host := include "pintle.serviceHost" $this }}
{{- $object := dict "root" $ "component" (printf "%s-controller" $role) "namespace" $namespace }}
{{- $key := dict "algorithm" $settings.algorithm "rotationPolicy" "Always" }}
{{- if eq $settings.algorithm "RSA" }}{{ $_ := set $key "size" $settings.size }}{{ end }}
{{- if eq $settings.algorithm "ECDSA" }}{{ $_ := set $key "size" (ternary 256 $settings.size (gt (int $settings.size) 521)) }}{{ end }}
{{- $issuer := $settings.issuerRef }}
{{- if $settings.createSelfSignedIssuer }}
{{- $issuer = dict "name" (printf "%s-selfsigned-issuer" $name) "kind" "Issuer" "group" "cert-manager.io" }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "pintle.metadata" (set $object "name" $issuer.name) }}
spec:
  selfSigned: {}
{{- end }}
{{- $_ := required "certManager.issuerRef.name is needed when createSelfSignedIssuer is false" $issuer.name }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "pintle.metadata" (set $object "name" (printf "%s-ca" $name)) }}
spec:
  isCA: true
  commonName: "*.kyverno.svc"
  secretName: {{ $host }}.kyverno-tls-ca
  {{- /* With the same key, a renewed CA still verifies the certificate in use. */}}
  privateKey: {{- merge (dict "rotationPolicy" "Never") $key | toYaml | nindent 4 }}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
  {{- include "pintle.given" $settings.ca | nindent 2 }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "pintle.metadata" (set $object "name" (printf "%s-ca-issuer" $name)) }}
spec:
  ca:
    secretName: {{ $host }}.kyverno-tls-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "pintle.metadata" (set $object "name" (printf "%s-tls" $name)) }}
spec:
  secretName: {{ $host }}.kyverno-tls-pair
  dnsNames:
    - {{ include "pintle.serviceName" $this }}
    - {{ trimSuffix ".svc" $host }}
    - {{ $host }}
  usages: [digital signature, key encipherment, server auth]
  privateKey: {{- toYaml $key | nindent 4 }}
  issuerRef: {name: {{ $name }}-ca-issuer, kind: Issuer, group: cert-manager.io}
  {{- include "pintle.given" $settings.tls | nindent 2 }}
{{- end }}
{{- end }}
