---
metadata:
  name: default
  uid: 1e3be096-82e7-456f-b62d-30bc3df8adb2
  resourceVersion: "22"
  creationTimestamp: "2026-12-31T01:20:06Z"
  labels:
    kubernetes.io/metadata.name: default
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
apiVersion: v1
kind: Namespace
---
metadata:
  name: kube-node-lease
  uid: 332faadf-09e3-4b76-a81c-15ea53ab9ea2
  resourceVersion: "30"
  creationTimestamp: "2026-12-31T01:20:06Z"
  labels:
    kubernetes.io/metadata.name: kube-node-lease
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
apiVersion: v1
kind: Namespace
---
metadata:
  name: kube-public
  uid: 57a34c3a-ce3b-4f56-bcd8-17f1298be5f6
  resourceVersion: "16"
  creationTimestamp: "2026-12-31T01:20:06Z"
  labels:
    kubernetes.io/metadata.name: kube-public
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
apiVersion: v1
kind: Namespace
---
metadata:
  name: kube-system
  uid: 5de0e77c-c690-4a31-bb7c-af842607df86
  resourceVersion: "8"
  creationTimestamp: "2026-12-31T01:20:06Z"
  labels:
    kubernetes.io/metadata.name: kube-system
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
apiVersion: v1
kind: Namespace
---
metadata:
  name: kyverno
  uid: ad9487f7-1af8-481d-915c-5d320ac2280f
  resourceVersion: "248"
  creationTimestamp: "2026-12-31T01:20:15Z"
  labels:
    app.kubernetes.io/component: namespace
    app.kubernetes.io/instance: kyverno
    app.kubernetes.io/part-of: kyverno
    app.kubernetes.io/version: 0.1.0
    kubernetes.io/metadata.name: kyverno
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
apiVersion: v1
kind: Namespace
---
metadata:
  name: team-a
  uid: 984bf8d9-7abd-4c83-873e-53cb98119951
  resourceVersion: "483"
  creationTimestamp: "2026-12-31T01:20:56Z"
  labels:
    kubernetes.io/metadata.name: team-a
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
apiVersion: v1
kind: Namespace
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"kyverno.io/v1","kind":"ClusterPolicy","metadata":{"annotations":{},"name":"restart"},"spec":{"rules":[{"match":{"any":[{"resources":{"kinds":["Secret"],"names":["tls","database"],"operations":["UPDATE"]}}]},"mutate":{"patchStrategicMerge":{"spec":{"template":{"metadata":{"annotations":{"random":"{{ random('[a-z]{12}') }}"}}}}},"targets":[{"apiVersion":"apps/v1","kind":"Deployment","namespace":"default","selector":{"matchLabels":{"reads":"{{ request.name }}"}}}]},"name":"by-random"},{"match":{"any":[{"resources":{"kinds":["Secret"],"names":["tls"],"operations":["UPDATE"]}}]},"mutate":{"patchStrategicMerge":{"spec":{"template":{"metadata":{"annotations":{"version":"{{ request.object.metadata.resourceVersion }}"}}}}},"targets":[{"apiVersion":"apps/v1","kind":"Deployment","namespace":"default","selector":{"matchLabels":{"reads":"{{ request.name }}"}}}]},"name":"by-version"}]}}
  creationTimestamp: "2026-12-31T01:20:54Z"
  generation: 1
  name: restart
  resourceVersion: "474"
  uid: c2be1d82-c2cf-47f5-924d-a2830faf8b57
