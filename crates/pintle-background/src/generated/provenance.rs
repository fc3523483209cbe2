//! The signature without which Kyverno 1.19.2 does not keep a ClusterPolicy's or Policy's copy in sync.
//!
//! Pintle decides nothing by it. It signs where Kyverno has left its key, so that a rollback finds the copies in order.
//! The signature covers the copy's UID, which a new copy gets only from the server, and so costs that copy a second write.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use pintle_policy::Policy;
use pintle_value::Value;

use crate::api::Api;
use crate::{Error, Id};

pub(crate) const SECRET: &str = "kyverno-generate-provenance";
const ANNOTATION: &str = "generate.kyverno.io/provenance";
const DOMAIN: &str = "kyverno.io/legacy-generate-provenance/v1\0";

/// Signs nothing if Kyverno has left no key.
#[derive(Clone, Default)]
pub(crate) struct Provenance(Option<hmac::Key>);

impl Provenance {
    /// Kyverno makes the key before the switch and never changes it, so one read is enough.
    pub(crate) async fn read(api: &Api, namespace: &str) -> Result<Self, Error> {
        let secret = match api.get(&Id::new("v1", "Secret", namespace, SECRET)).await {
            Err(error) if error.is(pintle_cluster::Error::is_forbidden) => {
                tracing::debug!(%error, "generated resources will not be signed for Kyverno");
                None
            }
            answer => answer?,
        };
        let key = secret.and_then(|secret| BASE64_STANDARD.decode(secret["data"]["key"].text()).ok());
        Ok(Self(key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key))))
    }

    /// Whether a stored copy has the signature that it needs, if any.
    pub(crate) fn is_signed(&self, stored: &Value, policy: &Policy) -> bool {
        self.signature(stored, stored.uid(), policy)
            .is_none_or(|it| stored.annotations()[ANNOTATION] == it.as_str())
    }

    /// Signs a copy for the stored object of this UID. Its labels must be ours, since the signature vouches for them.
    pub(crate) fn sign(&self, copy: &mut Value, uid: &str, policy: &Policy) {
        if let Some(signature) = self.signature(copy, uid, policy) {
            copy.set(&["metadata", "annotations", ANNOTATION], signature);
        }
    }

    fn signature(&self, copy: &Value, uid: &str, policy: &Policy) -> Option<String> {
        let key = self.0.as_ref()?;
        if uid.is_empty() || !policy.id.kind.signs_provenance() {
            return None;
        }
        let group = copy.gvk().group;
        let identity = [
            ("group", &*group),
            ("kind", copy.kind()),
            ("namespace", copy.namespace()),
            ("name", copy.name()),
            ("uid", uid),
        ];
        let owner = [
            ("namespace", &*policy.id.namespace),
            ("name", &policy.id.name),
            ("uid", policy.source.uid()),
        ];
        let is_covered = |key: &str| {
            key.strip_prefix("generate.kyverno.io/")
                .is_some_and(|name| name != "clone-source")
        };
        let labels = copy
            .labels()
            .entries()
            .map(|(key, text)| (key.as_str(), text.text()))
            .filter(|(key, _)| is_covered(key));
        let labels: BTreeMap<_, _> = labels.chain([("app.kubernetes.io/managed-by", "kyverno")]).collect();
        let payload = Value::object([
            (
                "resource",
                Value::object(identity.into_iter().skip(usize::from(group.is_empty()))),
            ),
            ("policy", Value::object(owner)),
            ("labels", Value::object(labels)),
        ]);
        // Go's JSON escapes these, which the name of a Role may hold.
        let payload = payload
            .to_string()
            .replace('<', r"\u003c")
            .replace('>', r"\u003e")
            .replace('&', r"\u0026");
        Some(format!(
            "v1:{}",
            BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(key, format!("{DOMAIN}{payload}").as_bytes()))
        ))
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn the_signature_covers_the_identities_and_the_labels_of_generation() {
        let provenance = Provenance(Some(hmac::Key::new(hmac::HMAC_SHA256, &[7; 32])));
        let policy =
            json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "copy", "uid": "2"}});
        let policy = Policy::compile(&policy).unwrap();
        let labels = json!({
            "generate.kyverno.io/rule-name": "r", "generate.kyverno.io/policy-name": "copy",
            "generate.kyverno.io/clone-source": "", "team": "a",
        });
        let metadata = json!({"namespace": "shop", "name": "a&b", "uid": "1", "labels": labels});
        let mut copy = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata});
        assert!(!provenance.is_signed(&copy, &policy) && Provenance::default().is_signed(&copy, &policy));
        provenance.sign(&mut copy, "1", &policy);
        // Worked out with Python's `hmac` and `json`.
        assert_eq!(
            copy.annotations()[ANNOTATION],
            "v1:Bh_d-sJj8xKguDa11z-FaJXatkJb-StAQ1Zww7S9PL4"
        );
        assert!(provenance.is_signed(&copy, &policy));
    }
}
