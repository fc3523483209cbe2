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
        expr: >-
          sum by (policy_name) (rate(kyverno_policy_results_total{rule_result="error"}[5m])) > 0
          or sum by (policy_name) (rate(kyverno_validating_policy_results_total{result="error"}[5m])) > 0
          or sum by (policy_name) (rate(kyverno_mutating_policy_results_total{result="error"}[5m])) > 0
          or sum by (policy_name) (rate(kyverno_generating_policy_results_total{result="error"}[5m])) > 0
          or sum by (policy_name) (rate(kyverno_image_validating_policy_results_total{result="error"}[5m])) > 0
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
        expr: >-
          max by (policy_kind, policy_namespace, policy_name) (kyverno_background_oldest_pending_seconds) > 600
          and on (policy_kind, policy_namespace, policy_name) kyverno_background_objects{state="pending"} > 0
          unless on (policy_kind, policy_namespace, policy_name) kyverno_background_paused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Work of {{ $labels.policy_name }} has waited for more than ten minutes. `pintle status` says why.
      - alert: PintleObjectsOutOfSync
        expr: sum by (policy_kind, policy_namespace, policy_name) (kyverno_background_objects{state=~"failing|conflict"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} objects of {{ $labels.policy_name }} are stale, missing or in conflict. `pintle status` names them.'
      - alert: PintlePaused
        expr: max by (policy_kind, policy_namespace, policy_name) (kyverno_background_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Background work of {{ $labels.policy_name }} has been paused for an hour.
      - alert: PintleManyRestarts
        expr: sum by (policy_kind, policy_namespace, policy_name) (increase(kyverno_background_actions_total{action="restarted"}[15m])) > 50
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.policy_name }} has restarted over 50 workloads in 15 minutes. See `pintle history`; `pintle pause` stops it.'
      - alert: PintleManyDeletions
        expr: sum by (policy_kind, policy_namespace, policy_name) (increase(kyverno_background_actions_total{action="deleted"}[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.policy_name }} has deleted over 100 objects in 15 minutes. See `pintle history`; `pintle pause` stops it.'