spec:
  admission: true
  background: true
  emitWarning: false
  rules:
  - match:
      any:
      - resources:
          kinds:
          - Secret
          names:
          - tls
          - database
          operations:
          - UPDATE
    mutate:
      patchStrategicMerge:
        spec:
          template:
            metadata:
              annotations:
                random: '{{ random(''[a-z]{12}'') }}'
      targets:
      - apiVersion: apps/v1
        kind: Deployment
        namespace: default
        selector:
          matchLabels:
            reads: '{{ request.name }}'
    name: by-random
    skipBackgroundRequests: true
  - match:
      any:
      - resources:
          kinds:
          - Secret
          names:
          - tls
          operations:
          - UPDATE
    mutate:
      patchStrategicMerge:
        spec:
          template:
            metadata:
              annotations:
                version: '{{ request.object.metadata.resourceVersion }}'
      targets:
      - apiVersion: apps/v1
        kind: Deployment
        namespace: default
        selector:
          matchLabels:
            reads: '{{ request.name }}'
    name: by-version
    skipBackgroundRequests: true
  validationFailureAction: Audit
status:
  autogen: {}
  conditions:
  - lastTransitionTime: "2026-12-31T01:20:55Z"
    message: Ready
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Ready
  rulecount:
    generate: 0
    mutate: 2
    validate: 0
    verifyimages: 0
  validatingadmissionpolicy:
    generated: false
    message: ""
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"kyverno.io/v1","kind":"ClusterPolicy","metadata":{"annotations":{},"name":"tenants"},"spec":{"background":false,"rules":[{"generate":{"apiVersion":"v1","clone":{"name":"registry","namespace":"default"},"kind":"Secret","name":"registry","namespace":"{{ request.object.metadata.name }}","synchronize":true},"match":{"any":[{"resources":{"kinds":["Namespace"],"names":["team-*"]}}]},"name":"registry"},{"generate":{"apiVersion":"v1","data":{"stringData":{"made":"{{ time_now_utc() }}","password":"{{ random('[a-z]{12}') }}"}},"kind":"Secret","name":"password","namespace":"{{ request.object.metadata.name }}","synchronize":true},"match":{"any":[{"resources":{"kinds":["Namespace"],"names":["team-*"]}}]},"name":"password"},{"generate":{"apiVersion":"v1","kind":"ConfigMap","name":"made-by-{{ request.userInfo.username }}","namespace":"{{ request.object.metadata.name }}","synchronize":true},"match":{"any":[{"resources":{"kinds":["Namespace"],"names":["team-*"]}}]},"name":"maker"}]}}
  creationTimestamp: "2026-12-31T01:20:51Z"
  generation: 1
  name: tenants
  resourceVersion: "461"
  uid: 72af0adc-9e18-4050-a30f-44698f27d7a5
spec:
  admission: true
  background: false
  emitWarning: false
  rules:
  - generate:
      apiVersion: v1
      clone:
        name: registry
        namespace: default
      kind: Secret
      name: registry
      namespace: '{{ request.object.metadata.name }}'
      synchronize: true
    match:
      any:
      - resources:
          kinds:
          - Namespace
          names:
          - team-*
    name: registry
    skipBackgroundRequests: true
  - generate:
      apiVersion: v1
      data:
        stringData:
          made: '{{ time_now_utc() }}'
          password: '{{ random(''[a-z]{12}'') }}'
      kind: Secret
      name: password
      namespace: '{{ request.object.metadata.name }}'
      synchronize: true
    match:
      any:
      - resources:
          kinds:
          - Namespace
          names:
          - team-*
    name: password
    skipBackgroundRequests: true
  - generate:
      apiVersion: v1
      kind: ConfigMap
      name: made-by-{{ request.userInfo.username }}
      namespace: '{{ request.object.metadata.name }}'
      synchronize: true
    match:
      any:
      - resources:
          kinds:
          - Namespace
          names:
          - team-*
    name: maker
    skipBackgroundRequests: true
  validationFailureAction: Audit
