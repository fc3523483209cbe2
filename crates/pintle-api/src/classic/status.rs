//! What is recorded about the classic kinds.

use pintle_value::Str;

use super::Rule;
use crate::meta::Condition;

objects! {
    /// The state of the policy.
    pub struct Status {
        conditions: Vec<Condition>,
        /// The older form of the Ready condition.
        ready: Option<bool>,
        autogen: Option<AutogenStatus>,
        rulecount: Option<RuleCount>,
        validatingadmissionpolicy: Option<GeneratedPolicyStatus>,
        /// How far the policy has been run on existing objects.
        background: Option<Value>,
        /// How many objects its background work wants, how many are in sync, and why the others are not.
        sync: Option<Value>,
    }

    /// The rules that were derived for Pod controllers.
    pub struct AutogenStatus {
        rules: Vec<Rule>,
    }

    /// How many rules of each sort the policy has.
    pub struct RuleCount {
        required validate: i64,
        required mutate: i64,
        required generate: i64,
        required verifyimages: i64,
    }

    /// Whether a ValidatingAdmissionPolicy was made from the policy, and if not, why.
    pub struct GeneratedPolicyStatus {
        required generated: bool,
        required message: Str,
    }

    /// The state of the cleanup policy.
    pub struct CleanupStatus {
        conditions: Vec<Condition>,
        #[schemars(extend("format" = "date-time"))]
        last_execution_time: Str,
        #[schemars(extend("format" = "date-time"))]
        next_execution_time: Str,
        /// How many objects the last run deleted.
        last_deleted: Option<i64>,
        /// How many objects its background work wants, how many are in sync, and why the others are not.
        sync: Option<Value>,
    }
}
