# Common ways to write a policy that the benchmarks' twelve checks do not use. The compliant Pods pass them all.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: hardening}
spec:
  validationFailureAction: Enforce
  rules:
  - name: seccomp
    match: &pods {any: [{resources: {kinds: [Pod]}}]}
    validate:
      message: choose a seccomp profile for each container, or for the Pod
      anyPattern:
      - spec:
          containers:
          - securityContext: &profile {seccompProfile: {type: RuntimeDefault | Localhost}}
      - spec:
          securityContext: *profile
          =(ephemeralContainers): &overrides
          - =(securityContext): {=(seccompProfile): {=(type): RuntimeDefault | Localhost}}
          =(initContainers): *overrides
          containers: *overrides
  - name: user-ids
    match: *pods
    exclude: {any: [{resources: {namespaces: [kube-*]}}]}
    validate:
      message: run with a user ID of 1000 or more, and without escalation or AppArmor overrides
      pattern:
        metadata:
          =(annotations): {=(container.apparmor.security.beta.kubernetes.io/*): runtime/default}
        spec:
          =(securityContext): {=(runAsUser): ">999"}
          containers:
          - securityContext: {allowPrivilegeEscalation: "false", =(runAsUser): ">999"}
  - name: volume-sources
    match: *pods
    preconditions: &not-deleted
      all:
      - {key: "{{ request.operation || 'BACKGROUND' }}", operator: NotEquals, value: DELETE}
    validate:
      message: "{{ request.object.kind }} {{ request.namespace }} may only mount settings and scratch space"
      deny:
        conditions:
          any:
          - key: "{{ request.object.spec.volumes[].keys(@)[] || `[]` }}"
            operator: AnyNotIn
            value: [name, configMap, emptyDir, projected, secret]
          - key: "{{ length(request.object.spec.containers[?contains(image, 'debug')]) }}"
            operator: GreaterThan
            value: 0
  - name: added-capabilities
    match: *pods
    preconditions: *not-deleted
    context:
    - {name: allowed, variable: {value: [NET_BIND_SERVICE, CHOWN]}}
    validate:
      message: add only the allowed capabilities
      foreach:
      - list: request.object.spec.[initContainers, containers, ephemeralContainers][]
        deny:
          conditions:
            all:
            - key: "{{ element.securityContext.capabilities.add[] || `[]` }}"
              operator: AnyNotIn
              value: "{{ allowed }}"
  - name: registries
    match: *pods
    validate:
      message: name a registry of example.com
      deny:
        conditions:
          all:
          - {key: "{{ images.containers.*.registry }}", operator: AnyNotIn, value: ["*.example.com", example.com]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: defaults
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
  - name: cost-center
    match: &new-pods {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
    mutate:
      patchStrategicMerge:
        metadata:
          labels: {+(cost-center): "{{ request.object.metadata.labels.team || 'none' }}"}
        spec:
          containers:
          - {(image): "*:latest", imagePullPolicy: Always}
  - name: termination-messages
    match: *new-pods
    mutate:
      foreach:
      - list: request.object.spec.containers
        patchStrategicMerge:
          spec:
            containers:
            - {name: "{{ element.name }}", terminationMessagePolicy: FallbackToLogsOnError}
  - name: no-service-links
    match: *new-pods
    mutate:
      patchesJson6902: |-
        - {op: add, path: /spec/enableServiceLinks, value: false}
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: more-defaults}
spec:
  autogen: {podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{spec: Object.spec{containers: object.spec.containers.map(c,
        Object.spec.containers{name: c.name, workingDir: '/srv/' + c.name})}}
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'add', path: '/spec/terminationGracePeriodSeconds', value: 20}]"
