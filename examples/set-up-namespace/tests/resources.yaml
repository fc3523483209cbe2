apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {example.com/tenant: "true"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
---
apiVersion: v1
kind: Namespace
metadata:
  name: former-tenant
  labels: {example.com/tenant: "false"}
---
# The label was put here by mistake.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-system
  labels: {example.com/tenant: "true"}
