# For a workload, `pass` means that it restarts, and `skip` that it does not.
apiVersion: cli.kyverno.io/v1alpha1
kind: Test
metadata:
  name: restart
policies: [../policy.yaml]
resources: [resources.yaml]
targetResources: [targets.yaml]
values:
  globalValues:
    request.operation: UPDATE
  policies:
    - name: restart-on-change
      resources:
        - {name: database, values: {request.oldObject.data.password: b2xk}}
        - {name: settings, values: {request.oldObject.data.theme: light}}
        - {name: relabelled, values: {request.oldObject.metadata.labels.team: former}}
        - {name: unwatched, values: {request.oldObject.data.password: b2xk}}
results:
  - policy: restart-on-change
    resources: [secret-env, secret-env-from, secret-init, secret-volume, secret-projected]
    result: pass
  - policy: restart-on-change
    resources: [config-env, config-env-from, config-init, config-volume, config-projected]
    result: pass
  - policy: restart-on-change
    resources: [reads-nothing, other-secret, other-kind, other-namespace, invoices]
    result: skip
