# Each object as it is after an update. The test says what it was before.
# Its password has changed.
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: shop
  labels: {example.com/watch: "true"}
data: {password: bmV3}
---
# Its theme has changed.
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: blog
  labels: {example.com/watch: "true"}
data: {theme: dark}
---
# Only a label has changed.
apiVersion: v1
kind: Secret
metadata:
  name: relabelled
  namespace: billing
  labels: {example.com/watch: "true"}
data: {password: b2xk}
---
# It has changed, but it lacks the label.
apiVersion: v1
kind: Secret
metadata:
  name: unwatched
  namespace: billing
data: {password: bmV3}
