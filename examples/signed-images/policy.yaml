# Admits only images that are in your registry and that your Cosign key has signed, and pins each to its digest.
# Replace registry.example.com in both policies, and the public key. Nobody has the private half of the one below.
# Only the registry's images are verified below, so an image from anywhere else must be refused.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: own-registry
spec:
  rules:
    - name: own-registry
      match:
        any:
          - resources:
              kinds: [Pod]
      exclude:
        any:
          - resources:
              namespaces: [kube-system, kube-public, kube-node-lease, kyverno]
      validate:
        failureAction: Enforce
        message: images must come from registry.example.com
        foreach:
          - list: request.object.spec.[containers, initContainers, ephemeralContainers][]
            pattern:
              image: registry.example.com/*
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: signed-images
spec:
  rules:
    - name: signed
      match:
        any:
          - resources:
              kinds: [Pod]
      exclude:
        any:
          - resources:
              namespaces: [kube-system, kube-public, kube-node-lease, kyverno]
      verifyImages:
        - imageReferences: [registry.example.com/*]
          failureAction: Enforce
          # The tag could be moved to another image between the check and the pull.
          mutateDigest: true
          verifyDigest: true
          required: true
          attestors:
            - entries:
                - keys:
                    # Private images are usually signed without an entry in the public transparency log.
                    rekor: {ignoreTlog: true}
                    publicKeys: |
                      -----BEGIN PUBLIC KEY-----
                      MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEh9+r8l+PLep1qnqCa2z5OqDteFfr
                      nmA34V0XH6GXinHTsD1lHVRVGBVY1r5OyAxqYPdZxlte3JeaHplK5HS1lw==
                      -----END PUBLIC KEY-----
