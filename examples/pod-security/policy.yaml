# Checks Pods and their controllers against the baseline Pod Security Standard.
# It starts by reporting and warning. When `pintle report` shows no more failures, change the line marked below.
# System namespaces are left out, and so are those with the label example.com/pod-security=exempt.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pod-security
spec:
  emitWarning: true
  rules:
    - name: baseline
      match:
        any:
          - resources:
              kinds: [Pod]
      exclude:
        any:
          - resources:
              namespaces: [kube-system, kube-public, kube-node-lease, kyverno]
          - resources:
              namespaceSelector:
                matchLabels:
                  example.com/pod-security: exempt
      validate:
        failureAction: Audit # To enforce: Enforce
        podSecurity:
          level: baseline
          version: latest
