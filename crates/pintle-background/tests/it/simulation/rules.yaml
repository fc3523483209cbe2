name: data
match:
  any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {active: "true"}}}}]
generate:
  apiVersion: v1
  kind: Secret
  namespace: shop
  name: data-{{ request.object.metadata.name }}
  data: {data: {value: "{{ request.object.data.value }}", password: "{{ random('[a-z]{12}') }}"}}
---
name: clone
match:
  any: [{resources: {kinds: [ConfigMap]}}]
preconditions:
  all: [{key: "{{ request.object.metadata.labels.active || '' }}", operator: Equals, value: "true"}]
generate:
  apiVersion: v1
  kind: Secret
  namespace: shop
  name: clone-{{ request.object.metadata.name }}
  clone: {namespace: sources, name: s0}
---
name: list
match:
  any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {active: "true"}}}}]
generate:
  namespace: "{{ request.object.metadata.name }}"
  cloneList: {namespace: sources, kinds: [v1/Secret], selector: {matchLabels: {shared: "true"}}}
---
name: shared
match:
  any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {active: "true"}}}}]
generate: {apiVersion: v1, kind: Secret, namespace: shop, name: shared, data: {data: {}}}
---
name: tenant
match:
  any: [{resources: {kinds: [Namespace], selector: {matchLabels: {active: "true"}}}}]
generate: {apiVersion: v1, kind: Secret, namespace: "{{ request.object.metadata.name }}", name: tenant, data: {data: {}}}
---
matchConstraints:
  resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
matchConditions:
  - {name: active, expression: "object.metadata.?labels.?active.orValue('') == 'true'"}
generate:
  - expression: generator.Apply('cel-' + object.metadata.name, [resource.Get('v1', 'secrets', 'sources', 's1')])
---
name: restart
match:
  any: [{resources: {kinds: [ConfigMap]}}]
mutate:
  targets: [{apiVersion: apps/v1, kind: Deployment, namespace: "{{ request.object.metadata.name }}"}]
  patchStrategicMerge:
    spec: {template: {metadata: {annotations: {restart: "{{ random('[a-z]{12}') }}"}}}}
---
name: restart
match:
  any: [{resources: {kinds: [ConfigMap], operations: [UPDATE]}}]
mutate:
  targets: [{apiVersion: apps/v1, kind: Deployment, namespace: "{{ request.object.metadata.name }}"}]
  patchStrategicMerge:
    spec: {template: {metadata: {annotations: {restart: "{{ request.object.metadata.resourceVersion }}"}}}}
