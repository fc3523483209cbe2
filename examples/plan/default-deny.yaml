# Gives every namespace, including those that exist, a NetworkPolicy that denies incoming traffic.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: default-deny
spec:
  rules:
    - name: ingress
      match:
        any:
          - resources:
              kinds: [Namespace]
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        namespace: "{{ request.object.metadata.name }}"
        name: default-deny
        data:
          spec:
            podSelector: {}
            policyTypes: [Ingress]
