//! Small shapes that Kubernetes defines and every family of kinds embeds.

use std::collections::BTreeMap;

use pintle_value::Str;

/// Labels, annotations and other maps of text.
pub type StrMap = BTreeMap<Str, Str>;

objects! {
    /// Selects the objects whose labels meet every requirement.
    pub struct LabelSelector {
        /// Labels that must have exactly these values.
        match_labels: StrMap,
        /// Requirements on sets of values.
        match_expressions: Vec<LabelRequirement>,
    }

    pub struct LabelRequirement {
        required key: Str,
        /// In, NotIn, Exists or DoesNotExist.
        required operator: Str,
        values: Vec<Str>,
    }

    /// One aspect of an object's state.
    pub struct Condition {
        required r#type: Str,
        #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
        required status: Str,
        /// The cause in one word, for programs.
        required reason: Str,
        /// The cause, for people.
        required message: Str,
        /// When the status last changed.
        #[schemars(extend("format" = "date-time"))]
        required last_transition_time: Str,
        /// The generation of the object that this was worked out from.
        observed_generation: Option<i64>,
    }

    /// Names one object.
    pub struct ResourceRef {
        api_version: Str,
        kind: Str,
        namespace: Str,
        name: Str,
        uid: Str,
    }

    /// Who made a request.
    pub struct UserInfo {
        username: Str,
        uid: Str,
        groups: Vec<Str>,
        extra: BTreeMap<Str, Vec<Str>>,
    }
}

words! {
    /// Whether an error in evaluation refuses the request.
    pub enum FailurePolicy { Ignore, Fail }

    /// How the dependents of a deleted object are treated.
    pub enum DeletionPropagation { Foreground, Background, Orphan }
}
