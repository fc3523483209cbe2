//! The files of `cli.kyverno.io/v1alpha1`: Test, Values, UserInfo, Context and ClusterResource.
//!
//! Each accepts `apiVersion`, `kind` and `metadata` without checking them, as files from before Kyverno 1.11 have none.

use pintle_value::{Str, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::declare::Any;
use crate::report::Verdict;

/// Declares structs whose fields are spelled in camel case and may all be absent. A field that starts with an
/// underscore is accepted and has no effect.
macro_rules! files {
    ($($(#[$meta:meta])* struct $name:ident { $($(#[$attr:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$attr])* pub $field: $type,)* }
    )*};
}

files! {
    /// Paths are relative to the test's own file.
    struct Test {
        _api_version: Str,
        _kind: Str,
        #[schemars(with = "Any")]
        metadata: Value,
        /// The old place of `metadata.name`.
        name: Str,
        policies: Vec<Str>,
        exceptions: Vec<Str>,
        resources: Vec<Str>,
        target_resources: Vec<Str>,
        param_resources: Vec<Str>,
        cluster_resources: Vec<Str>,
        json_payload: Option<Str>,
        json_payloads: Vec<Str>,
        http_payloads: Vec<Str>,
        envoy_payloads: Vec<Str>,
        variables: Option<Str>,
        values: Option<Values>,
        userinfo: Option<Str>,
        context: Option<Str>,
        api_call_responses: Vec<MockCall>,
        global_context_entries: Vec<MockEntry>,
        results: Vec<Expectation>,
        checks: Vec<Check>,
    }

    struct Expectation {
        /// `name` or `namespace/name`.
        policy: Str,
        rule: Str,
        kind: Str,
        /// Each `name` or `namespace/name`, or the path of a payload.
        resources: Vec<Str>,
        resource_specs: Vec<ResourceSpec>,
        operation: Str,
        result: Option<Verdict>,
        patched_resources: Option<Str>,
        generated_resource: Option<Str>,
        generated_resources: Vec<Str>,
        clone_source_resource: Option<Str>,
        /// The old spelling of `result`.
        status: Option<Verdict>,
        /// The old spelling of `resources`, with `namespace`.
        resource: Option<Str>,
        namespace: Option<Str>,
        /// The old spelling of `patchedResources`.
        patched_resource: Option<Str>,
        _is_validating_admission_policy: bool,
        _is_mutating_admission_policy: bool,
        _is_validating_policy: bool,
        _is_mutating_policy: bool,
        _is_generating_policy: bool,
        _is_deleting_policy: bool,
        _is_image_validating_policy: bool,
        _is_cleanup_policy: bool,
    }

    struct ResourceSpec {
        group: Str,
        version: Str,
        kind: Str,
        namespace: Str,
        name: Str,
        _subresource: Str,
    }

    /// Assertion trees over the outcomes that `match` selects.
    struct Check {
        r#match: CheckMatch,
        #[schemars(with = "Any")]
        assert: Value,
        #[schemars(with = "Any")]
        error: Value,
    }

    struct CheckMatch {
        #[schemars(with = "Any")]
        resource: Value,
        #[schemars(with = "Any")]
        policy: Value,
        #[schemars(with = "Any")]
        rule: Value,
    }

    struct MockCall {
        url: Str,
        url_path: Str,
        /// Empty for any.
        method: Str,
        response: MockResponse,
    }

    struct MockResponse {
        status_code: Option<u16>,
        #[schemars(with = "Any")]
        body: Value,
    }

    /// Stands in for a GlobalContextEntry.
    struct MockEntry {
        name: Str,
        #[schemars(with = "Any")]
        data: Value,
        #[schemars(with = "Vec<Any>")]
        resources: Vec<Value>,
        resource_files: Vec<Str>,
        field_path: Str,
        projections: Vec<MockProjection>,
    }

    struct MockProjection {
        name: Str,
        path: Str,
        expression: Str,
    }

    /// In every map of values, a key is a dotted path such as `request.operation`.
    struct Values {
        _api_version: Str,
        _kind: Str,
        #[schemars(with = "Any")]
        _metadata: Value,
        #[schemars(with = "Any")]
        global_values: Value,
        policies: Vec<PolicyValues>,
        namespace_selector: Vec<NamespaceLabels>,
        #[schemars(with = "Vec<Any>")]
        namespaces: Vec<Value>,
        subresources: Vec<Subresource>,
    }

    struct PolicyValues {
        name: Str,
        resources: Vec<ResourceValues>,
        rules: Vec<RuleValues>,
    }

    struct ResourceValues {
        name: Str,
        #[schemars(with = "Any")]
        values: Value,
    }

    struct RuleValues {
        name: Str,
        #[schemars(with = "Any")]
        values: Value,
        /// Each value is a list, of which only the first item is used, as in Kyverno.
        #[schemars(with = "Any")]
        foreach_values: Value,
    }

    struct NamespaceLabels {
        name: Str,
        #[schemars(with = "Any")]
        labels: Value,
    }

    /// Both are Kubernetes' `APIResource`.
    struct Subresource {
        #[schemars(with = "Any")]
        subresource: Value,
        #[schemars(with = "Any")]
        parent_resource: Value,
    }

    struct UserInfo {
        _api_version: Str,
        _kind: Str,
        #[schemars(with = "Any")]
        _metadata: Value,
        _synchronize: bool,
        _dry_run: bool,
        roles: Vec<Str>,
        cluster_roles: Vec<Str>,
        /// Kubernetes' `UserInfo`.
        #[schemars(with = "Any")]
        user_info: Value,
    }

    struct Context {
        _api_version: Str,
        _kind: Str,
        #[schemars(with = "Any")]
        _metadata: Value,
        spec: ContextSpec,
    }

    struct ContextSpec {
        #[schemars(with = "Vec<Any>")]
        resources: Vec<Value>,
        #[schemars(with = "Vec<Any>")]
        images: Vec<Value>,
    }

    struct ClusterResource {
        _api_version: Str,
        _kind: Str,
        #[schemars(with = "Any")]
        _metadata: Value,
        spec: ClusterResourceSpec,
    }

    struct ClusterResourceSpec {
        /// Paths, relative to the test.
        crds: Vec<Str>,
        #[schemars(with = "Vec<Any>")]
        resources: Vec<Value>,
    }
}
