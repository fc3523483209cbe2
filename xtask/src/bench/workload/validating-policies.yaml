apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: require-owner}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations:
  - message: name the app and its team in labels
    expression: >-
      ['app', 'team'].all(label, object.metadata.?labels[label].orValue('') != '')
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-host-namespaces}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations:
  - message: stay out of the namespaces of the host
    expression: >-
      !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
      !object.spec.?hostIPC.orValue(false)
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-host-paths}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  validations:
  - message: mount no path of the host
    expression: >-
      object.spec.?volumes.orValue([]).all(volume, !has(volume.hostPath))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-host-ports}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: bind no port of the host
    expression: >-
      variables.containers.all(c, c.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-privileges}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: run no privileged container
    expression: >-
      variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: not-root}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: run as a user other than root
    expression: >-
      variables.containers.all(c,
      c.?securityContext.?runAsNonRoot.orValue(object.spec.?securityContext.?runAsNonRoot.orValue(false)))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: read-only-root}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: make the root file system read-only
    expression: >-
      variables.containers.all(c, c.?securityContext.?readOnlyRootFilesystem.orValue(false))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: drop-capabilities}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: drop all capabilities
    expression: >-
      variables.containers.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: own-registries}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: pull from one of our registries
    expression: >-
      variables.containers.all(c, c.image.startsWith('images.example.com/') || c.image.startsWith('mirror.example.com/'))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: versioned-images}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: tag each image with a version
    expression: >-
      variables.containers.all(c, c.image.matches(':v[0-9]+[.][0-9]+[.][0-9]+$'))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: memory-limit}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: limit memory to 2Gi or less
    expression: >-
      variables.containers.all(c,
      c.?resources.?limits.?memory.hasValue() && !quantity(c.resources.limits.memory).isGreaterThan(quantity('2Gi')))
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-passwords}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - message: keep passwords out of the environment
    expression: >-
      variables.containers.all(c, c.?env.orValue([]).all(variable, !variable.name.endsWith('_PASSWORD')))
