{{/* What the Pods of Deployments and Jobs have in common. */}}

{{/* Where and how a Pod runs, as members of its spec. Takes (list $ SETTINGS). */}}
{{- define "pintle.placement" -}}
{{- $global := (first .).Values.global -}}
{{- $settings := last . -}}
{{- $spec := pick $settings "hostNetwork" "dnsPolicy" "dnsConfig" "topologySpreadConstraints" -}}
{{- range list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" -}}
{{- $_ := set $spec . (get $settings . | default (get $global .)) -}}
{{- end -}}
{{- $_ := set $spec "securityContext" $settings.podSecurityContext -}}
{{- $_ := set $spec "affinity" (include "pintle.given" (pick $settings "podAntiAffinity" "podAffinity" "nodeAffinity") | fromYaml) -}}
{{ tpl (include "pintle.given" $spec) (first .) }}
{{- end }}

{{/* These two stand in for the token that Kubernetes mounts, where that is turned off. They take `serviceAccount`. */}}
{{- define "pintle.tokenVolume" -}}
{{- if not .automountServiceAccountToken -}}
- name: serviceaccount-token
  projected:
    defaultMode: 292
    sources:
      - serviceAccountToken:
          path: token
          {{- include "pintle.given" .projectedServiceAccountToken | nindent 10 }}
      - configMap:
          name: kube-root-ca.crt
          items: [{key: ca.crt, path: ca.crt}]
      - downwardAPI:
          items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end -}}
{{- end }}

{{- define "pintle.tokenMount" -}}
{{- if not .automountServiceAccountToken -}}
- name: serviceaccount-token
  mountPath: /var/run/secrets/kubernetes.io/serviceaccount
  readOnly: true
{{- end -}}
{{- end }}
