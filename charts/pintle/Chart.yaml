apiVersion: v2
name: pintle
description: A Kubernetes policy engine that runs Kyverno's policies unchanged
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [admission, kyverno, policy, security]
