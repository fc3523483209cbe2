//! What an answer comes to, whatever its wording and the order of its patch.

use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_engine::Secrecy;
use pintle_value::patch::{self, Mode, Operation};
use pintle_value::{Value, json};

pub(super) enum Verdict {
    /// With the message.
    Denied(String),
    /// With the object as patched.
    Allowed(Value),
}

impl Verdict {
    /// Reads an AdmissionReview that answers a request about `object`.
    pub(super) fn read(review: &[u8], object: &Value) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let response = &json::parse(review)?["response"];
        if !response["allowed"].as_bool().ok_or("it has no response.allowed")? {
            return Ok(Self::Denied(response["status"]["message"].text().to_owned()));
        }
        let patch = BASE64_STANDARD.decode(response["patch"].text())?;
        let operations: Option<Vec<Operation>> = if patch.is_empty() {
            None
        } else {
            serde_json::from_slice(&patch)?
        };
        Ok(Self::Allowed(patch::apply(
            object,
            &operations.unwrap_or_default(),
            Mode::Strict,
        )?))
    }

    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Denied(_), Self::Denied(_)) => true,
            (Self::Allowed(ours), Self::Allowed(theirs)) => ours == theirs,
            _ => false,
        }
    }

    /// For the log, and so without values.
    pub(super) fn describe(&self, other: &Self, secrecy: &Secrecy) -> String {
        match (self, other) {
            (Self::Denied(message), _) => {
                format!(
                    "denies: {}",
                    secrecy.mask(message).split_whitespace().collect::<Vec<_>>().join(" ")
                )
            }
            (Self::Allowed(_), Self::Denied(_)) => "allows".to_owned(),
            (Self::Allowed(ours), Self::Allowed(theirs)) => {
                let changes = json::to_value(&patch::diff(theirs, ours)).unwrap_or_default();
                let changes = changes
                    .items()
                    .iter()
                    .map(|it| format!("{} {}", it["op"].text(), secrecy.mask(it["path"].text())));
                format!(
                    "allows, and unlike the other would: {}",
                    changes.collect::<Vec<_>>().join(", ")
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(operations: &str) -> Verdict {
        let review = json!({"response": {"allowed": true, "patch": BASE64_STANDARD.encode(operations)}});
        Verdict::read(review.to_string().as_bytes(), &json!({"data": {}})).unwrap()
    }

    #[test]
    fn patches_agree_if_their_results_do() {
        let whole = patched(r#"[{"op": "replace", "path": "/data", "value": {"a": "hidden"}}]"#);
        assert!(whole.agrees_with(&patched(r#"[{"op": "add", "path": "/data/a", "value": "hidden"}]"#)));
        assert!(!whole.agrees_with(&patched("")));
        assert_eq!(
            whole.describe(&patched("null"), &Secrecy::default()),
            "allows, and unlike the other would: add /data/a"
        );
    }

    #[test]
    fn the_denial_of_a_secret_is_not_quoted() {
        let denied = Verdict::Denied("the value\n is hunter2".into());
        let describe = |kind| denied.describe(&patched(""), &Secrecy::of_object(&json!({ "kind": kind })));
        assert_eq!(describe("Secret"), "denies: the value is **REDACTED**");
        assert_eq!(describe("Pod"), "denies: the value is hunter2");
    }
}
