apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels: {app: web, app.kubernetes.io/name: café, tier: "7"}
  annotations: {note: "{{ request.operation }}", since: "2024-02-29T12:00:00Z"}
spec:
  priority: 5
  hostNetwork: false
  initContainers:
  - {name: setup, image: "busybox:1.36"}
  containers:
  - name: app
    image: ghcr.io/acme/app:1.2
    args: [--port, "80"]
    env: [{name: TIMEOUT, value: 90s}]
    ports: [{containerPort: 80}]
    resources: {limits: {cpu: 0.5, memory: 1Gi}}
  - {name: proxy, image: envoy, securityContext: {privileged: true}}
  volumes:
  - {name: cache, emptyDir: {}}
