# Two checks for the workloads that a chart renders: each image has a fixed version, and each container states its
# memory request. check.sh runs them in CI.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: pinned-images
spec:
  validationActions: [Deny]
  # A policy for Pods alone also applies to the Pod templates of their controllers.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    # Only the last part of the name has the tag. A colon before it belongs to the registry's port.
    - message: give each image a digest, or a tag other than latest
      expression: variables.containers.all(c, !c.image.matches('(^|/)[^/:@]+(:latest)?$'))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: memory-requests
spec:
  validationActions: [Deny]
  # A policy for Pods alone also applies to the Pod templates of their controllers.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    # Kubernetes takes the limit as the request if there is none.
    - message: give each container a memory request
      expression: variables.containers.all(c, c.?resources.requests.memory.hasValue() || c.?resources.limits.memory.hasValue())
