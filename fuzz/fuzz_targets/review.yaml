apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  background: false
  rules:
  - name: defaults
    match: {any: [{resources: {kinds: [Pod]}}]}
    mutate:
      patchStrategicMerge:
        metadata: {labels: {+(team): "{{ request.namespace || 'none' }}"}}
        spec: {containers: [{(name): "*", +(workingDir): /}], volumes: [{name: tmp, emptyDir: {}}]}
  - name: registry
    match: {any: [{resources: {kinds: [Pod]}}]}
    mutate:
      foreach:
      - list: request.object.spec.containers
        patchesJson6902: |
          - {op: add, path: "/spec/containers/{{ elementIndex }}/image", value: "{{ image_normalize(element.image) }}"}
  - name: limits
    match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {app: "w*"}}}}]}
    exclude: {any: [{subjects: [{kind: ServiceAccount, name: ci, namespace: "*"}, {kind: Group, name: admins}]}]}
    validate:
      pattern: {spec: {containers: [{image: "!*:latest", resources: {limits: {memory: "<=2Gi", =(cpu): 100m-2}}}]}}
  - name: restricted
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      podSecurity: {level: restricted, version: latest, exclude: [{controlName: Capabilities, images: ["envoy*"]}]}
  - name: images
    match: {any: [{resources: {kinds: ["*"]}}]}
    validate:
      message: "{{ serviceAccountName }} may not {{ request.operation }} {{ request.name || '' }}"
      deny: {conditions: {any: [{key: "{{ images.containers.*.registry || `[]` }}", operator: AnyNotIn, value: [ghcr.io]}]}}
  - name: quota
    match: {any: [{resources: {kinds: [Namespace]}}]}
    generate: {apiVersion: v1, kind: ConfigMap, name: a, namespace: "{{ request.object.metadata.name }}", data: {data: {}}}
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: sidecar}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'log', image: 'log:1'}]}}"
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}]
  validations:
  - expression: "oldObject == null || oldObject.spec == object.spec || 'admins' in request.userInfo.groups"
  - expression: "object.spec.containers.all(c, quantity(c.resources.limits.memory).isLessThan(quantity('2Gi')))"
    messageExpression: "'%s is too large'.format([object.spec.containers.map(c, image(c.image).repository())])"
