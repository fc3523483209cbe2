# Restarts the Deployments, StatefulSets and DaemonSets that read a Secret or a ConfigMap, when its data changes.
# Only a Secret or a ConfigMap with the label example.com/watch=true is watched.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:restart-workloads
  labels:
    rbac.kyverno.io/aggregate-to-background-controller: "true"
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, update]
  # To see that a change was really stored. Without it, one that another webhook refuses would still restart them.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: restart-on-change
spec:
  evaluation:
    mutateExisting: {enabled: true}
  matchConstraints:
    objectSelector:
      matchLabels:
        example.com/watch: "true"
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [secrets, configmaps]}
  # A change of labels or annotations restarts nothing. An empty Secret has no `data`, hence the defaults.
  matchConditions:
    - name: data-changed
      expression: >-
        oldObject != null && (
          object.?data.orValue({}) != oldObject.?data.orValue({}) ||
          object.?binaryData.orValue({}) != oldObject.?binaryData.orValue({})
        )
  targetMatchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets]}
    # Only the workloads in the namespace of the Secret or the ConfigMap.
    expression: >-
      ['deployments', 'statefulsets', 'daemonsets'].map(plural, resource.List('apps/v1', plural, request.namespace))
  # From here on, `object` is a workload, and `request` is about the Secret or the ConfigMap.
  variables:
    - name: containers
      expression: object.spec.template.spec.containers + object.spec.template.spec.?initContainers.orValue([])
    - name: volumes
      expression: object.spec.template.spec.?volumes.orValue([])
    - name: readsSecret
      expression: >-
        variables.containers.exists(c,
          c.?env.orValue([]).exists(e, e.?valueFrom.secretKeyRef.name.orValue('') == request.name) ||
          c.?envFrom.orValue([]).exists(e, e.?secretRef.name.orValue('') == request.name)
        ) || variables.volumes.exists(v,
          v.?secret.secretName.orValue('') == request.name ||
          v.?projected.sources.orValue([]).exists(s, s.?secret.name.orValue('') == request.name)
        )
    - name: readsConfigMap
      expression: >-
        variables.containers.exists(c,
          c.?env.orValue([]).exists(e, e.?valueFrom.configMapKeyRef.name.orValue('') == request.name) ||
          c.?envFrom.orValue([]).exists(e, e.?configMapRef.name.orValue('') == request.name)
        ) || variables.volumes.exists(v,
          v.?configMap.name.orValue('') == request.name ||
          v.?projected.sources.orValue([]).exists(s, s.?configMap.name.orValue('') == request.name)
        )
  targetMatchConditions:
    - name: reads-it
      expression: "request.kind.kind == 'Secret' ? variables.readsSecret : variables.readsConfigMap"
  mutations:
    # Any change to the Pod template starts a rollout.
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{template: Object.spec.template{metadata: Object.spec.template.metadata{
            annotations: {'example.com/restarted': random('[0-9a-z]{8}')}
          }}}}
