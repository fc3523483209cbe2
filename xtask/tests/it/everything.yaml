# Turns on every part of the chart.
cleanupJobs: {admissionReports: {enabled: true}}
customLabels: {team: platform, cost-centre: 1234567}
global:
  caCertificates: {data: "line one\nline two: with a colon\n"}
  extraEnvVars: [{name: HTTPS_PROXY, value: "http://proxy.example.com"}]
  tolerations: [{operator: Exists}]
imagePullSecrets:
  b: {registry: registry.example.com, username: robot, password: 'with "quotes"'}
existingImagePullSecrets: [a]
openreports: {enabled: true, installCrds: true}
grafana: {enabled: true, grafanaDashboard: {create: true}}
prometheusRule: {enabled: true}
config:
  resourceFiltersInclude: ['[Lease,{{ include "kyverno.namespace" . }},*]']
  resourceFiltersIncludeNamespaces: [ci]
  resourceFiltersExclude: ["[Node,*,*]"]
  resourceFiltersExcludeNamespaces: [kube-public]
  matchConditions: [{name: not-nodes, expression: '!("system:nodes" in request.userInfo.groups)'}]
admissionController:
  replicas: 3
  autoscaling: {enabled: true, targetMemoryUtilizationPercentage: 70}
  apiPriorityAndFairness: true
  certManager: {enabled: true, algorithm: ECDSA}
  networkPolicy: {enabled: true, ingressFrom: [{ipBlock: {cidr: 10.0.0.0/8}}]}
  serviceMonitor: {enabled: true}
  tracing: {enabled: true, address: collector, port: 4317}
  podAnnotations: {release: "{{ .Release.Name }}", enabled: true}
  dnsConfig: {options: [{name: ndots, value: "2"}]}
  rbac:
    serviceAccount: {automountServiceAccountToken: false}
  container:
    image: {tag: v1.19.0}
    extraArgs: {clientRateLimitQPS: 2000000}
backgroundController:
  extraArgs: {clientRateLimitQPS: 5, genWorkers: 4}
  extraVolumes: [{name: scratch, emptyDir: {}}]
  extraVolumeMounts: [{name: scratch, mountPath: /scratch}]
  podDisruptionBudget: {enabled: true, maxUnavailable: 1}
  serviceMonitor: {enabled: true}
reportsController:
  featuresOverride: {backgroundScan: {enabled: false}}
webhooksCleanup:
  serviceAccount: {automountServiceAccountToken: false}
