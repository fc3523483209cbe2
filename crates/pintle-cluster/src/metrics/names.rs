//! The metrics, under the names that Prometheus sees.

use super::Metric;

pub static INFO: Metric = Metric::gauge("kyverno_info", "The running version.");
pub static CERTIFICATE_EXPIRY: Metric = Metric::gauge(
    "kyverno_certificate_expiry_timestamp_seconds",
    "When a Service's certificate expires.",
);

pub static ADMISSION_REQUESTS: Metric = Metric::counter("kyverno_admission_requests_total", "Reviews answered.");
pub static ADMISSION_DURATION: Metric = Metric::histogram(
    "kyverno_admission_review_duration_seconds",
    "Time taken to decide a review.",
);
pub static HTTP_REQUESTS: Metric = Metric::counter("kyverno_http_requests_total", "Calls to the webhooks.");
pub static HTTP_DURATION: Metric = Metric::histogram(
    "kyverno_http_requests_duration_seconds",
    "Time taken to read and answer a call to a webhook.",
);
pub static UNAUTHENTICATED_REQUESTS: Metric = Metric::counter(
    "kyverno_unauthenticated_requests_total",
    "Calls to the webhooks that were refused for lack of the token or a client certificate.",
);
pub static BREAKER_TOTAL: Metric = Metric::counter("kyverno_breaker_total", "Work offered to a bounded queue.");
pub static BREAKER_DROPS: Metric =
    Metric::counter("kyverno_breaker_drops_total", "Work dropped because a queue was full.");
pub static SHADOW_COMPARISONS: Metric = Metric::counter(
    "kyverno_shadow_comparisons_total",
    "Reviews whose verdict was compared with Kyverno's.",
);

pub static POLICY_CHANGES: Metric =
    Metric::counter("kyverno_policy_changes_total", "Policies created, updated and deleted.");
pub static POLICIES_STALE: Metric = Metric::gauge(
    "kyverno_policies_stale",
    "1 while this replica may be missing changes to policies or exceptions.",
);
pub static POLICY_RULE_INFO: Metric = Metric::gauge("kyverno_policy_rule_info_total", "The rules in the cluster.");
pub static CLASSIC_OBJECTS: Metric = Metric::gauge(
    "kyverno_legacy_policies_total",
    "Policies and exceptions of the kyverno.io group.",
);
pub static DEPRECATED_REQUESTS: Metric = Metric::counter(
    "kyverno_deprecated_api_requests_total",
    "Deprecated versions and fields in writes of policies.",
);
pub static PROJECTION_LANGUAGE: Metric = Metric::counter(
    "kyverno_globalcontextentry_projection_language_total",
    "Projections of global context entries that were loaded.",
);
pub static PROJECTION_FUNCTIONS: Metric = Metric::counter(
    "kyverno_globalcontextentry_jmespath_function_usage_total",
    "Loaded projections that call a JMESPath function.",
);

pub static POLICY_RESULTS: Metric = Metric::counter(
    "kyverno_policy_results_total",
    "Results of ClusterPolicy and Policy rules.",
);
pub static POLICY_DURATION: Metric = Metric::histogram(
    "kyverno_policy_execution_duration_seconds",
    "Time taken by ClusterPolicy and Policy rules.",
);
pub static VALIDATING_RESULTS: Metric = Metric::counter(
    "kyverno_validating_policy_results_total",
    "Results of ValidatingPolicies.",
);
pub static VALIDATING_DURATION: Metric = Metric::histogram(
    "kyverno_validating_policy_execution_duration_seconds",
    "Time taken by ValidatingPolicies.",
);
pub static MUTATING_RESULTS: Metric =
    Metric::counter("kyverno_mutating_policy_results_total", "Results of MutatingPolicies.");