status:
  autogen: {}
  conditions:
  - lastTransitionTime: "2026-12-31T01:20:52Z"
    message: Ready
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Ready
  rulecount:
    generate: 3
    mutate: 0
    validate: 0
    verifyimages: 0
  validatingadmissionpolicy:
    generated: false
    message: ""
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: |
      {"apiVersion":"policies.kyverno.io/v1","kind":"GeneratingPolicy","metadata":{"annotations":{},"name":"everywhere"},"spec":{"evaluation":{"generateExisting":{"enabled":true},"synchronize":{"enabled":true}},"generate":[{"template":{"interpolate":"cel","value":"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: everywhere\n  namespace: (( object.metadata.name ))\n"}}],"matchConstraints":{"resourceRules":[{"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resourceNames":["team-a","kube-system"],"resources":["namespaces"]}]}}}
  creationTimestamp: "2026-12-31T01:20:53Z"
  generation: 1
  name: everywhere
  resourceVersion: "471"
  uid: 531dde5f-4f9e-44ab-9652-2c96e8337115
spec:
  evaluation:
    generateExisting:
      enabled: true
    skipBackgroundRequests: true
    synchronize:
      enabled: true
  generate:
  - template:
      interpolate: cel
      value: |
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: everywhere
          namespace: (( object.metadata.name ))
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resourceNames:
      - team-a
      - kube-system
      resources:
      - namespaces
status:
  background:
    completedGeneration: 1
    done: 5
    failed: 0
    generation: 1
    policyUID: 531dde5f-4f9e-44ab-9652-2c96e8337115
    state: Completed
  conditionStatus:
    conditions:
    - lastTransitionTime: "2026-12-31T01:20:53Z"
      message: Webhook configured.
      observedGeneration: 1
      reason: Succeeded
      status: "True"
      type: WebhookConfigured
    - lastTransitionTime: "2026-12-31T01:20:53Z"
      message: Policy is ready for reporting.
      observedGeneration: 1
      reason: Succeeded
      status: "True"
      type: RBACPermissionsGranted
    message: ""
    ready: true
---
metadata:
  name: pintle-ledger-293fd0e979ba24b6382ad7d8
  namespace: kyverno
  uid: f02be9f1-7490-4920-b1cd-00c7df67e67f
  resourceVersion: "498"
  creationTimestamp: "2026-12-31T01:20:57Z"
  labels:
    generate.kyverno.io/ledger: "true"
data:
  copies: '{"kinds":[{"group":"","version":"v1","kind":"ConfigMap"},{"group":"","version":"v1","kind":"Secret"}],"rules":{"maker":{"definition":"432d3acb537c0acb","orphan":null},"password":{"definition":"ecbe3b01d66b93fc","orphan":null},"registry":{"definition":"1db6980a2d97bfd0","orphan":null}}}'
  policy: '{"apiVersion":"kyverno.io/v1","kind":"ClusterPolicy","name":"tenants"}'
apiVersion: v1
kind: ConfigMap
---
metadata:
  name: pintle-ledger-53498bc9a4d3c5240eda0f30
  namespace: kyverno
  uid: cced7fa8-e8ee-4cd2-abe6-43c37b2d4b79
  resourceVersion: "469"
  creationTimestamp: "2026-12-31T01:20:53Z"
  labels:
    generate.kyverno.io/ledger: "true"
data:
  copies: '{"kinds":[{"group":"","version":"v1","kind":"ConfigMap"}],"rules":{"everywhere":{"definition":"","orphan":null}}}'
  policy: '{"apiVersion":"policies.kyverno.io/v1beta1","kind":"GeneratingPolicy","name":"everywhere"}'
apiVersion: v1
kind: ConfigMap
---
metadata:
  name: pintle-background-key
  namespace: kyverno
  uid: 78a24429-4080-4fd5-8999-86d695814082
  resourceVersion: "460"
  creationTimestamp: "2026-12-31T01:20:52Z"
immutable: true
data:
  key: Y3yo9gstxRJ5dj+qEYbKPfTeejmkofbgwN55i9k0DaY=
