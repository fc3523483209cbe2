title: Pintle
uid: pintle
schemaVersion: 39
refresh: 1m
time: {from: now-6h, to: now}
templating:
  list:
    - {name: source, label: Data source, type: datasource, query: prometheus}
panels:
  - title: Reviews
    type: timeseries
    datasource: &source {type: prometheus, uid: "${source}"}
    gridPos: {x: 0, "y": 0, w: 12, h: 8}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum by (request_allowed) (rate(kyverno_admission_requests_total[$__rate_interval]))
        legendFormat: "allowed: {{request_allowed}}"
  - title: Time to decide a review
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 0, w: 12, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: histogram_quantile(0.5, sum by (le) (rate(kyverno_admission_review_duration_seconds_bucket[$__rate_interval])))
        legendFormat: "median"
      - refId: B
        expr: histogram_quantile(0.99, sum by (le) (rate(kyverno_admission_review_duration_seconds_bucket[$__rate_interval])))
        legendFormat: "99th percentile"
  - title: ClusterPolicy and Policy failures and errors
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 8, w: 12, h: 8}
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        expr: topk(10, sum by (policy_name, rule_result) (rate(kyverno_policy_results_total{rule_result=~"fail|error"}[$__rate_interval])))
        legendFormat: "{{policy_name}}: {{rule_result}}"
  - title: ValidatingPolicy failures and errors
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 8, w: 12, h: 8}
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        expr: topk(10, sum by (policy_name, result) (rate(kyverno_validating_policy_results_total{result=~"fail|error"}[$__rate_interval])))
        legendFormat: "{{policy_name}}: {{result}}"
  - title: Pending UpdateRequests
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 16, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: max(kyverno_updaterequest_total)
        legendFormat: "stored"
  - title: Age of the oldest background work
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 16, w: 12, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: topk(10, max by (policy_name) (kyverno_background_oldest_pending_seconds))
        legendFormat: "{{policy_name}}"
  - title: Calls to the API server
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 24, w: 12, h: 8}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum by (operation) (rate(kyverno_client_queries_total[$__rate_interval]))
        legendFormat: "{{operation}}"
  - title: Work dropped
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 24, w: 12, h: 8}
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        expr: sum by (circuit_name) (rate(kyverno_breaker_drops_total[$__rate_interval]))
        legendFormat: "{{circuit_name}}"
  - title: Certificates expire in
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 32, w: 12, h: 8}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: min(kyverno_certificate_expiry_timestamp_seconds) - time()
        legendFormat: "first"
  - title: Shadow mode, verdicts compared with Kyverno
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 32, w: 12, h: 8}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum by (result) (rate(kyverno_shadow_comparisons_total[$__rate_interval]))
        legendFormat: "{{result}}"
  - title: Objects that are not in sync
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 40, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (policy_name, state) (kyverno_background_objects{state!="in_sync"}) > 0
        legendFormat: "{{policy_name}}: {{state}}"
  - title: Paused policies
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 40, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: max by (policy_name) (kyverno_background_paused) == 1
        legendFormat: "{{policy_name}}"
  - title: Restarts
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 48, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (policy_name) (increase(kyverno_background_actions_total{action="restarted"}[$__rate_interval]))
        legendFormat: "{{policy_name}}"
  - title: Deletions
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 48, w: 12, h: 8}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (policy_name) (increase(kyverno_background_actions_total{action="deleted"}[$__rate_interval]))
        legendFormat: "{{policy_name}}"
