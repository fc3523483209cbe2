# These are the keys of Kyverno's chart, so that its values files work unchanged, plus Pintle's own under `pintle`.
# A key that is not here has no effect, and the release's notes say so.

pintle:
  image:
    # Where you pushed the image. `global.image.registry` wins over it.
    registry: ""
    repository: pintle
    # The chart's appVersion, if empty.
    tag: ""
    pullPolicy: IfNotPresent
  # Run each controller in a Deployment of its own. Otherwise the admission controller's Pods do all the work.
  split: false
  # How long a stopping Pod keeps answering, so that Services can drop it first.
  shutdownDelay: 5s
  # Stop background writes and deletions: `all`, or any of `ttl`, `reload` and `reflect`. Admission continues.
  paused: ""
  # Give ClusterPolicy and Policy the condition `Synced`, as the other kinds have it. Chainsaw tests that were written for
  # Kyverno fail then, since they assert that `Ready` is the only condition.
  syncedCondition: false
  webhookToken:
    # Put a secret token in the webhooks' paths, so that only the API server is answered.
    enabled: true
    # How long a token is used before it is replaced.
    lifetime: 1h
  clientCA:
    # PEM certificates of authorities. If this is set, Pintle answers only callers with a certificate from one of them,
    # so you must configure the API server to present one.
    data: ~
  preflight:
    # Before an upgrade, check that every stored policy compiles and that no CRD would be deleted.
    enabled: true
    # Kyverno 1.20 leaves ClusterPolicies, Policies, cleanup policies and their exceptions idle, and Pintle runs them.
    # The check lists them and stops a switch from 1.20 until this is set.
    resumeClassicPolicies: false
  shadow:
    # Run beside Kyverno: admit everything, change nothing, and record where the verdicts differ. Everything is then
    # named `pintle-shadow`, whatever the overrides say, so that Kyverno's own values can be given.
    enabled: false
  # Restart workloads by Reloader's annotations. The settings have the names of Reloader's chart.
  reload:
    # This also lets the background controller read all Secrets and update all workloads.
    enabled: false
    # What a restart writes to the Pod template: env-vars or annotations.
    reloadStrategy: env-vars
    # Restart a workload without annotations when any Secret or ConfigMap that it references changes.
    autoReloadAll: false
    reloadOnCreate: false
    reloadOnDelete: false
    # If you list namespaces, only those are watched, and the permissions are granted only in them.
    namespaces: []
    # Names, with commas between them.
    ignoreNamespaces: ""
    # Label selectors, as kubectl takes them, for namespaces and for sources.
    namespaceSelector: ""
    resourceLabelSelector: ""
    ignoreSecrets: false
    ignoreConfigMaps: false
    ignoreJobs: false
    ignoreCronJobs: false
    isArgoRollouts: false
    enableCSIIntegration: false
    # Keys to read in place of Reloader's, such as `reloader.stakater.com/auto: example.com/auto`.
    annotations: {}
  # Copy Secrets and ConfigMaps by Reflector's annotations.
  reflect:
    # This also lets the background controller read, write and delete all Secrets and ConfigMaps.
    enabled: false
    # Required: the namespaces whose objects may be copied, with wildcards. Whoever can annotate a Secret in one of them
    # can create it in every namespace.
    sourceNamespaces: []
    # Namespaces in which nothing is a source or a copy, with wildcards.
    excludedNamespaces: []

global:
  image:
    registry: ~
  # Each of these applies where a controller does not set its own.
  imagePullSecrets: []
  priorityClassName: ""
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  # Roots to trust in place of the image's: PEM text, or a volume that holds the file.
  caCertificates:
    data: ~
    volume: {}
  # Added to every controller's own.
  extraEnvVars: []
  templating:
    # Render for kubectl: with a Namespace, without hooks or Helm's labels.
    enabled: false

# Names derive from `kyverno`, whatever this chart is called.
nameOverride: ~
fullnameOverride: ~
namespaceOverride: ~
# Added to every object.
customLabels: {}

rbac:
  roles:
    # Let the built-in admin and view ClusterRoles manage and see policies and reports.
    aggregate:
      admin: true
      view: true

crds:
  install: true
  annotations: {}
  customLabels: {}
  # Set a plural name to false to leave its CRD out, such as `kyverno: {cleanuppolicies: false}`.
  groups:
    kyverno: {}
    policies: {}
    reports: {}
    wgpolicyk8s: {}
  reportsServer:
    enabled: false
# The report kinds are served by a reports server, so their CRDs are left out.
reportsServer:
  enabled: false
