# Copies the Secret platform/registry into every namespace whose name starts with "team-", present and future, and keeps
# the copies equal to it. Whoever can create such a namespace can read the Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:copy-secrets
  labels:
    rbac.kyverno.io/aggregate-to-background-controller: "true"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: share-registry-token
spec:
  evaluation:
    generateExisting: {enabled: true}
    synchronize: {enabled: true}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  matchConditions:
    - name: team
      expression: object.metadata.name.startsWith('team-')
  generate:
    - expression: generator.Apply(object.metadata.name, [resource.Get('v1', 'secrets', 'platform', 'registry')])
