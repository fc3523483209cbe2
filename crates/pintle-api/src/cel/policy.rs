//! The specs of the CEL kinds.

use pintle_value::Str;

use super::{
    Attestation, Attestor, Autogen, Evaluation, GeneratingEvaluation, ImageMatch, ImageRequirements,
    MutatingEvaluation, WebhookConfiguration,
};
use crate::admission_policy::{
    AuditAnnotation, MatchResources, Mutation, NamedExpression, ResourceRule, Validation, ValidationAction,
};
use crate::classic::RegistryCredentials;
use crate::declare::keyed_by_name;
use crate::meta::{DeletionPropagation, FailurePolicy, LabelSelector, StrMap};

objects! {
    /// Checks objects with CEL.
    pub struct ValidatingSpec {
        match_constraints: Option<MatchResources>,
        /// Conditions without which the policy is skipped.
        #[schemars(transform = keyed_by_name)]
        match_conditions: Vec<NamedExpression>,
        #[schemars(transform = keyed_by_name)]
        variables: Vec<NamedExpression>,
        validations: Vec<Validation>,
        /// What a failure leads to.
        #[schemars(extend("x-kubernetes-list-type" = "set"))]
        validation_actions: Vec<ValidationAction>,
        audit_annotations: Vec<AuditAnnotation>,
        failure_policy: Option<FailurePolicy>,
        evaluation: Evaluation,
        autogen: Autogen,
        webhook_configuration: WebhookConfiguration,
    }

    /// Changes objects with CEL.
    pub struct MutatingSpec {
        match_constraints: Option<MatchResources>,
        /// Conditions without which the policy is skipped.
        #[schemars(transform = keyed_by_name)]
        match_conditions: Vec<NamedExpression>,
        target_match_constraints: Option<TargetMatch>,
        /// Conditions without which a target is left alone.
        #[schemars(transform = keyed_by_name)]
        target_match_conditions: Vec<NamedExpression>,
        #[schemars(transform = keyed_by_name)]
        variables: Vec<NamedExpression>,
        mutations: Vec<Mutation>,
        /// Never, or IfNeeded to run again after later changes.
        reinvocation_policy: Str,
        audit_annotations: Vec<AuditAnnotation>,
        failure_policy: Option<FailurePolicy>,
        evaluation: MutatingEvaluation,
        autogen: Autogen,
        webhook_configuration: WebhookConfiguration,
    }

    /// The existing objects to change, in place of the trigger.
    pub struct TargetMatch {
        /// A CEL expression that yields them.
        expression: Str,
        resource_rules: Vec<ResourceRule>,
        exclude_resource_rules: Vec<ResourceRule>,
        namespace_selector: Option<LabelSelector>,
        object_selector: Option<LabelSelector>,
        match_policy: Str,
    }

    /// Creates objects with CEL.
    pub struct GeneratingSpec {
        match_constraints: Option<MatchResources>,
        /// Conditions without which the policy is skipped.
        #[schemars(transform = keyed_by_name)]
        match_conditions: Vec<NamedExpression>,
        #[schemars(transform = keyed_by_name)]
        variables: Vec<NamedExpression>,
        #[schemars(length(min = 1))]
        required generate: Vec<Generation>,
        /// Whether the objects are written with server-side apply.
        use_server_side_apply: bool,
        audit_annotations: Vec<AuditAnnotation>,
        evaluation: GeneratingEvaluation,
        webhook_configuration: WebhookConfiguration,
    }

    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.expression) != has(self.template)",
        "message": "exactly one of expression or template must be set"
    }]))]
    pub struct Generation {
        /// A CEL expression that calls generator.Apply.
        expression: Str,
        template: Option<Template>,
    }

    /// Objects as YAML text.
    pub struct Template {
        #[schemars(length(min = 1))]
        required value: Str,
        /// With cel, the expressions in the text are evaluated.
        interpolate: Interpolation = Interpolation::None,
    }

    /// Deletes objects on a schedule.
    pub struct DeletingSpec {
        /// In cron's format.
        required schedule: Str,
        match_constraints: Option<MatchResources>,
        /// Conditions that must hold for an object to be deleted.
        #[schemars(transform = keyed_by_name)]
        conditions: Vec<NamedExpression>,
        #[schemars(transform = keyed_by_name)]
        variables: Vec<NamedExpression>,
        deletion_propagation_policy: Option<DeletionPropagation>,
    }

    /// Checks the signatures and attestations of images with CEL.
    pub struct ImageValidatingSpec {
        match_constraints: Option<MatchResources>,
        /// Conditions without which the policy is skipped.
        match_conditions: Vec<NamedExpression>,
        /// The images to check.
        match_image_references: Vec<ImageMatch>,
        /// Expressions that find further images in the object.
        images: Vec<NamedExpression>,
        credentials: Option<RegistryCredentials>,
        required attestors: Vec<Attestor>,
        attestations: Vec<Attestation>,
        variables: Vec<NamedExpression>,
        required validations: Vec<Validation>,
        /// What a failure leads to.
        #[schemars(extend("x-kubernetes-list-type" = "set"))]
        validation_actions: Vec<ValidationAction>,
        #[schemars(extend("default" = {}))]
        validation_configurations: ImageRequirements,
        audit_annotations: Vec<AuditAnnotation>,
        failure_policy: Option<FailurePolicy>,
        evaluation: Evaluation,
        autogen: Autogen,
        webhook_configuration: WebhookConfiguration,
    }

    /// Exempts some requests from some policies.
    pub struct ExceptionSpec {
        required policy_refs: Vec<PolicyRef>,
        /// The requests that are exempt.
        match_conditions: Vec<NamedExpression>,
        /// What such a request must also meet to be exempt from a ValidatingPolicy.
        validations: Vec<Validation>,
        /// Given to the policy as exceptions.allowedImages, in place of a full exemption.
        images: Vec<Str>,
        /// Given to the policy as exceptions.allowedValues, in place of a full exemption.
        allowed_values: Vec<Str>,
        /// When the exception stops applying.
        #[schemars(extend("format" = "date-time"))]
        expires_at: Str,
        /// Kubernetes, or JSON for documents of any shape.
        evaluation_mode: Str,
        /// The result that reports show for an exempt object.
        report_result: ExemptResult = ExemptResult::Skip,
        /// Added to those results.
        properties: StrMap,
    }

    pub struct PolicyRef {
        required kind: Str,
        required name: Str,
    }
}

words! {
    #[serde(rename_all = "lowercase")]
    pub enum Interpolation { None, Cel }

    #[serde(rename_all = "lowercase")]
    pub enum ExemptResult { Skip, Pass }
}
