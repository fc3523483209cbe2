apiVersion: v1
kind: Pod
metadata:
  name: shop
  namespace: default
  labels: {app: shop, tier: web}
spec:
  initContainers:
    - &container
      name: migrate
      image: registry.example.com/shop/migrate:1.4
      args: [--port=8080]
      ports: [{name: http, containerPort: 8080, protocol: TCP}]
      env: [{name: LOG_LEVEL, value: info}, {name: REGION, value: eu-west}]
      resources: {limits: {memory: 256Mi}, requests: {cpu: 100m, memory: 128Mi}}
      volumeMounts: [{name: tmp, mountPath: /tmp}]
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      imagePullPolicy: IfNotPresent
      securityContext:
        capabilities: {drop: [ALL]}
        privileged: false
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
  containers:
    - {<<: *container, name: web, image: "registry.example.com/shop/web:1.4"}
    - {<<: *container, name: proxy, image: "registry.example.com/shop/proxy:1.4"}
  volumes: [{name: tmp, emptyDir: {}}]
  restartPolicy: Always
  terminationGracePeriodSeconds: 30
  dnsPolicy: ClusterFirst
  serviceAccountName: default
  securityContext: {runAsUser: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  schedulerName: default-scheduler
  priority: 0
  enableServiceLinks: true