type: Opaque
apiVersion: v1
kind: Secret
---
metadata:
  name: password
  namespace: team-a
  uid: ba6243b5-6700-4e10-874d-9301c5c03622
  resourceVersion: "497"
  creationTimestamp: "2026-12-31T01:20:57Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: tenants
    generate.kyverno.io/policy-namespace: ""
    generate.kyverno.io/rule-name: password
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: 984bf8d9-7abd-4c83-873e-53cb98119951
    generate.kyverno.io/trigger-version: v1
    kyverno.io/generated-by-kind: Namespace
    kyverno.io/generated-by-name: team-a
    kyverno.io/generated-by-namespace: ""
    policy.kyverno.io/policy-kind: Cluster
    policy.kyverno.io/policy-name: tenants
    policy.kyverno.io/synchronize: enable
  annotations:
    generate.kyverno.io/origin: '{"copy":"Secret team-a/password","policy":"ClusterPolicy tenants","rule":"password","definition":"ecbe3b01d66b93fc","trigger":{"apiVersion":"v1","kind":"Namespace","name":"team-a"},"triggerUID":"984bf8d9-7abd-4c83-873e-53cb98119951","cause":{"operation":"CREATE","time":"2026-12-31T01:20:57.611536363Z"}}'
    generate.kyverno.io/origin-signature: 8cc3ce2be512008e830ada3b5c9d7d3f
data:
  made: MjAyNi0xMi0zMVQwMToyMDo1N1o=
  password: aG95ZWpzY3htdW1z
type: Opaque
apiVersion: v1
kind: Secret
---
metadata:
  name: registry
  namespace: team-a
  uid: 55361327-b728-4d6f-8f9c-121eef4b5a32
  resourceVersion: "491"
  creationTimestamp: "2026-12-31T01:20:57Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: tenants
    generate.kyverno.io/policy-namespace: ""
    generate.kyverno.io/rule-name: registry
    generate.kyverno.io/source-group: ""
    generate.kyverno.io/source-kind: Secret
    generate.kyverno.io/source-namespace: default
    generate.kyverno.io/source-uid: b4b262e6-85e5-4fca-9242-1dcce69a1f5d
    generate.kyverno.io/source-version: v1
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: 984bf8d9-7abd-4c83-873e-53cb98119951
    generate.kyverno.io/trigger-version: v1
    kyverno.io/generated-by-kind: Namespace
    kyverno.io/generated-by-name: team-a
    kyverno.io/generated-by-namespace: ""
    policy.kyverno.io/policy-kind: Cluster
    policy.kyverno.io/policy-name: tenants
    policy.kyverno.io/synchronize: enable
  annotations:
    generate.kyverno.io/origin: '{"copy":"Secret team-a/registry","policy":"ClusterPolicy tenants","rule":"registry","definition":"1db6980a2d97bfd0","trigger":{"apiVersion":"v1","kind":"Namespace","name":"team-a"},"triggerUID":"984bf8d9-7abd-4c83-873e-53cb98119951","cause":{"operation":"CREATE"},"source":{"apiVersion":"v1","kind":"Secret","namespace":"default","name":"registry"}}'
    generate.kyverno.io/origin-signature: 97ca05735e3fca1097c517f537c6419f
data:
  token: b25l
type: Opaque
apiVersion: v1
kind: Secret
---
metadata:
  name: everywhere
  namespace: kube-system
  uid: e14720e2-eb35-4dac-acad-163f16fe3297
  resourceVersion: "470"
  creationTimestamp: "2026-12-31T01:20:53Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: everywhere
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-name: kube-system
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: 5de0e77c-c690-4a31-bb7c-af842607df86
    generate.kyverno.io/trigger-version: v1
    kyverno.io/generated-by-kind: Namespace
    kyverno.io/generated-by-name: kube-system
    kyverno.io/generated-by-namespace: ""
    policy.kyverno.io/policy-kind: Cluster
    policy.kyverno.io/policy-name: everywhere
    policy.kyverno.io/synchronize: enable
  annotations:
    generate.kyverno.io/origin: '{"copy":"ConfigMap kube-system/everywhere","policy":"GeneratingPolicy everywhere","rule":"everywhere","definition":"","trigger":{"apiVersion":"v1","kind":"Namespace","name":"kube-system"},"triggerUID":"5de0e77c-c690-4a31-bb7c-af842607df86","cause":{"operation":""}}'
    generate.kyverno.io/origin-signature: 15677ee0f373621a9541883cd1dae6b1
