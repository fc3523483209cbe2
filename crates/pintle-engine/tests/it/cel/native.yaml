apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: with-exceptions}
spec:
  failurePolicy: Ignore
  autogen: {validatingAdmissionPolicy: {enabled: true}, podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: name, expression: "true"}]
  variables: [{name: allowed, expression: exceptions.allowedImages}]
  validations: [{expression: "object.spec.containers.all(c, c.image in variables.allowed)"}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: both-conditions}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: with-exceptions}, {kind: MutatingPolicy, name: mutation}]
  matchConditions:
    - {name: name, expression: "object.metadata.name == 'a' // the old one"}
    - {name: namespace, expression: "request.namespace == 'lab'"}
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: images-in-one-namespace}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: with-exceptions}]
  matchConditions: [{name: namespace, expression: "request.namespace == 'lab'"}]
  images: [nginx, "it's"]
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: mutation}
spec:
  autogen: {mutatingAdmissionPolicy: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{immutable: true}"}}]
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: pod-controllers}
spec:
  autogen: {validatingAdmissionPolicy: {enabled: true}, podControllers: {controllers: [jobs]}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - {name: portable, expression: has(object.spec.volumes)}
    - {name: library, expression: "isImage('a')"}
    - {name: namespace, expression: has(namespaceObject.metadata.labels)}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: own-library}
spec:
  autogen: {validatingAdmissionPolicy: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: isImage(object.data.image)}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: kinds}
spec:
  rules:
    - name: check
      match:
        any:
          - resources: {kinds: [Pod, Deployment, DaemonSet], operations: [CREATE], namespaces: [shop, lab]}
          - resources: {kinds: [Pod/exec], namespaces: [shop, lab]}
      exclude: {any: [{resources: {kinds: [Deployment], names: [legacy]}}]}
      validate: {failureAction: Enforce, message: shared, cel: {generate: true, expressions: [{expression: "true"}]}}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: whole-namespace}
spec:
  exceptions: [{policyName: kinds, ruleNames: [check]}]
  match: {any: [{resources: {namespaces: [lab], operations: [CREATE]}}]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: wildcard}
spec:
  rules:
    - name: check
      match: {any: [{resources: {kinds: [Deployment], names: ["web-*"]}}]}
      validate: {cel: {generate: true, expressions: [{expression: "true"}]}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: unknown-kind}
spec:
  rules:
    - name: check
      match: {any: [{resources: {kinds: [Widget]}}]}
      validate: {cel: {generate: true, expressions: [{expression: "true"}]}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: with-terms}
spec:
  autogen: {validatingAdmissionPolicy: {enabled: true}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: "false"}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: terms}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: with-terms}]
  validations: [{expression: has(object.immutable)}]
