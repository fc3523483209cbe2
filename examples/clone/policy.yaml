# Copies a Secret into every team's namespace, and keeps the copies equal to it.
#
# Pintle may not read or write Secrets until a role says so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:read-secrets
  labels:
    rbac.kyverno.io/aggregate-to-admission-controller: "true"
    rbac.kyverno.io/aggregate-to-background-controller: "true"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:write-secrets
  labels:
    rbac.kyverno.io/aggregate-to-background-controller: "true"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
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
        apiVersion: v1
        kind: Secret
        namespace: "{{ request.object.metadata.name }}"
        name: registry
        synchronize: true
        clone:
          namespace: platform
          name: registry
