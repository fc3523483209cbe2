apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: team-a
data:
  token: Zmlyc3Q=
---
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: team-b
data:
  token: Zmlyc3Q=
