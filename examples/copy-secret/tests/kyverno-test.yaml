apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: copy-secret
policies: [../policy.yaml]
resources: [resources.yaml]
results:
  - policy: share-registry-token
    resources: [team-a, team-b]
    cloneSourceResource: ../source.yaml
    generatedResource: generated.yaml
    result: pass
  - policy: share-registry-token
    resources: [platform, my-team-a, kube-system]
    result: skip
