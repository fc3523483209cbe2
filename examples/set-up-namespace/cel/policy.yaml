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
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: set-up-namespace
spec:
  evaluation:
    generateExisting: {enabled: true}
    synchronize: {enabled: true}
  matchConstraints:
    objectSelector:
      matchLabels:
        example.com/tenant: "true"
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}
  matchConditions:
    - name: not-a-system-namespace
      expression: "!(object.metadata.name in ['kube-system', 'kube-public', 'kube-node-lease', 'kyverno'])"
  generate:
    # Pods accept connections only from their own namespace. Outgoing traffic, such as DNS, is not limited.
    - template:
        interpolate: cel
        value: |
          apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata:
            name: allow-own-namespace
            namespace: (( object.metadata.name ))
          spec:
            podSelector: {}
            policyTypes: [Ingress]
            ingress:
              - from:
                  - podSelector: {}
    # Without these defaults, the quota would refuse every container that states no requests.
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: LimitRange
          metadata:
            name: default-requests
            namespace: (( object.metadata.name ))
          spec:
            limits:
              - type: Container
                defaultRequest: {cpu: 100m, memory: 128Mi}
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ResourceQuota
          metadata:
            name: tenant
            namespace: (( object.metadata.name ))
          spec:
            hard:
              requests.cpu: "8"
              requests.memory: 16Gi
