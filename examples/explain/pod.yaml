apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels:
    tier: front
spec:
  containers:
  - name: app
    image: shop/web:latest
    resources:
      limits:
        memory: 512Mi
  - name: proxy
    image: envoy:1.31
    resources:
      limits:
        memory: 2Gi
