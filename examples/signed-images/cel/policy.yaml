# Admits only images that are in your registry and that your Cosign key has signed, and pins each to its digest.
# Replace registry.example.com in both policies, and the public key. Nobody has the private half of the one below.
# Only the registry's images are verified below, so an image from anywhere else must be refused.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: own-registry
spec:
  validationActions: [Deny]
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-public, kube-node-lease, kyverno]
    resourceRules:
      # `kubectl debug` adds a container through the subresource.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  # An object that was there before the policy can still be labelled, and lose its finalizers.
  matchConditions:
    - name: new-or-changed
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    # The Pod, or the template from which a controller creates its Pods.
    - name: pod
      expression: >-
        object.kind == 'Pod' ? dyn(object) :
        object.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template
    - name: containers
      expression: >-
        variables.pod.spec.containers +
        variables.pod.spec.?initContainers.orValue([]) +
        variables.pod.spec.?ephemeralContainers.orValue([])
  validations:
    - message: images must come from registry.example.com
      expression: variables.containers.all(c, c.image.startsWith('registry.example.com/'))
---
apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata:
  name: signed-images
spec:
  validationActions: [Deny]
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-public, kube-node-lease, kyverno]
    resourceRules:
      # `kubectl debug` adds a container through the subresource.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  # An object that was there before the policy can still be labelled, and lose its finalizers.
  matchConditions:
    - name: new-or-changed
      expression: oldObject == null || object.spec != oldObject.spec
  matchImageReferences:
    - glob: registry.example.com/*
  # The tag could be moved to another image between the check and the pull.
  validationConfigurations: {mutateDigest: true, verifyDigest: true, required: true}
  attestors:
    - name: release
      cosign:
        # Private images are usually signed without an entry in the public transparency log.
        ctlog: {insecureIgnoreTlog: true}
        key:
          data: |
            -----BEGIN PUBLIC KEY-----
            MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEh9+r8l+PLep1qnqCa2z5OqDteFfr
            nmA34V0XH6GXinHTsD1lHVRVGBVY1r5OyAxqYPdZxlte3JeaHplK5HS1lw==
            -----END PUBLIC KEY-----
  validations:
    - message: the image is not signed with the release key
      expression: >-
        (images.containers + images.initContainers + images.ephemeralContainers)
          .all(image, verifyImageSignatures(image, [attestors.release]) > 0)
