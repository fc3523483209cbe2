//! `mutate` rules.

use pintle_value::Str;

use super::{Conditions, ContextEntry};
use crate::meta::LabelSelector;

objects! {
    /// Changes the object under admission or, with targets, objects that exist.
    pub struct Mutation {
        /// An overlay to merge in, which may hold anchors.
        patch_strategic_merge: Option<Value>,
        /// JSON Patch operations, as YAML or JSON text.
        patches_json6902: Str,
        foreach: Vec<ForEachMutation>,
        targets: Vec<Target>,
        /// Whether creating or editing the policy runs the rule on the triggers that exist.
        mutate_existing_on_policy_update: Option<bool>,
    }

    /// Patches once for each element of a list.
    pub struct ForEachMutation {
        /// A JMESPath expression for the list.
        list: Str,
        order: Option<Order>,
        context: Vec<ContextEntry>,
        preconditions: Option<Value> as Conditions,
        patch_strategic_merge: Option<Value>,
        patches_json6902: Str,
        /// A loop within this one.
        #[schemars(with = "crate::declare::Any")]
        foreach: Vec<ForEachMutation>,
    }

    /// Existing objects to change.
    pub struct Target {
        api_version: Str,
        kind: Str,
        namespace: Str,
        name: Str,
        uid: Str,
        selector: Option<LabelSelector>,
        /// Variables that may read `target`.
        context: Vec<ContextEntry>,
        /// Conditions that may read `target`.
        preconditions: Option<Value>,
    }
}

words! {
    pub enum Order { Ascending, Descending }
}
