//! Kubernetes' own admission policies, and the parts of them that the other kinds embed.

use pintle_value::Str;

use crate::meta::{FailurePolicy, LabelSelector};

objects! {
    /// The spec of a ValidatingAdmissionPolicy.
    pub struct ValidatingSpec {
        param_kind: Option<ParamKind>,
        match_constraints: Option<MatchResources>,
        match_conditions: Vec<NamedExpression>,
        variables: Vec<NamedExpression>,
        validations: Vec<Validation>,
        audit_annotations: Vec<AuditAnnotation>,
        failure_policy: Option<FailurePolicy>,
    }

    /// The spec of a MutatingAdmissionPolicy.
    pub struct MutatingSpec {
        param_kind: Option<ParamKind>,
        match_constraints: Option<MatchResources>,
        match_conditions: Vec<NamedExpression>,
        variables: Vec<NamedExpression>,
        mutations: Vec<Mutation>,
        failure_policy: Option<FailurePolicy>,
        reinvocation_policy: Str,
    }

    /// The spec of a ValidatingAdmissionPolicyBinding or a MutatingAdmissionPolicyBinding.
    pub struct BindingSpec {
        policy_name: Str,
        param_ref: Option<ParamRef>,
        match_resources: Option<MatchResources>,
        /// Only in bindings of validating policies.
        validation_actions: Vec<ValidationAction>,
    }

    /// Which requests are matched.
    pub struct MatchResources {
        /// A request must match one of these.
        resource_rules: Vec<ResourceRule>,
        /// A request must match none of these.
        exclude_resource_rules: Vec<ResourceRule>,
        /// Selects by the labels of the object's namespace.
        namespace_selector: Option<LabelSelector>,
        /// Selects by the labels of the new or the old object.
        object_selector: Option<LabelSelector>,
        /// Exact, or Equivalent to include other versions of the same resource.
        match_policy: Str,
    }

    pub struct ResourceRule {
        api_groups: Vec<Str>,
        api_versions: Vec<Str>,
        /// Plural names, each with an optional subresource: pods, pods/exec.
        resources: Vec<Str>,
        /// Limits the rule to objects of these names.
        resource_names: Vec<Str>,
        /// CREATE, UPDATE, DELETE, CONNECT or *.
        operations: Vec<Str>,
        /// Cluster, Namespaced or *.
        scope: Str,
    }

    /// A CEL expression with a name.
    pub struct NamedExpression {
        required name: Str,
        required expression: Str,
    }

    pub struct Validation {
        /// A CEL expression that must be true.
        required expression: Str,
        /// What to say when it is false.
        message: Str,
        /// A CEL expression for the message, which wins over the fixed one.
        message_expression: Str,
        /// The reason in the refusal, such as Invalid or Forbidden.
        reason: Str,
    }

    pub struct AuditAnnotation {
        required key: Str,
        /// A CEL expression for the value; null or an empty string leaves the annotation out.
        required value_expression: Str,
    }

    pub struct Mutation {
        /// ApplyConfiguration or JSONPatch.
        required patch_type: Str,
        /// Yields an Object to merge in.
        apply_configuration: Option<PatchExpression>,
        /// Yields a list of JSONPatch operations.
        json_patch: Option<PatchExpression>,
    }

    pub struct PatchExpression {
        expression: Str,
    }

    /// The kind of the objects that are bound to `params`.
    pub struct ParamKind {
        api_version: Str,
        kind: Str,
    }

    /// Which objects are bound to `params`.
    pub struct ParamRef {
        name: Str,
        namespace: Str,
        selector: Option<LabelSelector>,
        /// Allow or Deny.
        parameter_not_found_action: Str,
    }
}

words! {
    pub enum ValidationAction { Deny, Audit, Warn }
}
