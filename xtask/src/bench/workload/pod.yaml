# Passes every check. Its one container is the model for as many as a workload needs.
apiVersion: v1
kind: Pod
metadata:
  name: billing
  namespace: default
  labels: {app: billing, team: payments, tier: backend, track: stable}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile: {type: RuntimeDefault}
  volumes:
  - {name: cache, emptyDir: {}}
  - {name: settings, configMap: {name: billing}}
  containers:
  - name: worker
    image: images.example.com/billing/worker:v1.0.0
    args: [serve, --settings=/etc/billing/settings.toml]
    env:
    - {name: LOG_LEVEL, value: info}
    - {name: LEDGER_URL, value: "https://ledger.payments.svc:8443"}
    - {name: QUEUE, value: invoices}
    - {name: RETRIES, value: "5"}
    - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    ports:
    - {containerPort: 8080}
    resources:
      requests: {cpu: 250m, memory: 256Mi}
      limits: {memory: 512Mi}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
    - {name: cache, mountPath: /var/cache/billing}
    - {name: settings, mountPath: /etc/billing, readOnly: true}
