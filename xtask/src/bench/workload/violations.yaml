# For each check, the fields that make a Pod, or its last container, fail that check and no other.
- check: require-owner
  message: name the app and its team in labels
  pod: {metadata.labels.team: ""}
- check: no-host-namespaces
  message: stay out of the namespaces of the host
  pod: {spec.hostPID: true}
- check: no-host-paths
  message: mount no path of the host
  pod: {spec.volumes: [{name: cache, hostPath: {path: /var/cache}}, {name: settings, emptyDir: {}}]}
- check: no-host-ports
  message: bind no port of the host
  container: {ports: [{containerPort: 8080, hostPort: 8080}]}
- check: no-privileges
  message: run no privileged container
  container: {securityContext.privileged: true, securityContext.allowPrivilegeEscalation: true}
- check: not-root
  message: run as a user other than root
  container: {securityContext.runAsNonRoot: false}
- check: read-only-root
  message: make the root file system read-only
  container: {securityContext.readOnlyRootFilesystem: false}
- check: drop-capabilities
  message: drop all capabilities
  container: {securityContext.capabilities.drop: [NET_RAW]}
- check: own-registries
  message: pull from one of our registries
  container: {image: "elsewhere.example.org/worker:v1.0.0"}
- check: versioned-images
  message: tag each image with a version
  container: {image: "images.example.com/billing/worker:latest"}
- check: memory-limit
  message: limit memory to 2Gi or less
  container: {resources.limits.memory: 3Gi}
- check: no-passwords
  message: keep passwords out of the environment
  container: {env: [{name: LEDGER_PASSWORD, value: example}]}