apiVersion: v1
kind: ConfigMap
---
metadata:
  name: everywhere
  namespace: team-a
  uid: d3619b1d-35ce-49d7-be28-aae703587dd8
  resourceVersion: "486"
  creationTimestamp: "2026-12-31T01:20:57Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: everywhere
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-name: team-a
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: 984bf8d9-7abd-4c83-873e-53cb98119951
    generate.kyverno.io/trigger-version: v1
    kyverno.io/generated-by-kind: Namespace
    kyverno.io/generated-by-name: team-a
    kyverno.io/generated-by-namespace: ""
    policy.kyverno.io/policy-kind: Cluster
    policy.kyverno.io/policy-name: everywhere
    policy.kyverno.io/synchronize: enable
  annotations:
    generate.kyverno.io/origin: '{"copy":"ConfigMap team-a/everywhere","policy":"GeneratingPolicy everywhere","rule":"everywhere","definition":"","trigger":{"apiVersion":"v1","kind":"Namespace","name":"team-a"},"triggerUID":"984bf8d9-7abd-4c83-873e-53cb98119951","cause":{"operation":"CREATE"}}'
    generate.kyverno.io/origin-signature: be47f7913ed1500df3045462d27bfeb0
apiVersion: v1
kind: ConfigMap
---
metadata:
  name: made-by-kubernetes-admin
  namespace: team-a
  uid: bb43f54a-1e28-4a12-ada4-a533c4f73adf
  resourceVersion: "500"
  creationTimestamp: "2026-12-31T01:20:57Z"
  labels:
    app.kubernetes.io/managed-by: kyverno
    generate.kyverno.io/policy-name: tenants
    generate.kyverno.io/policy-namespace: ""
    generate.kyverno.io/rule-name: maker
    generate.kyverno.io/trigger-group: ""
    generate.kyverno.io/trigger-kind: Namespace
    generate.kyverno.io/trigger-namespace: ""
    generate.kyverno.io/trigger-uid: 984bf8d9-7abd-4c83-873e-53cb98119951
    generate.kyverno.io/trigger-version: v1
    kyverno.io/generated-by-kind: Namespace
    kyverno.io/generated-by-name: team-a
    kyverno.io/generated-by-namespace: ""
    policy.kyverno.io/policy-kind: Cluster
    policy.kyverno.io/policy-name: tenants
    policy.kyverno.io/synchronize: enable
  annotations:
    generate.kyverno.io/origin: '{"copy":"ConfigMap team-a/made-by-kubernetes-admin","policy":"ClusterPolicy tenants","rule":"maker","definition":"432d3acb537c0acb","trigger":{"apiVersion":"v1","kind":"Namespace","name":"team-a"},"triggerUID":"984bf8d9-7abd-4c83-873e-53cb98119951","cause":{"operation":"CREATE","user":{"groups":["system:masters","system:authenticated"],"uid":"1","username":"kubernetes-admin"}}}'
    generate.kyverno.io/origin-signature: acd1d0204e4e6d0f3c0a9afc8b41c052
apiVersion: v1
kind: ConfigMap
---
metadata:
  name: database
  namespace: default
  uid: 0c8aa809-1b0c-4d1f-afff-1c3c1f957734
  resourceVersion: "519"
  creationTimestamp: "2026-12-31T01:20:38Z"
data:
  token: dHdv
