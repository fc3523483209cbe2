//! Policy reports.

use pintle_value::Str;

use crate::meta::{LabelSelector, StrMap};

objects! {
    /// The results of policies for an object.
    pub struct Report {
        /// The object that the results are about.
        scope: Option<ObjectReference>,
        scope_selector: Option<LabelSelector>,
        summary: Option<Summary>,
        results: Vec<Entry>,
    }

    /// How many results there are of each sort.
    pub struct Summary {
        #[serde(default)]
        required pass: i64,
        #[serde(default)]
        required fail: i64,
        #[serde(default)]
        required warn: i64,
        #[serde(default)]
        required error: i64,
        #[serde(default)]
        required skip: i64,
    }

    /// The result of one rule.
    pub struct Entry {
        /// The engine or kind of policy that it comes from.
        source: Str,
        required policy: Str,
        rule: Str,
        result: Option<Verdict>,
        message: Str,
        category: Str,
        severity: Option<Severity>,
        scored: bool,
        /// When the result was first seen.
        timestamp: Option<Timestamp>,
        properties: StrMap,
        resources: Vec<ObjectReference>,
        resource_selector: Option<LabelSelector>,
    }

    pub struct Timestamp {
        required seconds: i64,
        required nanos: i32,
    }

    pub struct ObjectReference {
        api_version: Str,
        kind: Str,
        namespace: Str,
        name: Str,
        uid: Str,
        resource_version: Str,
        field_path: Str,
    }

    /// Results on their way into a report. Only Kyverno writes these; Pintle deletes those that it finds.
    pub struct EphemeralSpec {
        required owner: Owner,
        summary: Option<Summary>,
        results: Vec<Entry>,
    }

    pub struct Owner {
        required api_version: Str,
        required kind: Str,
        required name: Str,
        required uid: Str,
        controller: Option<bool>,
        block_owner_deletion: Option<bool>,
    }
}

words! {
    #[serde(rename_all = "lowercase")]
    pub enum Verdict { Pass, Fail, Warn, Error, Skip }

    #[serde(rename_all = "lowercase")]
    pub enum Severity { Critical, High, Medium, Low, Info }
}
