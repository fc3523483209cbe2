apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: set-up-namespace
policies: [../policy.yaml]
resources: [resources.yaml]
results:
  - policy: set-up-namespace
    resources: [shop]
    generatedResource: generated.yaml
    result: pass
  - policy: set-up-namespace
    resources: [monitoring, former-tenant, kube-system]
    result: skip
