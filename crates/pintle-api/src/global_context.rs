//! GlobalContextEntry: data that is kept at hand for every policy.

use pintle_value::Str;

use crate::classic::{Method, RequestData, ServiceCall};
use crate::meta::Condition;

objects! {
    /// Data that is kept at hand for every policy.
    #[schemars(extend("oneOf" = [{ "required": ["kubernetesResource"] }, { "required": ["apiCall"] }]))]
    pub struct Spec {
        kubernetes_resource: Option<KubernetesResource>,
        api_call: Option<ApiCall>,
        /// Views of the data, which policies read as ENTRY.NAME.
        projections: Vec<Projection>,
    }

    /// Objects that are watched.
    pub struct KubernetesResource {
        group: Str,
        required version: Str,
        /// The plural name, such as deployments.
        required resource: Str,
        /// All namespaces, if absent.
        namespace: Str,
    }

    /// A call that is repeated.
    pub struct ApiCall {
        /// A path on the API server.
        url_path: Str,
        service: Option<ServiceCall>,
        method: Method = Method::Get,
        /// The members of the JSON body of a POST.
        data: Vec<RequestData>,
        #[schemars(extend("format" = "duration"))]
        refresh_interval: Str = Str::new_static("10m"),
        /// How often a failed call is tried.
        #[schemars(range(min = 1))]
        retry_limit: i64 = 3,
    }

    /// Has exactly one of expression and jmesPath.
    pub struct Projection {
        required name: Str,
        /// A CEL expression, in which object is the entry's data.
        #[schemars(length(min = 1))]
        expression: Str,
        jmes_path: Str,
    }

    /// The state of the entry.
    pub struct Status {
        conditions: Vec<Condition>,
        /// The older form of the Ready condition.
        ready: Option<bool>,
        #[schemars(extend("format" = "date-time"))]
        last_refresh_time: Str,
    }
}
