# `pass` means that the Job is deleted. It is kept after `fail`, from a condition, or `skip`, from a selector.
apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: clean-up-jobs
policies: [../policy.yaml]
resources: [resources.yaml]
values:
  namespaceSelector:
    - {name: kube-system, labels: {kubernetes.io/metadata.name: kube-system}}
results:
  - policy: clean-up-jobs
    resources: [completed-long-ago, failed-long-ago]
    result: pass
  - policy: clean-up-jobs
    resources: [just-completed, just-failed, not-started, retrying, suspended, stopping, condition-false]
    result: fail
  - policy: clean-up-jobs
    resources: [of-a-cron-job, with-ttl, of-argo-cd]
    result: fail
  - policy: clean-up-jobs
    resources: [kept, of-helm, of-flux, of-the-system]
    result: skip