pub static MUTATING_DURATION: Metric = Metric::histogram(
    "kyverno_mutating_policy_execution_duration_seconds",
    "Time taken by MutatingPolicies.",
);
pub static GENERATING_RESULTS: Metric = Metric::counter(
    "kyverno_generating_policy_results_total",
    "Results of GeneratingPolicies.",
);
pub static GENERATING_DURATION: Metric = Metric::histogram(
    "kyverno_generating_policy_execution_duration_seconds",
    "Time taken by GeneratingPolicies.",
);
pub static IMAGE_VALIDATING_RESULTS: Metric = Metric::counter(
    "kyverno_image_validating_policy_results_total",
    "Results of ImageValidatingPolicies.",
);
pub static IMAGE_VALIDATING_DURATION: Metric = Metric::histogram(
    "kyverno_image_validating_policy_execution_duration_seconds",
    "Time taken by ImageValidatingPolicies.",
);

/// A fan-out gives it several series for each namespace.
pub static CLIENT_QUERIES: Metric =
    Metric::counter("kyverno_client_queries_total", "Calls to the API server.").with_max_series(2_000);
pub static RECONCILES: Metric =
    Metric::counter("kyverno_controller_reconcile_total", "Reconciliations of a controller.");
pub static REQUEUES: Metric = Metric::counter(
    "kyverno_controller_requeue_total",
    "Reconciliations of a controller that failed and are retried.",
);
pub static DROPS: Metric = Metric::counter("kyverno_controller_drop_total", "Work that a controller gave up on.");
pub static EVENTS_DROPPED: Metric = Metric::counter("kyverno_events_dropped_total", "Events that were not written.");

pub static UPDATE_REQUESTS: Metric = Metric::gauge("kyverno_updaterequest_total", "UpdateRequests in the cluster.");
pub static UNRECORDED: Metric = Metric::counter(
    "kyverno_updaterequest_unrecorded_total",
    "Requests admitted before their work was recorded.",
);
pub static QUEUE_DEPTH: Metric = Metric::gauge("kyverno_background_queue_depth", "A policy's triggers that have work.");
pub static QUEUE_AGE: Metric = Metric::gauge(
    "kyverno_background_queue_age_seconds",
    "How long a policy's oldest work has waited.",
);
pub static OBJECTS: Metric = Metric::gauge(
    "kyverno_background_objects",
    "The objects that a policy wants, by state.",
);
pub static OLDEST_PENDING: Metric = Metric::gauge(
    "kyverno_background_oldest_pending_seconds",
    "The longest time that one of a policy's objects has been out of sync.",
);
pub static PAUSED: Metric = Metric::gauge(
    "kyverno_background_paused",
    "Whether a policy's background work is paused.",
);
pub static ACTIONS: Metric = Metric::counter(
    "kyverno_background_actions_total",
    "Objects that were written, deleted or released.",
);
pub static CLEANUP_DELETED: Metric = Metric::counter(
    "kyverno_cleanup_controller_deletedobjects_total",
    "Objects deleted by cleanup policies.",
);
pub static CLEANUP_ERRORS: Metric = Metric::counter(
    "kyverno_cleanup_controller_errors_total",
    "Failures of cleanup policies.",
);
pub static DELETING_DELETED: Metric = Metric::counter(
    "kyverno_deleting_controller_deletedobjects_total",
    "Objects deleted by DeletingPolicies.",
);
pub static DELETING_ERRORS: Metric = Metric::counter(
    "kyverno_deleting_controller_errors_total",
    "Failures of DeletingPolicies.",
);
pub static TTL_DELETED: Metric = Metric::counter(
    "kyverno_ttl_controller_deletedobjects_total",
    "Objects deleted because their TTL ran out.",
);
pub static TTL_ERRORS: Metric = Metric::counter(
    "kyverno_ttl_controller_errors_total",
    "Failures to delete an object whose TTL ran out.",
);
pub static TTL_INFO: Metric = Metric::gauge("kyverno_ttl_controller_info", "The resources watched for TTL labels.");
