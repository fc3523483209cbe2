//! What a caller needs who runs the roles on an API server in memory, to see what they would write.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::Value;

use crate::events::RECEIPTS;
use crate::generated::{labels, provenance};
pub use crate::reload::holds_hash;
use crate::{Id, history, keys, record, status, sync, table};

const CONFIG_MAP_PREFIXES: [&str; 4] = [sync::LEDGER_PREFIX, table::PREFIX, status::PREFIX, history::PREFIX];

/// Whether the roles keep this object for themselves: a request, a key, or one of their ConfigMaps.
pub fn is_bookkeeping(id: &Id, install_namespace: &str) -> bool {
    id.namespace == install_namespace
        && match id.kind.as_str() {
            "Secret" => id.name == keys::SECRET || id.name == provenance::SECRET,
            "ConfigMap" => CONFIG_MAP_PREFIXES.iter().any(|prefix| id.name.starts_with(prefix)),
            _ => record::selection(install_namespace).covers(id),
        }
}

/// Whether a label or an annotation only tells why the object was written.
pub fn tells_origin(key: &str) -> bool {
    labels::is_reserved(key) || key == RECEIPTS
}

/// The name of the policy that generated an object, as far as a label can hold it.
pub fn generator(object: &Value) -> Option<&str> {
    object.labels()[labels::POLICY_NAME].as_str()
}

/// The Secret of a key that is no secret, with which random values are the same in every run.
pub fn blank_key(install_namespace: &str) -> Value {
    let mut secret = Id::new("v1", "Secret", install_namespace, keys::SECRET).object();
    secret.set(&["data", "key"], BASE64_STANDARD.encode([0; 32]));
    secret
}
