groups:
  - name: pintle
    rules:
      - alert: PintleDown
        expr: absent(kyverno_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Pintle reports metrics, so requests that policies match may be refused.
      - alert: PintleCertificateExpiring
        expr: min(kyverno_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: A webhook certificate expires within a week and has not been renewed.
      - alert: PintlePolicyNotReady
        expr: max by (policy_name) (kyverno_policy_rule_info_total{status_ready="false"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The policy {{ $labels.policy_name }} is not Ready. Its status says why.
      - alert: PintlePoliciesStale
        expr: kyverno_policies_stale == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot watch policies, and may be enforcing old ones.
      - alert: PintleRuleErrors
        expr: sum by (policy_name) (rate(kyverno_policy_results_total{rule_result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rules of {{ $labels.policy_name }} keep ending in errors.
      - alert: PintleSlowAdmission
        expr: histogram_quantile(0.99, sum by (le) (rate(kyverno_admission_review_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than one review in a hundred takes over a second.
      - alert: PintleSheddingLoad
        expr: sum by (circuit_name) (rate(kyverno_breaker_drops_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.circuit_name }} is full, and work is being dropped.
      - alert: PintleBackgroundWorkLate
        expr: max(kyverno_background_queue_age_seconds) > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Generate or mutate-existing work has waited for more than ten minutes.
