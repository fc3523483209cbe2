# Restarts the Deployments that read a watched Secret through `env`, whenever that Secret changes.
#
# Pintle may not change Deployments until a role says so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:restart-deployments
  labels:
    rbac.kyverno.io/aggregate-to-background-controller: "true"
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, update]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restart-on-secret-change
spec:
  rules:
    - name: restart-readers
      match:
        any:
          - resources:
              kinds: [Secret]
              operations: [UPDATE]
              selector:
                matchLabels:
                  example.com/watch: "true"
      mutate:
        targets:
          - apiVersion: apps/v1
            kind: Deployment
            namespace: "{{ request.namespace }}"
        patchStrategicMerge:
          spec:
            template:
              metadata:
                annotations:
                  # A change to the Pod template is what starts a rollout.
                  example.com/restarted: "{{ random('[0-9a-z]{8}') }}"
              spec:
                containers:
                  - env:
                      - valueFrom:
                          secretKeyRef:
                            # A global anchor: the patch applies only where this matches.
                            <(name): "{{ request.object.metadata.name }}"
