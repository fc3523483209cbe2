# For `promtool test rules`. Each policy is in one kind of trouble, except `calm`, and must raise only its own alert.
rule_files: [../../../charts/pintle/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: kyverno_info, values: 1x70}
      - {series: 'kyverno_background_objects{policy_name="calm",state="in_sync"}', values: 204x70}
      - {series: 'kyverno_background_objects{policy_name="calm",state="failing"}', values: 0x60 3x3 0x7}
      - {series: 'kyverno_background_paused{policy_name="calm"}', values: 0x40 1x30}
      - {series: 'kyverno_background_actions_total{policy_name="calm",action="restarted"}', values: 0+1x70}
      - {series: 'kyverno_background_actions_total{policy_name="calm",action="updated"}', values: 0+500x70}
      - {series: 'kyverno_background_objects{policy_name="stale",state="failing"}', values: 204x70}
      - {series: 'kyverno_background_objects{policy_name="stale",state="pending"}', values: 0x70}
      - {series: 'kyverno_background_oldest_pending_seconds{policy_name="stale"}', values: 0+60x70}
      - {series: 'kyverno_background_objects{policy_name="late",state="pending"}', values: 1x70}
      - {series: 'kyverno_background_oldest_pending_seconds{policy_name="late"}', values: 0+60x70}
      - {series: 'kyverno_background_paused{policy_name="paused"}', values: 1x70}
      - {series: 'kyverno_background_objects{policy_name="paused",state="pending"}', values: 9x70}
      - {series: 'kyverno_background_oldest_pending_seconds{policy_name="paused"}', values: 0+60x70}
      - {series: 'kyverno_background_actions_total{policy_name="rolling",action="restarted"}', values: 0x60 80x10}
      - {series: 'kyverno_background_actions_total{policy_name="deleting",action="deleted"}', values: 0x60 204x10}
      - {series: 'kyverno_policy_results_total{policy_name="classic",rule_result="error"}', values: 0+1x70}
      - {series: 'kyverno_validating_policy_results_total{policy_name="validating",result="error"}', values: 0+1x70}
      - {series: 'kyverno_mutating_policy_results_total{policy_name="mutating",result="error"}', values: 0+1x70}
      - {series: 'kyverno_generating_policy_results_total{policy_name="generating",result="error"}', values: 0+1x70}
      - {series: 'kyverno_image_validating_policy_results_total{policy_name="image",result="error"}', values: 0+1x70}
      - {series: 'kyverno_validating_policy_results_total{policy_name="calm",result="fail"}', values: 0+1x70}
    promql_expr_test:
      - expr: count by (alertname, policy_name) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="PintleObjectsOutOfSync",policy_name="stale"}', value: 1}
          - {labels: '{alertname="PintleBackgroundWorkLate",policy_name="late"}', value: 1}
          - {labels: '{alertname="PintlePaused",policy_name="paused"}', value: 1}
          - {labels: '{alertname="PintleManyRestarts",policy_name="rolling"}', value: 1}
          - {labels: '{alertname="PintleManyDeletions",policy_name="deleting"}', value: 1}
          - {labels: '{alertname="PintleRuleErrors",policy_name="classic"}', value: 1}
          - {labels: '{alertname="PintleRuleErrors",policy_name="validating"}', value: 1}
          - {labels: '{alertname="PintleRuleErrors",policy_name="mutating"}', value: 1}
          - {labels: '{alertname="PintleRuleErrors",policy_name="generating"}', value: 1}
          - {labels: '{alertname="PintleRuleErrors",policy_name="image"}', value: 1}