# Write reports as openreports.io in place of wgpolicyk8s.io.
openreports:
  enabled: false
  installCrds: false

# The token that calls to other services carry.
apiCallToken:
  audience: kyverno-svc.kyverno.io
  expirationSeconds: 3600

# Credentials for verifying images: Secrets to create (NAME: {registry, username, password}), and names of others.
imagePullSecrets: {}
existingImagePullSecrets: []

config:
  create: true
  # Keep the ConfigMap when the release is uninstalled.
  preserve: true
  name: ~
  annotations: {}
  defaultRegistry: docker.io
  enableDefaultRegistryMutation: true
  # Requests by these are not evaluated.
  excludeGroups: [system:nodes]
  excludeUsernames: []
  excludeRoles: []
  excludeClusterRoles: []
  generateSuccessEvents: false
  successEventActions: ""
  maxContextSize: ~
  updateRequestThreshold: 1000
  # Deletes UpdateRequests after this time, even if their work is not done. Finished ones are always deleted.
  enableUpdateRequestCleanup: false
  updateRequestCleanupTTL: ""
  # Objects that are not evaluated, as [kind,namespace,name]. Entries are templates.
  resourceFilters:
    - "[Event,*,*]"
    - "[*/*,kube-system,*]"
    - "[*/*,kube-public,*]"
    - "[*/*,kube-node-lease,*]"
    - "[Node,*,*]"
    - "[Node/?*,*,*]"
    - "[APIService,*,*]"
    - "[APIService/?*,*,*]"
    - "[TokenReview,*,*]"
    - "[SubjectAccessReview,*,*]"
    - "[SelfSubjectAccessReview,*,*]"
    - "[Binding,*,*]"
    - "[Pod/binding,*,*]"
    - "[ReplicaSet,*,*]"
    - "[ReplicaSet/?*,*,*]"
    - "[EphemeralReport,*,*]"
    - "[ClusterEphemeralReport,*,*]"
    - '{{ include "pintle.ownObjectFilters" . }}'
  # Entries and whole namespaces to add to resourceFilters, or to remove from it.
  resourceFiltersInclude: []
  resourceFiltersIncludeNamespaces: []
  resourceFiltersExclude: []
  resourceFiltersExcludeNamespaces: []
  # Exclude Pintle's own namespace from policies, so that none can stop Pintle from starting.
  excludeKyvernoNamespace: true
  # The namespaceSelector and objectSelector of Pintle's webhooks.
  webhooks:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  webhookAnnotations:
    # Stops AKS from rewriting the webhooks.
    admissions.enforcer/disabled: "true"
  webhookLabels: {}
  matchConditions: []

metricsConfig:
  create: true
  name: ~
  annotations: {}
  namespaces:
    include: []
    exclude: []
  metricsRefreshInterval: ~
  bucketBoundaries: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 20, 25, 30]
  # For each metric: enabled, disabledLabelDimensions, bucketBoundaries.
  metricsExposure:
    kyverno_admission_requests_total: &requests
      disabledLabelDimensions: [resource_namespace]
    kyverno_admission_review_duration_seconds: *requests
    kyverno_policy_execution_duration_seconds: &durations
      disabledLabelDimensions: [resource_namespace, resource_request_operation]
    kyverno_validating_policy_execution_duration_seconds: *durations
    kyverno_mutating_policy_execution_duration_seconds: *durations
    kyverno_generating_policy_execution_duration_seconds: *durations
    kyverno_image_validating_policy_execution_duration_seconds: *durations
    kyverno_policy_results_total: &results
      disabledLabelDimensions: [resource_namespace, policy_namespace]
    kyverno_validating_policy_results_total: *results
    kyverno_mutating_policy_results_total: *results
    kyverno_generating_policy_results_total: *results
    kyverno_image_validating_policy_results_total: *results
    kyverno_policy_rule_info_total: *results
    kyverno_cleanup_controller_deletedobjects_total: *results

