apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: require-owner}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: name the app and its team in labels
      pattern:
        metadata:
          labels: {app: "?*", team: "?*"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-host-namespaces}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: stay out of the namespaces of the host
      pattern:
        spec: {=(hostNetwork): false, =(hostPID): false, =(hostIPC): false}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-host-paths}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: mount no path of the host
      pattern:
        spec:
          =(volumes):
          - X(hostPath): "null"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-host-ports}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: bind no port of the host
      pattern:
        spec:
          =(initContainers): &each
          - =(ports):
            - =(hostPort): 0
          containers: *each
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-privileges}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: run no privileged container
      pattern:
        spec:
          =(initContainers): &each
          - =(securityContext): {=(privileged): false}
          containers: *each
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: not-root}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: run as a user other than root
      foreach:
      - list: request.object.spec.[initContainers, containers][]
        deny:
          conditions:
            any:
            - key: "{{ not_null(element.securityContext.runAsNonRoot, request.object.spec.securityContext.runAsNonRoot, `false`) }}"
              operator: Equals
              value: false
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: read-only-root}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: make the root file system read-only
      pattern:
        spec:
          =(initContainers): &each
          - securityContext: {readOnlyRootFilesystem: true}
          containers: *each
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: drop-capabilities}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: drop all capabilities
      foreach:
      - list: request.object.spec.[initContainers, containers][]
        deny:
          conditions:
            any:
            - key: ALL
              operator: AnyNotIn
              value: "{{ element.securityContext.capabilities.drop || `[]` }}"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: own-registries}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: pull from one of our registries
      pattern:
        spec:
          =(initContainers): &each
          - image: "images.example.com/* | mirror.example.com/*"
          containers: *each
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: versioned-images}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: tag each image with a version
      foreach:
      - list: request.object.spec.[initContainers, containers][]
        deny:
          conditions:
            any:
            - key: "{{ regex_match(':v[0-9]+[.][0-9]+[.][0-9]+$', element.image) }}"
              operator: Equals
              value: false
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: memory-limit}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: limit memory to 2Gi or less
      pattern:
        spec:
          =(initContainers): &each
          - resources:
              limits: {memory: "<=2Gi"}
          containers: *each
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: no-passwords}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate:
      failureAction: Enforce
      message: keep passwords out of the environment
      pattern:
        spec:
          =(initContainers): &each
          - =(env):
            - name: "!*_PASSWORD"
          containers: *each
