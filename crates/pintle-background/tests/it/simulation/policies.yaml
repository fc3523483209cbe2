# One policy for each way of working. `VALUE` stands for what an edit changes.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: data}
spec:
  rules:
    - name: make
      match:
        any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {active: "true"}}}}]
      generate:
        synchronize: true
        generateExisting: EXISTING
        orphanDownstreamOnPolicyDelete: ORPHAN
        apiVersion: v1
        kind: Secret
        namespace: "{{ request.object.metadata.name }}"
        name: data
        data: {data: {policy: VALUE, trigger: "{{ request.object.data.value }}"}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: clone}
spec:
  rules:
    - name: make
      match:
        any: [{resources: {kinds: [ConfigMap]}}]
      preconditions:
        all: [{key: "{{ request.object.metadata.labels.active || '' }}", operator: Equals, value: "true"}]
      generate:
        synchronize: true
        generateExisting: EXISTING
        apiVersion: v1
        kind: Secret
        namespace: "{{ request.object.metadata.name }}"
        name: clone
        clone: {namespace: sources, name: s0}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: list}
spec:
  rules:
    - name: make
      match:
        any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {active: "true"}}}}]
      generate:
        synchronize: true
        generateExisting: EXISTING
        namespace: "{{ request.object.metadata.name }}"
        cloneList: {namespace: sources, kinds: [v1/Secret], selector: {matchLabels: {shared: "true"}}}
---
apiVersion: policies.kyverno.io/v1beta1
kind: GeneratingPolicy
metadata: {name: cel}
spec:
  evaluation:
    synchronize: {enabled: true}
    generateExisting: {enabled: EXISTING}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  matchConditions:
    - {name: active, expression: "object.metadata.?labels.?active.orValue('') == 'true'"}
  generate:
    - expression: generator.Apply('cel-' + object.metadata.name, [resource.Get('v1', 'secrets', 'sources', 's1')])
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: once}
spec:
  rules:
    - name: make
      match:
        any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {active: "true"}}}}]
      generate:
        apiVersion: v1
        kind: Secret
        namespace: "{{ request.object.metadata.name }}"
        name: once
        data: {data: {policy: VALUE}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: mutate}
spec:
  rules:
    - name: post
      match:
        any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {active: "true"}}}}]
      mutate:
        mutateExistingOnPolicyUpdate: EXISTING
        targets: [{apiVersion: example.com/v1, kind: Board, namespace: "{{ request.object.metadata.name }}"}]
        patchStrategicMerge: {data: {trigger: "{{ request.object.data.value }}"}}
