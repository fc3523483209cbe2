//! What is recorded about the CEL kinds.

use std::collections::BTreeMap;

use pintle_value::Str;

use crate::meta::Condition;

objects! {
    /// The state of the policy.
    pub struct Status {
        condition_status: ConditionStatus,
        autogen: Option<AutogenStatus>,
        /// Whether the API server's own kind of policy was made from this one.
        generated: Option<bool>,
        /// When a deleting policy last ran.
        #[schemars(extend("format" = "date-time"))]
        last_execution_time: Str,
        #[schemars(extend("format" = "date-time"))]
        next_execution_time: Str,
        /// How many objects the last run deleted.
        last_deleted: Option<i64>,
        /// How far the policy has been run on existing objects.
        background: Option<Value>,
        /// How many objects its background work wants, how many are in sync, and why the others are not.
        sync: Option<Value>,
        /// Synced, for a policy that does background work.
        conditions: Vec<Condition>,
    }

    pub struct ConditionStatus {
        ready: Option<bool>,
        message: Str,
        conditions: Vec<Condition>,
    }

    /// The policies that were derived for Pod controllers.
    pub struct AutogenStatus {
        configs: BTreeMap<Str, AutogenConfig>,
    }

    pub struct AutogenConfig {
        required targets: Vec<AutogenTarget>,
        /// A spec of the policy's own kind.
        spec: Option<Value>,
    }

    pub struct AutogenTarget {
        group: Str,
        required version: Str,
        required resource: Str,
        required kind: Str,
    }
}
