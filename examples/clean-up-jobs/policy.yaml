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
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata:
  name: clean-up-jobs
spec:
  schedule: "0 * * * *"
  # By default, a deleted Job leaves its Pods behind.
  deletionPropagationPolicy: Background
  match:
    any:
      - resources:
          kinds: [batch/v1/Job]
          selector:
            # Helm, Flux and Argo CD would create a deleted Job again, and so run it again.
            matchExpressions:
              - {key: example.com/keep, operator: DoesNotExist}
              - {key: app.kubernetes.io/managed-by, operator: DoesNotExist}
              - {key: app.kubernetes.io/instance, operator: DoesNotExist}
              - {key: kustomize.toolkit.fluxcd.io/name, operator: DoesNotExist}
  exclude:
    any:
      - resources:
          namespaces: [kube-system, kube-public, kube-node-lease, kyverno]
  conditions:
    all:
      # A CronJob keeps the history that it is told to, and other owners read their Jobs' status.
      - key: "{{ length(target.metadata.ownerReferences || `[]`) }}"
        operator: Equals
        value: 0
      - key: '{{ target.metadata.annotations."argocd.argoproj.io/tracking-id" || `false` }}'
        operator: Equals
        value: false
      # Kubernetes deletes such a Job itself, at the time that its author chose.
      - key: "{{ contains(keys(target.spec), 'ttlSecondsAfterFinished') }}"
        operator: Equals
        value: false
      # Only these two conditions say that a Job has ended. `status.failed` also counts Pods that will be retried.
      - key: >-
          {{ length((target.status.conditions || `[]`)[?status == 'True' && (
            (type == 'Complete' && time_before(time_add(lastTransitionTime, '24h'), time_now_utc())) ||
            (type == 'Failed' && time_before(time_add(lastTransitionTime, '168h'), time_now_utc()))
          )]) }}
        operator: GreaterThan
        value: 0
