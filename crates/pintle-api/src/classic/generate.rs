//! `generate` rules.

use pintle_value::Str;

use super::{Conditions, ContextEntry};
use crate::meta::LabelSelector;

objects! {
    /// Creates objects, from data or as copies.
    pub struct Generation {
        api_version: Str,
        kind: Str,
        namespace: Str,
        name: Str,
        uid: Str,
        /// The content of the object.
        data: Option<Value>,
        clone: Option<CloneFrom>,
        clone_list: Option<CloneList>,
        foreach: Vec<ForEachGeneration>,
        /// Whether the objects follow their source, trigger and rule, and are restored when edited.
        synchronize: bool,
        /// Whether the rule also runs on the triggers that exist when it is created.
        generate_existing: Option<bool>,
        /// Whether objects made from data stay when the rule is deleted.
        orphan_downstream_on_policy_delete: bool,
    }

    /// Creates objects for each element of a list.
    pub struct ForEachGeneration {
        /// A JMESPath expression for the list.
        list: Str,
        context: Vec<ContextEntry>,
        preconditions: Option<Value> as Conditions,
        api_version: Str,
        kind: Str,
        namespace: Str,
        name: Str,
        uid: Str,
        data: Option<Value>,
        clone: Option<CloneFrom>,
        clone_list: Option<CloneList>,
    }

    /// The object to copy.
    pub struct CloneFrom {
        namespace: Str,
        name: Str,
    }

    /// The objects to copy.
    pub struct CloneList {
        namespace: Str,
        /// Each as [group/]version/kind.
        kinds: Vec<Str>,
        selector: Option<LabelSelector>,
    }
}