type: Opaque
apiVersion: v1
kind: Secret
---
metadata:
  name: registry
  namespace: default
  uid: b4b262e6-85e5-4fca-9242-1dcce69a1f5d
  resourceVersion: "420"
  creationTimestamp: "2026-12-31T01:20:38Z"
data:
  token: b25l
type: Opaque
apiVersion: v1
kind: Secret
---
metadata:
  name: tls
  namespace: default
  uid: 0e8073ca-6ba1-4004-9199-c8bccae0532d
  resourceVersion: "504"
  creationTimestamp: "2026-12-31T01:20:38Z"
data:
  token: dHdv
type: Opaque
apiVersion: v1
kind: Secret
---
metadata:
  name: api
  namespace: default
  uid: 670c9dc4-1d32-4725-945e-85cc17d7e643
  resourceVersion: "430"
  generation: 1
  creationTimestamp: "2026-12-31T01:20:38Z"
  labels:
    app: api
    reads: database
spec:
  replicas: 0
  selector:
    matchLabels:
      app: api
      reads: database
  template:
    metadata:
      labels:
        app: api
        reads: database
    spec:
      containers:
      - name: api
        image: api
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: Always
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
      maxSurge: 25%
  revisionHistoryLimit: 10
  paused: true
  progressDeadlineSeconds: 600
status:
  observedGeneration: 1
  conditions:
  - type: Progressing
    status: Unknown
    lastUpdateTime: "2026-12-31T01:20:38Z"
    lastTransitionTime: "2026-12-31T01:20:38Z"
    reason: DeploymentPaused
    message: Deployment is paused
  - type: Available
    status: "True"
    lastUpdateTime: "2026-12-31T01:20:39Z"
    lastTransitionTime: "2026-12-31T01:20:39Z"
    reason: MinimumReplicasAvailable
    message: Deployment has minimum availability.
apiVersion: apps/v1
kind: Deployment
---
metadata:
  name: frozen
  namespace: default
  uid: 892e2e96-9f8e-426e-bd8e-5865fd2358f1
  resourceVersion: "431"
  generation: 1
  creationTimestamp: "2026-12-31T01:20:38Z"
  labels:
    app: frozen
    reads: tls
spec:
  replicas: 0
  selector:
    matchLabels:
      app: frozen
      reads: tls
  template:
    metadata:
      labels:
        app: frozen
        reads: tls
    spec:
      containers:
      - name: frozen
        image: frozen
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: Always
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
      maxSurge: 25%
  revisionHistoryLimit: 10
  paused: true
  progressDeadlineSeconds: 600
status:
  observedGeneration: 1
  conditions:
  - type: Progressing
    status: Unknown
    lastUpdateTime: "2026-12-31T01:20:38Z"
    lastTransitionTime: "2026-12-31T01:20:38Z"
    reason: DeploymentPaused
    message: Deployment is paused
  - type: Available
    status: "True"
    lastUpdateTime: "2026-12-31T01:20:39Z"
    lastTransitionTime: "2026-12-31T01:20:39Z"
    reason: MinimumReplicasAvailable
    message: Deployment has minimum availability.
apiVersion: apps/v1
kind: Deployment
---
metadata:
  name: web
  namespace: default
  uid: a0a3525d-f374-4091-9a02-0018b501d658
  resourceVersion: "513"
  generation: 3
  creationTimestamp: "2026-12-31T01:20:38Z"
  labels:
    app: web
    reads: tls
spec:
  replicas: 0
  selector:
    matchLabels:
      app: web
      reads: tls
  template:
    metadata:
      labels:
        app: web
        reads: tls
      annotations:
        random: lkvgoalcroea
        version: "421"
    spec:
      containers:
      - name: web
        image: web
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: Always
      restartPolicy: Always
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 25%
      maxSurge: 25%
  revisionHistoryLimit: 10
  paused: true
  progressDeadlineSeconds: 600