features:
  admissionReports: {enabled: true}
  aggregateReports: {enabled: true}
  policyReports: {enabled: true}
  validatingAdmissionPolicyReports: {enabled: true}
  mutatingAdmissionPolicyReports: {enabled: false}
  reporting:
    validate: true
    mutate: true
    mutateExisting: true
    imageVerify: true
    generate: true
    # Which results are reported, such as {fail: true}. All, if empty.
    allowedResults: {}
  backgroundScan:
    enabled: true
    backgroundScanWorkers: 2
    backgroundScanInterval: 1h
    skipResourceFilters: true
  autoUpdateWebhooks: {enabled: true}
  excludeBootstrapResources: {enabled: false}
  forceFailurePolicyIgnore: {enabled: false}
  protectManagedResources: {enabled: false}
  # Both values have the same effect. Pintle signs the origin of each generated resource, so its labels need no protection.
  protectGenerationLabels: {enabled: true}
  generateValidatingAdmissionPolicy: {enabled: true}
  generateMutatingAdmissionPolicy: {enabled: false}
  configMapCaching: {enabled: true}
  deferredLoading: {enabled: true}
  dumpPayload: {enabled: false}
  dumpPatches: {enabled: false}
  policyExceptions:
    enabled: false
    # The namespace whose exceptions count, or "*" for all.
    namespace: ""
  globalContext:
    maxApiCallResponseLength: 2000000
    apiCallTimeout: 30s
    maxGlobalContextEntries: 0
  logging:
    # text or json.
    format: text
    verbosity: 2
  omitEvents:
    eventTypes: [PolicyApplied, PolicySkipped]
  registryClient:
    allowInsecure: false
    credentialHelpers: [default, google, amazon, azure, github]
  ttlController:
    reconciliationInterval: 1m
  tuf:
    enabled: false
    root: ~
    rootRaw: ~
    mirror: ~

# Unless `pintle.split` is set, the Pod settings of the other three controllers have no effect, apart from their
# featuresOverride, extraArgs, extraEnvVars, extraVolumes and extraVolumeMounts, which are added to the admission
# controller's. Their permissions always apply.
backgroundController:
  <<: &pod
    replicas: ~
    revisionHistoryLimit: 10
    updateStrategy:
      type: RollingUpdate
      rollingUpdate: {maxSurge: 1, maxUnavailable: 40%}
    labels: {}
    annotations: {}
    podLabels: {}
    podAnnotations: {}
    imagePullSecrets: []
    priorityClassName: ""
    hostNetwork: false
    dnsPolicy: ClusterFirst
    dnsConfig: {}
    nodeSelector: {}
    tolerations: []
    # Spreads the Pods over nodes, or applies podAntiAffinity if that is given.
    antiAffinity: {enabled: true}
    podAntiAffinity: {}
    podAffinity: {}
    nodeAffinity: {}
    topologySpreadConstraints: []
    podSecurityContext: {}
    extraInitContainers: []
    extraContainers: []
    extraVolumes: []
    extraVolumeMounts: []
    caCertificates:
      data: ~
      volume: {}
    # Where Sigstore's trusted root is cached.
    tufRootMountPath: /.sigstore
    sigstoreVolume: {}
    # Wins over `features`.
    featuresOverride: {}
    # Always on with more than one replica.
    podDisruptionBudget:
      enabled: false
      minAvailable: 1
      maxUnavailable: ~
      unhealthyPodEvictionPolicy: ~
    networkPolicy:
      enabled: false
      # Who may connect. Anyone, if empty.
      ingressFrom: []
    # Give this controller's calls to the API server a priority level of their own.
    apiPriorityAndFairness: false
    priorityLevelConfigurationSpec:
      type: Limited
      limited:
        nominalConcurrencyShares: 10
        limitResponse:
          type: Queue
          queuing: {queueLengthLimit: 50}
    metricsService:
      create: true
      port: 8000
      type: ClusterIP
      nodePort: ~
      annotations: {}
      trafficDistribution: ~
    serviceMonitor:
      enabled: false
      namespace: ~
      additionalLabels: {}
      additionalAnnotations: {}
      interval: 30s
      scrapeTimeout: 25s
      secure: false
      tlsConfig: {}
      relabelings: []
      metricRelabelings: []
    metering:
      disabled: false
      # prometheus, or grpc to push to the collector.
      config: prometheus
      port: 8000
      # Serve metrics over TLS, with a certificate that Pintle issues to itself.
      secure: false
      collector: ""
      creds: ""
    tracing:
      enabled: false
      address: ~
      port: ~
      creds: ""
  enabled: true
  resources: &resources
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 128Mi}
  securityContext: &restricted
    runAsUser: 65534
    runAsGroup: 65534
    runAsNonRoot: true
    privileged: false
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  lifecycle: {}
  # Flags, as NAME: VALUE.
  extraArgs: {}
  extraEnvVars: []
  rbac:
    <<: &rbac
      create: true
      # Bind the account to a ClusterRole that reads most kinds, but not Secrets.
      createViewRoleBinding: true
      viewRoleName: view
      serviceAccount:
        name: ~
        annotations: {}
        # If false, the token is mounted as a projected volume with these settings.
        automountServiceAccountToken: true
        projectedServiceAccountToken: {expirationSeconds: 3600, audience: ""}
      # Add permissions here, or in ClusterRoles labelled rbac.kyverno.io/aggregate-to-background-controller: "true".
      clusterRole:
        extraResources: []
      coreClusterRole:
        extraResources: []
    coreClusterRole:
      # What generate and mutate-existing rules may write by default.
      extraResources:
        - apiGroups: [""]
          resources: [configmaps, limitranges, resourcequotas]
          verbs: &write [create, update, patch, delete]
        - apiGroups: [networking.k8s.io]
          resources: [ingresses, ingressclasses, networkpolicies]
          verbs: *write
        - apiGroups: [rbac.authorization.k8s.io]
          resources: [roles, rolebindings]
          verbs: *write
        - apiGroups: [resource.k8s.io]
          resources: [resourceclaims, resourceclaimtemplates]
          verbs: *write

