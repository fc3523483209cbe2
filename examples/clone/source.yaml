# The Secret that the policy copies.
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
stringData:
  token: first
