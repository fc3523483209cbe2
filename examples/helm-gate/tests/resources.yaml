# As in most charts, nothing here names a namespace.
apiVersion: apps/v1
kind: Deployment
metadata: {name: tagged}
spec:
  selector: {matchLabels: {app: tagged}}
  template:
    metadata: {labels: {app: tagged}}
    spec:
      containers: [{name: app, image: "registry.example.com:5000/app:1.4", resources: {requests: {memory: 64Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: digest}
spec:
  selector: {matchLabels: {app: digest}}
  template:
    metadata: {labels: {app: digest}}
    spec:
      containers:
        - name: app
          image: app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
          resources: {limits: {memory: 64Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: latest}
spec:
  selector: {matchLabels: {app: latest}}
  template:
    metadata: {labels: {app: latest}}
    spec:
      containers: [{name: app, image: "app:latest", resources: {requests: {memory: 64Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: port-but-no-tag}
spec:
  selector: {matchLabels: {app: port-but-no-tag}}
  template:
    metadata: {labels: {app: port-but-no-tag}}
    spec:
      containers: [{name: app, image: "registry.example.com:5000/app", resources: {requests: {memory: 64Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: empty-resources}
spec:
  selector: {matchLabels: {app: empty-resources}}
  template:
    metadata: {labels: {app: empty-resources}}
    spec:
      containers: [{name: app, image: "app:1.4", resources: {}}]
---
# This is what a template gives for a value that is not set.
apiVersion: apps/v1
kind: Deployment
metadata: {name: null-resources}
spec:
  selector: {matchLabels: {app: null-resources}}
  template:
    metadata: {labels: {app: null-resources}}
    spec:
      containers: [{name: app, image: "app:1.4", resources: null}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: init-container}
spec:
  selector: {matchLabels: {app: init-container}}
  template:
    metadata: {labels: {app: init-container}}
    spec:
      initContainers: [{name: wait, image: busybox}]
      containers: [{name: app, image: "app:1.4", resources: {requests: {memory: 64Mi}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: cron-job}
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: app, image: "app"}]
