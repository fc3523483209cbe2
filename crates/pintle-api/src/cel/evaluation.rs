//! When and how a policy runs.

use pintle_value::Str;

objects! {
    /// When the policy runs.
    pub struct Evaluation {
        /// Kubernetes, or JSON for documents of any shape.
        mode: Str,
        admission: OnByDefault,
        background: OnByDefault,
    }

    /// When the policy runs.
    pub struct MutatingEvaluation {
        /// Kubernetes, or JSON for documents of any shape.
        mode: Str,
        admission: OnByDefault,
        background: OnByDefault,
        /// Whether objects that exist are changed too.
        mutate_existing: OffByDefault,
        /// Whether the background controller's own writes are left alone.
        skip_background_requests: bool = true,
        /// Whether existing objects are written with server-side apply.
        use_server_side_apply: bool,
    }

    /// When the policy runs, and what becomes of its objects.
    pub struct GeneratingEvaluation {
        admission: OnByDefault,
        /// Whether the policy also runs on the triggers that exist when it is created.
        generate_existing: OffByDefault,
        /// Whether the objects follow their source, trigger and policy, and are restored when edited.
        synchronize: OffByDefault,
        /// Whether the objects stay when the policy is deleted.
        orphan_downstream_on_policy_delete: OffByDefault,
        /// Whether the background controller's own writes are left alone.
        skip_background_requests: bool = true,
    }

    pub struct OnByDefault {
        enabled: bool = true,
    }

    pub struct OffByDefault {
        enabled: bool = false,
    }

    /// How the API server calls this policy.
    pub struct WebhookConfiguration {
        /// From 1 to 30.
        timeout_seconds: Option<i32>,
    }

    /// What is derived from the policy.
    pub struct Autogen {
        pod_controllers: Option<PodControllers>,
        /// Only for validating policies.
        validating_admission_policy: NativePolicy,
        /// Only for mutating policies.
        mutating_admission_policy: NativePolicy,
    }

    /// The controllers that a policy on Pods is extended to.
    pub struct PodControllers {
        /// If false, there are none, whatever is listed.
        enabled: bool = true,
        /// Plural names such as deployments, or RESOURCE.VERSION.GROUP for a custom workload.
        controllers: Option<Vec<Str>>,
    }

    /// Whether the API server's own kind of policy is made from this one.
    pub struct NativePolicy {
        enabled: bool,
    }
}
