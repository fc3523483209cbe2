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
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: share-registry-token
spec:
  rules:
    - name: copy-to-teams
      match:
        any:
          - resources:
              kinds: [Namespace]
              names: [team-*]
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: Secret
        namespace: "{{ request.object.metadata.name }}"
        name: registry
        clone:
          namespace: platform
          name: registry
