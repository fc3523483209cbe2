# Restarts the Deployments, StatefulSets and DaemonSets that read a Secret or a ConfigMap, when its data changes.
# Only a Secret or a ConfigMap with the label example.com/watch=true is watched.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:restart-workloads
  labels:
    rbac.kyverno.io/aggregate-to-background-controller: "true"
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, update]
  # To see that a change was really stored. Without it, one that another webhook refuses would still restart them.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: restart-on-change
spec:
  rules:
    - name: restart-readers
      match:
        any:
          - resources:
              kinds: [Secret, ConfigMap]
              operations: [UPDATE]
              selector:
                matchLabels:
                  example.com/watch: "true"
      # A change of labels or annotations restarts nothing. An empty Secret has no `data`, hence the defaults.
      preconditions:
        any:
          - key: "{{ (request.object.data || `{}`) == (request.oldObject.data || `{}`) }}"
            operator: Equals
            value: false
          - key: "{{ (request.object.binaryData || `{}`) == (request.oldObject.binaryData || `{}`) }}"
            operator: Equals
            value: false
      mutate:
        targets:
          - apiVersion: apps/v1
            kind: Deployment
            namespace: "{{ request.namespace }}"
            # The names of all the Secrets and ConfigMaps that the workload's Pods read, by kind.
            context: &references
              - name: references
                variable:
                  jmesPath: >-
                    target.spec.template.spec.{
                      Secret: [
                        [containers, initContainers][].env[].valueFrom.secretKeyRef.name,
                        [containers, initContainers][].envFrom[].secretRef.name,
                        volumes[].secret.secretName,
                        volumes[].projected.sources[].secret.name
                      ][],
                      ConfigMap: [
                        [containers, initContainers][].env[].valueFrom.configMapKeyRef.name,
                        [containers, initContainers][].envFrom[].configMapRef.name,
                        volumes[].configMap.name,
                        volumes[].projected.sources[].configMap.name
                      ][]
                    }
            preconditions: &reads-it
              all:
                - key: "{{ contains(lookup(references, request.object.kind), request.object.metadata.name) }}"
                  operator: Equals
                  value: true
          - apiVersion: apps/v1
            kind: StatefulSet
            namespace: "{{ request.namespace }}"
            context: *references
            preconditions: *reads-it
          - apiVersion: apps/v1
            kind: DaemonSet
            namespace: "{{ request.namespace }}"
            context: *references
            preconditions: *reads-it
        patchStrategicMerge:
          spec:
            template:
              metadata:
                annotations:
                  # Any change to the Pod template starts a rollout.
                  example.com/restarted: "{{ random('[0-9a-z]{8}') }}"
