apiVersion: apps/v1
kind: Deployment
metadata: {name: secret-env, namespace: shop}
spec:
  selector: {matchLabels: {app: secret-env}}
  template:
    metadata: {labels: {app: secret-env}}
    spec:
      containers:
        - name: app
          image: app:1
          env:
            - {name: PLAIN, value: text}
            - {name: VALUE, valueFrom: {secretKeyRef: {name: database, key: value}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: secret-env-from, namespace: shop}
spec:
  selector: {matchLabels: {app: secret-env-from}}
  template:
    metadata: {labels: {app: secret-env-from}}
    spec:
      containers: [{name: app, image: "app:1", envFrom: [{secretRef: {name: database}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: secret-init, namespace: shop}
spec:
  selector: {matchLabels: {app: secret-init}}
  template:
    metadata: {labels: {app: secret-init}}
    spec:
      initContainers: [{name: init, image: "app:1", envFrom: [{secretRef: {name: database}}]}]
      containers: [{name: app, image: "app:1"}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: secret-volume, namespace: shop}
spec:
  selector: {matchLabels: {app: secret-volume}}
  template:
    metadata: {labels: {app: secret-volume}}
    spec:
      containers: [{name: app, image: "app:1"}]
      volumes: [{name: files, secret: {secretName: database}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: secret-projected, namespace: shop}
spec:
  selector: {matchLabels: {app: secret-projected}}
  template:
    metadata: {labels: {app: secret-projected}}
    spec:
      containers: [{name: app, image: "app:1"}]
      volumes: [{name: files, projected: {sources: [{secret: {name: database}}]}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: config-env, namespace: blog}
spec:
  selector: {matchLabels: {app: config-env}}
  template:
    metadata: {labels: {app: config-env}}
    spec:
      containers:
        - name: app
          image: app:1
          env:
            - {name: PLAIN, value: text}
            - {name: VALUE, valueFrom: {configMapKeyRef: {name: settings, key: value}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: config-env-from, namespace: blog}
spec:
  selector: {matchLabels: {app: config-env-from}}
  template:
    metadata: {labels: {app: config-env-from}}
    spec:
      containers: [{name: app, image: "app:1", envFrom: [{configMapRef: {name: settings}}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: config-init, namespace: blog}
spec:
  selector: {matchLabels: {app: config-init}}
  template:
    metadata: {labels: {app: config-init}}
    spec:
      initContainers: [{name: init, image: "app:1", envFrom: [{configMapRef: {name: settings}}]}]
      containers: [{name: app, image: "app:1"}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: config-volume, namespace: blog}
spec:
  selector: {matchLabels: {app: config-volume}}
  template:
    metadata: {labels: {app: config-volume}}
    spec:
      containers: [{name: app, image: "app:1"}]
      volumes: [{name: files, configMap: {name: settings}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: config-projected, namespace: blog}
spec:
  selector: {matchLabels: {app: config-projected}}
  template:
    metadata: {labels: {app: config-projected}}
    spec:
      containers: [{name: app, image: "app:1"}]
      volumes: [{name: files, projected: {sources: [{configMap: {name: settings}}]}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reads-nothing, namespace: shop}
spec:
  selector: {matchLabels: {app: reads-nothing}}
  template:
    metadata: {labels: {app: reads-nothing}}
    spec:
      containers: [{name: app, image: "app:1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: other-secret, namespace: shop}
spec:
  selector: {matchLabels: {app: other-secret}}
  template:
    metadata: {labels: {app: other-secret}}
    spec:
      containers:
        - name: app
          image: app:1
          envFrom: [{secretRef: {name: database-replica}}]
---
# It reads a ConfigMap that has the name of the Secret.
apiVersion: apps/v1
kind: Deployment
metadata: {name: other-kind, namespace: shop}
spec:
  selector: {matchLabels: {app: other-kind}}
  template:
    metadata: {labels: {app: other-kind}}
    spec:
      containers:
        - name: app
          image: app:1
          envFrom: [{configMapRef: {name: database}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: other-namespace, namespace: staging}
spec:
  selector: {matchLabels: {app: other-namespace}}
  template:
    metadata: {labels: {app: other-namespace}}
    spec:
      containers:
        - name: app
          image: app:1
          envFrom: [{secretRef: {name: database}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: invoices, namespace: billing}
spec:
  selector: {matchLabels: {app: invoices}}
  template:
    metadata: {labels: {app: invoices}}
    spec:
      containers:
        - name: app
          image: app:1
          envFrom: [{secretRef: {name: relabelled}}, {secretRef: {name: unwatched}}]
