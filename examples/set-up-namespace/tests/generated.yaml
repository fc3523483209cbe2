apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: allow-own-namespace
  namespace: shop
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
---
apiVersion: v1
kind: LimitRange
metadata:
  name: default-requests
  namespace: shop
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: 100m, memory: 128Mi}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: tenant
  namespace: shop
spec:
  hard:
    requests.cpu: "8"
    requests.memory: 16Gi
