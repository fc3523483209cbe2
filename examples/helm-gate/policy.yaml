# Two checks for the workloads that a chart renders: each image has a fixed version, and each container states its
# memory request. check.sh runs them in CI.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pinned-images
spec:
  rules:
    - name: tag-or-digest
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: give each image a digest, or a tag other than latest
        foreach:
          - list: request.object.spec.[containers, initContainers][]
            deny:
              conditions:
                any:
                  # Only the last part of the name has the tag. A colon before it belongs to the registry's port.
                  - key: "{{ regex_match('(^|/)[^/:@]+(:latest)?$', element.image) }}"
                    operator: Equals
                    value: true
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: memory-requests
spec:
  rules:
    - name: request-or-limit
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Enforce
        message: give each container a memory request
        foreach:
          - list: request.object.spec.[containers, initContainers][]
            # Kubernetes takes the limit as the request if there is none.
            anyPattern:
              - resources: {requests: {memory: "?*"}}
              - resources: {limits: {memory: "?*"}}
