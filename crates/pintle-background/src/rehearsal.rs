//! What a caller needs who runs the roles on a [`Store`] of its own, to see what they would write.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_policy::{Phase, PolicySet};
use pintle_value::Value;

use crate::api::Api;
use crate::cleanup::schedule;
use crate::copies::{Ledger, labels};
use crate::plan::Plan;
use crate::{Id, Options, Store, keys, record};

/// Runs each cleanup and deleting policy once, whatever its schedule.
pub async fn clean_up_now(store: Arc<dyn Store>, policies: &PolicySet, options: &Options) {
    let api = Api(store);
    for plan in Plan::all(policies, &[Phase::Delete]).into_values().filter(|plan| !plan.is_broken()) {
        schedule::run_now(&api, plan, options.spare_managed).await;
    }
}

/// Whether the roles keep this object for themselves: a request, a ledger or the key.
pub fn is_bookkeeping(id: &Id, home: &str) -> bool {
    id.namespace == home
        && match id.kind.as_str() {
            "Secret" => id.name == keys::SECRET,
            "ConfigMap" => id.name.starts_with(Ledger::PREFIX),
            _ => record::query(home).covers(id),
        }
}

/// Whether a label or an annotation of a generated object tells where it came from.
pub fn tells_origin(key: &str) -> bool {
    labels::is_reserved(key)
}

/// The name of the policy that generated an object, as far as a label can hold it.
pub fn generator(object: &Value) -> Option<&str> {
    object.labels()[labels::POLICY_NAME].as_str()
}

/// The Secret of a key that is no secret, with which random values are the same in every run.
pub fn blank_key(home: &str) -> Value {
    let mut secret = Id::new("v1", "Secret", home, keys::SECRET).object();
    secret.set(&["data", "key"], BASE64_STANDARD.encode([0; 32]));
    secret
}