reportsController:
  <<: *pod
  enabled: true
  resources: *resources
  securityContext: *restricted
  lifecycle: {}
  extraArgs: {}
  extraEnvVars: []
  rbac: *rbac

admissionController:
  <<: *pod
  rbac: *rbac
  container:
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 384Mi}
    securityContext: *restricted
    lifecycle: {}
    extraArgs: {}
    extraEnvVars: []
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    targetCPUUtilizationPercentage: 80
    targetMemoryUtilizationPercentage: ~
    behavior: {}
  webhookServer:
    port: 9443
  service: &service
    port: 443
    type: ClusterIP
    nodePort: ~
    annotations: {}
    trafficDistribution: ~
  startupProbe: &startup
    httpGet: {path: /health/liveness, port: https, scheme: HTTPS}
    periodSeconds: 2
    failureThreshold: 60
  livenessProbe: &liveness
    httpGet: {path: /health/liveness, port: https, scheme: HTTPS}
    periodSeconds: 30
    timeoutSeconds: 5
    failureThreshold: 2
  readinessProbe: &readiness
    httpGet: {path: /health/readiness, port: https, scheme: HTTPS}
    periodSeconds: 5
    timeoutSeconds: 5
    failureThreshold: 6
  # For the certificates that Pintle issues to itself: RSA, ECDSA or Ed25519.
  tlsKeyAlgorithm: RSA
  # Have cert-manager issue them instead.
  certManager: &certManager
    enabled: false
    # If false, issuerRef signs Pintle's CA.
    createSelfSignedIssuer: true
    issuerRef: {name: "", kind: ClusterIssuer, group: cert-manager.io}
    algorithm: RSA
    size: 2048
    ca: {duration: 87600h, renewBefore: 720h}
    tls: {duration: 8760h, renewBefore: 720h}

cleanupController:
  <<: *pod
  enabled: true
  resources: *resources
  securityContext: *restricted
  lifecycle: {}
  extraArgs: {}
  extraEnvVars: []
  rbac:
    <<: *rbac
    createViewRoleBinding: false
  server:
    port: 9443
  service: *service
  startupProbe: *startup
  livenessProbe: *liveness
  readinessProbe: *readiness
  tlsKeyAlgorithm: RSA
  certManager: *certManager

# The Job that removes Pintle's webhooks before an uninstall. The preflight Job uses these Pod settings too.
webhooksCleanup:
  enabled: true
  imagePullSecrets: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  podAntiAffinity: {}
  podAffinity: {}
  nodeAffinity: {}
  # These two start from the admission controller's. A field that you set here replaces the one there.
  podSecurityContext: {}
  securityContext: {}
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  serviceAccount:
    automountServiceAccountToken: true
    projectedServiceAccountToken: {expirationSeconds: 3600, audience: ""}

# A ConfigMap with Pintle's dashboard, for Grafana's sidecar.
grafana:
  enabled: false
  configMapName: '{{ include "kyverno.fullname" . }}-grafana'
  namespace: ~
  annotations: {}
  labels:
    grafana_dashboard: "1"
  # A GrafanaDashboard that points at it, for Grafana's operator.
  grafanaDashboard:
    create: false
    folder: kyverno
    allowCrossNamespaceImport: true
    matchLabels:
      dashboards: grafana

prometheusRule:
  enabled: false
  namespace: ~
  additionalLabels: {}
  additionalAnnotations: {}
  # Groups of alerts. If this is empty, the chart installs its own.
  spec: []
