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
    description: Calls to the webhooks. One request causes a review for each webhook that it matches.
    type: timeseries
    datasource: &source {type: prometheus, uid: "${source}"}
    gridPos: {x: 0, "y": 0, w: 8, h: 7}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum(rate(kyverno_admission_requests_total{request_allowed="true"}[$__rate_interval]))
        legendFormat: "allowed"
      - refId: B
        expr: sum(rate(kyverno_admission_requests_total{request_allowed="false"}[$__rate_interval]))
        legendFormat: "denied"
  - title: Time to decide a review
    description: The mean is exact. The percentile comes from buckets, and by default cannot show less than about 5 ms.
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 0, w: 8, h: 7}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: >-
          sum(rate(kyverno_admission_review_duration_seconds_sum[$__rate_interval]))
          / sum(rate(kyverno_admission_review_duration_seconds_count[$__rate_interval]))
        legendFormat: "mean"
      - refId: B
        expr: histogram_quantile(0.99, sum by (le) (rate(kyverno_admission_review_duration_seconds_bucket[$__rate_interval])))
        legendFormat: "99th percentile (estimated)"
  - title: Calls to the API server
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 0, w: 8, h: 7}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum by (operation) (rate(kyverno_client_queries_total[$__rate_interval]))
        legendFormat: "{{operation}}"
  - title: ClusterPolicy and Policy failures and errors
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 7, w: 8, h: 7}
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        expr: topk(10, sum by (policy_name, rule_result) (rate(kyverno_policy_results_total{rule_result=~"fail|error"}[$__rate_interval])))
        legendFormat: "{{policy_name}}: {{rule_result}}"
  - title: ValidatingPolicy failures and errors
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 7, w: 8, h: 7}
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        expr: topk(10, sum by (policy_name, result) (rate(kyverno_validating_policy_results_total{result=~"fail|error"}[$__rate_interval])))
        legendFormat: "{{policy_name}}: {{result}}"
  - title: Pending UpdateRequests
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 7, w: 8, h: 7}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: max(kyverno_updaterequest_total)
        legendFormat: "stored"
  - title: Objects that are not in sync
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 14, w: 8, h: 7}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (policy_name, state) (kyverno_background_objects{state!="in_sync"}) > 0
        legendFormat: "{{policy_name}}: {{state}}"
  - title: Age of the oldest background work
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 14, w: 8, h: 7}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: topk(10, max by (policy_name) (kyverno_background_oldest_pending_seconds))
        legendFormat: "{{policy_name}}"
  - title: Paused policies
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 14, w: 8, h: 7}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: max by (policy_name) (kyverno_background_paused) == 1
        legendFormat: "{{policy_name}}"
  - title: Restarts
    description: Workloads that were restarted in the interval before each point. Prometheus extrapolates the count.
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 21, w: 8, h: 7}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: >-
          sum by (policy_name) (increase(kyverno_background_actions_total{action="restarted"}[$__rate_interval]))
          and sum by (policy_name) (kyverno_background_actions_total{action="restarted"}) > 0
        legendFormat: "{{policy_name}}"
  - title: Deletions
    description: Objects that were deleted in the interval before each point. Prometheus extrapolates the count.
    type: timeseries
    datasource: *source
    gridPos: {x: 8, "y": 21, w: 8, h: 7}
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: >-
          sum by (policy_name) (increase(kyverno_background_actions_total{action="deleted"}[$__rate_interval]))
          and sum by (policy_name) (kyverno_background_actions_total{action="deleted"}) > 0
        legendFormat: "{{policy_name}}"
  - title: Certificates expire in
    type: timeseries
    datasource: *source
    gridPos: {x: 16, "y": 21, w: 8, h: 7}
    fieldConfig: {defaults: {unit: s}}
    targets:
      - refId: A
        expr: min(kyverno_certificate_expiry_timestamp_seconds) - time()
        legendFormat: "earliest"
  - title: Work dropped
    description: This has no data until a queue has been full.
    type: timeseries
    datasource: *source
    gridPos: {x: 0, "y": 28, w: 12, h: 7}
    fieldConfig: {defaults: {unit: ops}}
    targets:
      - refId: A
        expr: sum by (circuit_name) (rate(kyverno_breaker_drops_total[$__rate_interval]))
        legendFormat: "{{circuit_name}}"
  - title: Shadow mode, verdicts compared with Kyverno
    description: This has data only while Pintle runs in shadow mode.
    type: timeseries
    datasource: *source
    gridPos: {x: 12, "y": 28, w: 12, h: 7}
    fieldConfig: {defaults: {unit: reqps}}
    targets:
      - refId: A
        expr: sum by (result) (rate(kyverno_shadow_comparisons_total[$__rate_interval]))
        legendFormat: "{{result}}"