status:
  observedGeneration: 3
  conditions:
  - type: Progressing
    status: Unknown
    lastUpdateTime: "2026-12-31T01:20:39Z"
    lastTransitionTime: "2026-12-31T01:20:39Z"
    reason: DeploymentPaused
    message: Deployment is paused
  - type: Available
    status: "True"
    lastUpdateTime: "2026-12-31T01:20:39Z"
    lastTransitionTime: "2026-12-31T01:20:39Z"
    reason: MinimumReplicasAvailable
    message: Deployment has minimum availability.
apiVersion: apps/v1
kind: Deployment
---
apiVersion: kyverno.io/v2
kind: UpdateRequest
metadata:
  creationTimestamp: "2026-12-31T01:20:58Z"
  generation: 1
  labels:
    mutate.updaterequest.kyverno.io/policy-name: restart
    mutate.updaterequest.kyverno.io/trigger-apiversion: v1
    mutate.updaterequest.kyverno.io/trigger-kind: Secret
    mutate.updaterequest.kyverno.io/trigger-name: tls
    mutate.updaterequest.kyverno.io/trigger-namespace: default
  name: ur-138ba6b7e4723fd4804252b73e5b5117
  namespace: kyverno
  resourceVersion: "515"
  uid: 35c51abd-ab53-487d-85b5-e248f288b422
spec:
  context:
    admissionRequestInfo:
      admissionRequest:
        dryRun: false
        kind:
          group: ""
          kind: Secret
          version: v1
        name: tls
        namespace: default
        object:
          apiVersion: v1
          kind: Secret
          metadata:
            name: tls
            namespace: default
            resourceVersion: "421"
            uid: 0e8073ca-6ba1-4004-9199-c8bccae0532d
          sealedContent: 2qM+O3L/8yKgt9zLH3T77a5ljUqOKQAPAZaQ3FIx5mXkS+Xh7eICYoB203OqtpX9j90z76L3Ac3IxCtNpPdsbyoUy3P1YbJYrQpViTG7GoJNJhk8g2WceHzfjzp+XWvY/xvfocO9+54HEJVCotlyX5Fa8bbiJmdwQ+27Urnh1x16ZJKOjpoOB3Ddl8wnY3kEUs1EDz849VKBIp17+bMTKuPBJIh12PruNURebEx5uYSF5mZaompGCoWJ+TnvY1zRWRVjVPHr+VYa1YnGpd1n82dkQdnPZtMPdCOlYoMGGhQPaLBOfoHYGXvqYggxjVvPNhwLXCkO9eybxDY6g3lukamgFsoj3k8=
        oldObject:
          apiVersion: v1
          kind: Secret
          metadata:
            name: tls
            namespace: default
            resourceVersion: "421"
            uid: 0e8073ca-6ba1-4004-9199-c8bccae0532d
        operation: UPDATE
        options:
          apiVersion: meta.k8s.io/v1
          kind: UpdateOptions
        requestKind:
          group: ""
          kind: Secret
          version: v1
        requestResource:
          group: ""
          resource: secrets
          version: v1
        resource:
          group: ""
          resource: secrets
          version: v1
        uid: 37bbf098-0a2e-4642-b7b2-c7dc08631c56
        userInfo:
          groups:
          - system:masters
          - system:authenticated
          uid: "1"
          username: kubernetes-admin
      operation: UPDATE
    userInfo:
      userInfo:
        groups:
        - system:masters
        - system:authenticated
        uid: "1"
        username: kubernetes-admin
  deleteDownstream: false
  policy: restart
  requestType: mutate
  resource:
    apiVersion: v1
    kind: Secret
    name: tls
    namespace: default
    uid: 0e8073ca-6ba1-4004-9199-c8bccae0532d
  rule: by-random
  ruleContext:
  - deleteDownstream: false
    rule: by-random
    trigger:
      apiVersion: v1
      kind: Secret
      name: tls
      namespace: default
      uid: 0e8073ca-6ba1-4004-9199-c8bccae0532d
  - deleteDownstream: false
    rule: by-version
    trigger:
      apiVersion: v1
      kind: Secret
      name: tls
      namespace: default
      uid: 0e8073ca-6ba1-4004-9199-c8bccae0532d
