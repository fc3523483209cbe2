# Gives each namespace with the label example.com/tenant=true a NetworkPolicy, default requests and a quota, and restores
# them if they are edited or deleted. Removing the label, or deleting this policy, removes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:set-up-namespaces
  labels:
    rbac.kyverno.io/aggregate-to-background-controller: "true"
rules:
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: set-up-namespace
spec:
  rules:
    # Pods accept connections only from their own namespace. Outgoing traffic, such as DNS, is not limited.
    - name: allow-own-namespace
      match: &tenants
        any:
          - resources:
              kinds: [Namespace]
              selector:
                matchLabels:
                  example.com/tenant: "true"
      exclude: &system-namespaces
        any:
          - resources:
              names: [kube-system, kube-public, kube-node-lease, kyverno]
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        namespace: "{{ request.object.metadata.name }}"
        name: allow-own-namespace
        data:
          spec:
            podSelector: {}
            policyTypes: [Ingress]
            ingress:
              - from:
                  - podSelector: {}
    # Without these defaults, the quota would refuse every container that states no requests.
    - name: default-requests
      match: *tenants
      exclude: *system-namespaces
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: LimitRange
        namespace: "{{ request.object.metadata.name }}"
        name: default-requests
        data:
          spec:
            limits:
              - type: Container
                defaultRequest: {cpu: 100m, memory: 128Mi}
    - name: quota
      match: *tenants
      exclude: *system-namespaces
      generate:
        generateExisting: true
        synchronize: true
        apiVersion: v1
        kind: ResourceQuota
        namespace: "{{ request.object.metadata.name }}"
        name: tenant
        data:
          spec:
            hard:
              requests.cpu: "8"
              requests.memory: 16Gi
