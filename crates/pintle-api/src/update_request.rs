//! UpdateRequest: the durable record of background work that an admitted request calls for.

use pintle_value::Str;

use crate::meta::{ResourceRef, UserInfo};

objects! {
    /// Background work that an admitted request calls for.
    pub struct Spec {
        request_type: Option<RequestType>,
        /// The policy's name, or namespace/name.
        required policy: Str,
        required rule: Str,
        /// The trigger.
        required resource: ResourceRef,
        /// The rules to run, each with its trigger.
        rule_context: Vec<RuleContext>,
        required context: Context,
        /// Whether generated objects are to be deleted.
        required delete_downstream: bool,
        synchronize: bool,
    }

    pub struct RuleContext {
        required rule: Str,
        required trigger: ResourceRef,
        required delete_downstream: bool,
        synchronize: bool,
        cache_restore: bool,
    }

    /// The request that was admitted.
    pub struct Context {
        user_info: Requester,
        admission_request_info: RequestInfo,
    }

    pub struct Requester {
        user_info: UserInfo,
        #[schemars(extend("nullable" = true))]
        roles: Vec<Str>,
        #[schemars(extend("nullable" = true))]
        cluster_roles: Vec<Str>,
        synchronize: bool,
    }

    pub struct RequestInfo {
        operation: Str,
        /// As in an AdmissionReview.
        admission_request: Option<Value>,
    }

    /// How far the work has come.
    pub struct Status {
        /// Pending, Failed, Completed or Skip.
        required state: Str,
        message: Str,
        retry_count: i64,
        generated_resources: Vec<ResourceRef>,
        /// Has no effect.
        handler: Str,
    }
}

words! {
    #[serde(rename_all = "kebab-case")]
    pub enum RequestType { Mutate, Generate, CelGenerate, CelMutate }
}
