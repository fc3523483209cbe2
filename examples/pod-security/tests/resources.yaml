apiVersion: v1
kind: Pod
metadata: {name: plain, namespace: shop}
spec:
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: allowed-settings, namespace: shop}
spec:
  securityContext: {seccompProfile: {type: RuntimeDefault}}
  containers: [{name: app, image: "app:1", securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plain-deployment, namespace: shop}
spec:
  selector: {matchLabels: {app: plain-deployment}}
  template:
    metadata: {labels: {app: plain-deployment}}
    spec:
      containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: host-network, namespace: shop}
spec:
  hostNetwork: true
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: host-path, namespace: shop}
spec:
  volumes: [{name: root, hostPath: {path: /}}]
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: host-port, namespace: shop}
spec:
  containers: [{name: app, image: "app:1", ports: [{containerPort: 80, hostPort: 80}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: host-probe, namespace: shop}
spec:
  containers: [{name: app, image: "app:1", livenessProbe: {tcpSocket: {host: node.example, port: 22}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: privileged, namespace: shop}
spec:
  containers: [{name: app, image: "app:1", securityContext: {privileged: true}}]
---
apiVersion: v1
kind: Pod
metadata: {name: host-process, namespace: shop}
spec:
  securityContext: {windowsOptions: {hostProcess: true}}
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: capability, namespace: shop}
spec:
  containers: [{name: app, image: "app:1", securityContext: {capabilities: {add: [CHOWN, SYS_ADMIN]}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: proc-mount, namespace: shop}
spec:
  containers: [{name: app, image: "app:1", securityContext: {procMount: Unmasked}}]
---
apiVersion: v1
kind: Pod
metadata: {name: seccomp, namespace: shop}
spec:
  securityContext: {seccompProfile: {type: Unconfined}}
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: app-armor, namespace: shop}
spec:
  containers: [{name: app, image: "app:1", securityContext: {appArmorProfile: {type: Unconfined}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: se-linux, namespace: shop}
spec:
  containers: [{name: app, image: "app:1", securityContext: {seLinuxOptions: {type: spc_t}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: sysctl, namespace: shop}
spec:
  securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}]}
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: init-container, namespace: shop}
spec:
  initContainers: [{name: extra, image: "app:1", securityContext: {privileged: true}}]
  containers: [{name: app, image: "app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: debug-container, namespace: shop}
spec:
  ephemeralContainers: [{name: extra, image: "app:1", securityContext: {privileged: true}}]
  containers: [{name: app, image: "app:1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: deployment, namespace: shop}
spec:
  selector: {matchLabels: {app: deployment}}
  template:
    metadata: {labels: {app: deployment}}
    spec:
      containers: [{name: app, image: "app:1", securityContext: {privileged: true}}]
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
          containers: [{name: app, image: "app:1", securityContext: {privileged: true}}]
---
apiVersion: v1
kind: Pod
metadata: {name: of-the-system, namespace: kube-system}
spec:
  containers: [{name: app, image: "app:1", securityContext: {privileged: true}}]
---
apiVersion: v1
kind: Pod
metadata: {name: exempt, namespace: storage}
spec:
  containers: [{name: app, image: "app:1", securityContext: {privileged: true}}]
