apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: containers
spec:
  rules:
  - name: pinned-and-limited
    match:
      any:
      - resources:
          kinds: [Pod]
    exclude:
      any:
      - resources:
          namespaces: [kube-*]
    preconditions:
      all:
      - key: "{{ request.object.metadata.labels.tier || '' }}"
        operator: NotEquals
        value: test
    validate:
      failureAction: Enforce
      message: Pin each image and limit its memory.
      pattern:
        spec:
          containers:
          - image: "!*:latest"
            resources:
              limits:
                memory: "<=1Gi"
