apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: pod-security
policies: [../policy.yaml]
resources: [resources.yaml]
values:
  namespaceSelector:
    - {name: kube-system, labels: {kubernetes.io/metadata.name: kube-system}}
    - {name: storage, labels: {example.com/pod-security: exempt}}
results:
  - policy: pod-security
    resources: [plain, allowed-settings, plain-deployment]
    result: pass
  - policy: pod-security
    resources: [host-network, host-path, host-port, host-probe, privileged, host-process]
    result: fail
  - policy: pod-security
    resources: [capability, proc-mount, seccomp, app-armor, se-linux, sysctl]
    result: fail
  - policy: pod-security
    resources: [init-container, debug-container, deployment, cron-job]
    result: fail
  - policy: pod-security
    resources: [of-the-system, exempt]
    result: skip
