# The Secret of ../restart/workloads.yaml, with a new password.
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: shop
  labels:
    example.com/watch: "true"
stringData:
  password: second
