# These cases need no registry. Add a signed and an unsigned image of your own, with `pass` and `fail` from signed-images.
apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: signed-images
policies: [../policy.yaml]
resources: [resources.yaml]
values:
  namespaceSelector:
    - {name: kube-system, labels: {kubernetes.io/metadata.name: kube-system}}
results:
  - policy: own-registry
    resources: [docker-hub, longer-host, in-the-path, deployment, cron-job]
    result: fail
  - policy: own-registry
    resources: [of-the-system]
    result: skip
