//! `validate` rules.

use pintle_value::Str;

use super::{Conditions, ContextEntry, Manifests};
use crate::admission_policy::{self, AuditAnnotation, NamedExpression, ParamKind, ParamRef};
use crate::meta::LabelSelector;

objects! {
    /// Checks an object in one of several ways.
    pub struct Validation {
        /// What to say when the check fails.
        message: Str,
        #[schemars(extend("enum" = ["Audit", "Enforce"]))]
        failure_action: Option<FailureAction>,
        /// Other actions for some namespaces.
        failure_action_overrides: Vec<FailureActionOverride>,
        /// Whether an object that already fails may still be updated.
        allow_existing_violations: bool = true,
        /// An overlay that the object must fit.
        pattern: Option<Value>,
        /// Overlays of which the object must fit one.
        any_pattern: Option<Value>,
        deny: Option<Deny>,
        foreach: Vec<ForEachValidation>,
        /// An assertion tree that the request must satisfy.
        assert: Option<Value>,
        cel: Option<Cel>,
        pod_security: Option<PodSecurity>,
        manifests: Option<Manifests>,
    }

    pub struct FailureActionOverride {
        action: Option<FailureAction>,
        namespaces: Vec<Str>,
        namespace_selector: Option<LabelSelector>,
    }

    /// Fails when the conditions hold, or always if there are none.
    pub struct Deny {
        conditions: Option<Value>,
    }

    /// Checks each element of a list.
    pub struct ForEachValidation {
        /// A JMESPath expression for the list.
        list: Str,
        /// Whether patterns apply to the element rather than to the whole object.
        element_scope: Option<bool>,
        context: Vec<ContextEntry>,
        preconditions: Option<Value> as Conditions,
        pattern: Option<Value>,
        any_pattern: Option<Value>,
        deny: Option<Deny>,
        /// A loop within this one.
        #[schemars(with = "crate::declare::Any")]
        foreach: Vec<ForEachValidation>,
    }

    /// Checks in CEL, as in a ValidatingAdmissionPolicy.
    pub struct Cel {
        expressions: Vec<admission_policy::Validation>,
        variables: Vec<NamedExpression>,
        audit_annotations: Vec<AuditAnnotation>,
        param_kind: Option<ParamKind>,
        param_ref: Option<ParamRef>,
        /// Whether a ValidatingAdmissionPolicy is made from the rule.
        generate: bool = false,
    }

    /// Checks against the Pod Security Standards.
    pub struct PodSecurity {
        level: Option<PodSecurityLevel>,
        /// The version of the standards.
        #[schemars(extend("enum" = [
            "v1.19", "v1.20", "v1.21", "v1.22", "v1.23", "v1.24", "v1.25", "v1.26", "v1.27", "v1.28", "v1.29", "v1.30",
            "v1.31", "v1.32", "v1.33", "v1.34", "v1.35", "latest"
        ]))]
        version: Str,
        exclude: Vec<PodSecurityExclusion>,
    }

    /// A control, or part of one, that is not enforced.
    pub struct PodSecurityExclusion {
        #[schemars(extend("enum" = [
            "HostProcess", "Host Namespaces", "Privileged Containers", "Capabilities", "HostPath Volumes", "Host Ports",
            "AppArmor", "SELinux", "/proc Mount Type", "Seccomp", "Sysctls", "Volume Types", "Privilege Escalation",
            "Running as Non-root", "Running as Non-root user"
        ]))]
        required control_name: Str,
        /// The containers concerned, by image. May hold wildcards.
        images: Vec<Str>,
        /// The one field concerned.
        restricted_field: Str,
        /// The values that the field may have.
        values: Vec<Str>,
    }
}

words! {
    /// Audit reports a failure; Enforce also refuses the request.
    #[schemars(extend("enum" = ["audit", "enforce", "Audit", "Enforce"]))]
    pub enum FailureAction {
        #[serde(alias = "audit")]
        Audit,
        #[serde(alias = "enforce")]
        Enforce,
    }

    #[serde(rename_all = "lowercase")]
    pub enum PodSecurityLevel { Privileged, Baseline, Restricted }
}
