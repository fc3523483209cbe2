apiVersion: v1
kind: Pod
metadata: {name: docker-hub, namespace: shop}
spec:
  containers: [{name: app, image: "nginx:1.27"}]
---
apiVersion: v1
kind: Pod
metadata: {name: longer-host, namespace: shop}
spec:
  containers: [{name: app, image: "registry.example.com.other.example/app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: in-the-path, namespace: shop}
spec:
  containers: [{name: app, image: "other.example/registry.example.com/app:1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: deployment, namespace: shop}
spec:
  selector: {matchLabels: {app: deployment}}
  template:
    metadata: {labels: {app: deployment}}
    spec:
      containers: [{name: app, image: "nginx:1.27"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cron-job, namespace: shop}
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: app, image: "nginx:1.27"}]
---
apiVersion: v1
kind: Pod
metadata: {name: of-the-system, namespace: kube-system}
spec:
  containers: [{name: app, image: "other.example/dns:1"}]
