# The year 2200 stands for "a moment ago", so that the results do not change with the date.
apiVersion: batch/v1
kind: Job
metadata:
  name: completed-long-ago
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: failed-long-ago
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Failed, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: just-completed
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2200-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: just-failed
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Failed, status: "True", lastTransitionTime: "2200-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: not-started
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: retrying
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  active: 1
  failed: 2
  startTime: "2020-01-01T00:00:00Z"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: suspended
  namespace: shop
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Suspended, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
# It is going to fail, but its Pods are still running.
apiVersion: batch/v1
kind: Job
metadata:
  name: stopping
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: FailureTarget, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: condition-false
  namespace: shop
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "False", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: of-a-cron-job
  namespace: shop
  ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: nightly, uid: "1", controller: true}]
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: with-ttl
  namespace: shop
spec:
  ttlSecondsAfterFinished: 0
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: kept
  namespace: shop
  labels: {example.com/keep: "true"}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: of-helm
  namespace: shop
  labels: {app.kubernetes.io/managed-by: Helm}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: of-flux
  namespace: shop
  labels: {kustomize.toolkit.fluxcd.io/name: shop}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: of-argo-cd
  namespace: shop
  annotations: {argocd.argoproj.io/tracking-id: "shop:batch/Job:shop/of-argo-cd"}
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: of-the-system
  namespace: kube-system
spec:
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "2020-01-01T00:00:00Z"}]
