apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: helm-gate
policies: [../policy.yaml]
resources: [resources.yaml]
results:
  - policy: pinned-images
    resources: [tagged, digest, empty-resources, null-resources]
    result: pass
  - policy: pinned-images
    resources: [latest, port-but-no-tag, init-container, cron-job]
    result: fail
  - policy: memory-requests
    resources: [tagged, digest, latest, port-but-no-tag]
    result: pass
  - policy: memory-requests
    resources: [empty-resources, null-resources, init-container, cron-job]
    result: fail
