# A Secret that is copied to another namespace, and a Deployment there that restarts when its copy changes.
#
# It needs the chart's values pintle.reload.enabled, pintle.reflect.enabled and pintle.reflect.sourceNamespaces: [vault].
apiVersion: v1
kind: Namespace
metadata:
  name: vault
---
apiVersion: v1
kind: Namespace
metadata:
  name: billing
---
apiVersion: v1
kind: Secret
metadata:
  name: api-key
  namespace: vault
  annotations:
    reflector.v1.k8s.emberstack.com/reflection-allowed: "true"
    reflector.v1.k8s.emberstack.com/reflection-allowed-namespaces: billing
    reflector.v1.k8s.emberstack.com/reflection-auto-enabled: "true"
stringData:
  key: first
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: invoices
  namespace: billing
  annotations:
    reloader.stakater.com/auto: "true"
spec:
  selector:
    matchLabels: {app: invoices}
  template:
    metadata:
      labels: {app: invoices}
    spec:
      containers:
        - name: invoices
          image: example.com/invoices:1.0
          envFrom:
            - secretRef: {name: api-key}
