# The Secret that the policy copies. Its token is "first".
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: platform
data:
  token: Zmlyc3Q=
