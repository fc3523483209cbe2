//! The specs of the classic kinds.

use std::collections::BTreeMap;

use pintle_value::Str;

use super::{
    Conditions, ContextEntry, FailureAction, FailureActionOverride, Generation, ImageExtractor, ImageVerification,
    Match, Mutation, PodSecurityExclusion, Validation,
};
use crate::admission_policy::NamedExpression;
use crate::meta::{DeletionPropagation, FailurePolicy, StrMap};

objects! {
    /// Rules that validate, mutate or generate objects, or verify their images.
    pub struct Spec {
        rules: Vec<Rule>,
        /// Whether the rules run on admission requests.
        admission: bool = true,
        /// Whether the rules run on existing objects in background scans.
        background: bool = true,
        /// One stops at the first rule that applies.
        apply_rules: Option<ApplyRules>,
        /// Whether audited failures and mutations are also returned as warnings.
        emit_warning: bool = false,
        /// Whether generated objects are written with server-side apply.
        use_server_side_apply: bool,
        webhook_configuration: WebhookConfiguration,
        /// The older place of webhookConfiguration.failurePolicy.
        failure_policy: Option<FailurePolicy>,
        /// The older place of webhookConfiguration.timeoutSeconds.
        webhook_timeout_seconds: Option<i32>,
        /// The older place of a rule's validate.failureAction.
        validation_failure_action: FailureAction = FailureAction::Audit,
        /// The older place of a rule's validate.failureActionOverrides.
        validation_failure_action_overrides: Vec<FailureActionOverride>,
        /// The older place of a rule's generate.generateExisting.
        generate_existing: bool,
        /// The oldest spelling of generateExisting.
        generate_existing_on_policy_update: Option<bool>,
        /// The older place of a rule's mutate.mutateExistingOnPolicyUpdate.
        mutate_existing_on_policy_update: bool,
        /// Has no effect.
        schema_validation: Option<bool>,
    }

    /// How the API server calls this policy.
    pub struct WebhookConfiguration {
        failure_policy: Option<FailurePolicy>,
        /// From 1 to 30.
        timeout_seconds: Option<i32>,
        /// Conditions that the API server checks before it calls.
        match_conditions: Vec<NamedExpression>,
    }

    pub struct Rule {
        /// Unique within the policy.
        #[schemars(length(max = 63))]
        required name: Str,
        /// The requests that the rule applies to.
        required r#match: Match,
        /// Requests that are left out although they match.
        exclude: Option<Match>,
        /// Variables for the rule to read.
        context: Vec<ContextEntry>,
        /// Conditions without which the rule is skipped: a list, or lists under any and all.
        preconditions: Option<Value>,
        /// Conditions in CEL, for validate.cel.
        cel_preconditions: Vec<NamedExpression>,
        validate: Option<Validation>,
        mutate: Option<Mutation>,
        generate: Option<Generation>,
        verify_images: Vec<ImageVerification>,
        /// Where images are found, by kind.
        image_extractors: BTreeMap<Str, Vec<ImageExtractor>>,
        /// Added to the rule's results in reports.
        report_properties: StrMap,
        /// Whether the background controller's own writes are left alone.
        skip_background_requests: bool = true,
    }

    /// Exempts some requests from some rules.
    pub struct ExceptionSpec {
        required exceptions: Vec<ExceptedRules>,
        /// The requests that are exempt.
        required r#match: Match,
        /// Further conditions on those requests.
        conditions: Option<Value> as Conditions,
        /// Whether background scans honour the exception. They do unless this is false.
        background: Option<bool>,
        /// Limits the exception to these Pod Security controls.
        pod_security: Vec<PodSecurityExclusion>,
    }

    pub struct ExceptedRules {
        /// The name of a ClusterPolicy, or namespace/name of a Policy.
        required policy_name: Str,
        /// May hold wildcards.
        required rule_names: Vec<Str>,
    }

    /// Deletes objects on a schedule.
    pub struct CleanupSpec {
        /// In cron's format.
        required schedule: Str,
        /// The objects to delete.
        required r#match: Match,
        /// Objects that are spared although they match.
        exclude: Option<Match>,
        /// Variables for the conditions to read.
        context: Vec<ContextEntry>,
        /// Conditions on `target` that must hold for it to be deleted.
        conditions: Option<Value> as Conditions,
        deletion_propagation_policy: Option<DeletionPropagation>,
    }
}

words! {
    pub enum ApplyRules { All, One }
}