status:
  message: "cannot mutate Deployment default/frozen: admission webhook \"validate.kyverno.svc-fail\" denied the request: \n\nresource Deployment/default/frozen was blocked due to the following policies \n\nfreeze:\n  freeze: 'validation error: rule freeze failed'\n"
  state: Pending
---
apiVersion: kyverno.io/v2
kind: UpdateRequest
metadata:
  creationTimestamp: "2026-12-31T01:21:01Z"
  generation: 1
  labels:
    mutate.updaterequest.kyverno.io/policy-name: restart
    mutate.updaterequest.kyverno.io/trigger-apiversion: v1
    mutate.updaterequest.kyverno.io/trigger-kind: Secret
    mutate.updaterequest.kyverno.io/trigger-name: database
    mutate.updaterequest.kyverno.io/trigger-namespace: default
  name: ur-58d385175ab51bcf25a65cd51cc70626
  namespace: kyverno
  resourceVersion: "518"
  uid: 32223560-4c1e-4602-9cbd-54f67d4caf51
spec:
  context:
    admissionRequestInfo:
      admissionRequest:
        dryRun: false
        kind:
          group: ""
          kind: Secret
          version: v1
        name: database
        namespace: default
        object:
          apiVersion: v1
          kind: Secret
          metadata:
            name: database
            namespace: default
            resourceVersion: "423"
            uid: 0c8aa809-1b0c-4d1f-afff-1c3c1f957734
          sealedContent: ZknbNLiysYYZIEx1Y3pyc799Jv09bp02Tv/YmbWBA2+xAa5fnBb+GNaHFMHAcc7YhJinMUtHaStyYRqO/D3Hi9NlAOmtAPD/HH6+Xbsx7Sk2M2oWNNHs/eC3Bs+L9y9QQH3CaYjfMtnVlqx3qQVEukcVamLABkervLkLyJ3HK01NSbMHY06OEt6ddikSSNS9UyDLSQSppHP1TDVEb/s14lHPioIwI3FmKlhiLD0nVmcYqRLk7VvAFLhQXwPcBOehWTXo0H6hJ9JLtkexMHzwRPDqGHXqaIfDrwRF27NkU/r4YicSn+H+t4ktWWyvpFoehz/08o73lazJeaP3oZlE9BW6d5vHHOr6eYTkig==
        oldObject:
          apiVersion: v1
          kind: Secret
          metadata:
            name: database
            namespace: default
            resourceVersion: "423"
            uid: 0c8aa809-1b0c-4d1f-afff-1c3c1f957734
        operation: UPDATE
        options:
          apiVersion: meta.k8s.io/v1
          kind: UpdateOptions
        requestKind:
          group: ""
          kind: Secret
          version: v1
        requestResource:
          group: ""
          resource: secrets
          version: v1
        resource:
          group: ""
          resource: secrets
          version: v1
        uid: 579f72b8-2873-496c-95ee-7c974df701ef
        userInfo:
          groups:
          - system:masters
          - system:authenticated
          uid: "1"
          username: kubernetes-admin
      operation: UPDATE
    userInfo:
      userInfo:
        groups:
        - system:masters
        - system:authenticated
        uid: "1"
        username: kubernetes-admin
  deleteDownstream: false
  policy: restart
  requestType: mutate
  resource:
    apiVersion: v1
    kind: Secret
    name: database
    namespace: default
    uid: 0c8aa809-1b0c-4d1f-afff-1c3c1f957734
  rule: by-random
  ruleContext:
  - deleteDownstream: false
    rule: by-random
    trigger:
      apiVersion: v1
      kind: Secret
      name: database
      namespace: default
      uid: 0c8aa809-1b0c-4d1f-afff-1c3c1f957734
