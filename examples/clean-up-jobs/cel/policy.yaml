# Every hour, deletes the Jobs that completed more than a day ago or failed more than a week ago, with their Pods.
# A Job is kept if something else manages it, or if it has the label example.com/keep.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:clean-up-jobs
  labels:
    rbac.kyverno.io/aggregate-to-cleanup-controller: "true"
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
---
apiVersion: policies.kyverno.io/v1
kind: DeletingPolicy
metadata:
  name: clean-up-jobs
spec:
  schedule: "0 * * * *"
  # By default, a deleted Job leaves its Pods behind.
  deletionPropagationPolicy: Background
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs]}
    objectSelector:
      # Helm, Flux and Argo CD would create a deleted Job again, and so run it again.
      matchExpressions:
        - {key: example.com/keep, operator: DoesNotExist}
        - {key: app.kubernetes.io/managed-by, operator: DoesNotExist}
        - {key: app.kubernetes.io/instance, operator: DoesNotExist}
        - {key: kustomize.toolkit.fluxcd.io/name, operator: DoesNotExist}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-public, kube-node-lease, kyverno]
  conditions:
    # A CronJob keeps the history that it is told to, and other owners read their Jobs' status.
    - name: has-no-owner
      expression: size(object.metadata.?ownerReferences.orValue([])) == 0
    - name: not-tracked-by-argo-cd
      expression: "!object.metadata.?annotations['argocd.argoproj.io/tracking-id'].hasValue()"
    # Kubernetes deletes such a Job itself, at the time that its author chose.
    - name: has-no-ttl
      expression: "!has(object.spec.ttlSecondsAfterFinished)"
    # Only these two conditions say that a Job has ended. `status.failed` also counts Pods that will be retried.
    - name: ended-long-ago
      expression: >-
        object.?status.conditions.orValue([]).exists(c, c.status == 'True' && (
          (c.type == 'Complete' && timestamp(c.lastTransitionTime) + duration('24h') < time.now()) ||
          (c.type == 'Failed' && timestamp(c.lastTransitionTime) + duration('168h') < time.now())
        ))
