//! Masks the API server's answer to a refused write, which may quote any value of the object.

use pintle_engine::Secrecy;

/// What follows `RESOURCE "NAME` when the ResourceQuota admission plugin refuses a write. The quota's name comes next.
const QUOTA_EXCEEDED: &str = "\" is forbidden: exceeded quota: ";

/// Like [`Secrecy::mask`], but shows the name of a full quota, which the user needs and which no rule can have computed.
pub fn mask_refusal(message: &str, secrecy: &Secrecy) -> String {
    match split_at_quota(message) {
        Some((object, quota, amounts)) => {
            format!(
                "{}{QUOTA_EXCEEDED}{quota},{}",
                secrecy.mask(object),
                secrecy.mask(amounts)
            )
        }
        None => secrecy.mask(message).into_owned(),
    }
}

/// The quota's words count only at the very start of the message. Anywhere else, they may be part of a quoted value.
fn split_at_quota(message: &str) -> Option<(&str, &str, &str)> {
    let (object, rest) = message.split_once(QUOTA_EXCEEDED)?;
    let (quota, amounts) = rest.split_once(',')?;
    let (resource, name) = object.split_once(" \"")?;
    let is_word = |text: &str| !text.contains([' ', '"']);
    [resource, name, quota]
        .into_iter()
        .all(is_word)
        .then_some((object, quota, amounts))
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_quota_is_named_unless_its_words_are_only_quoted() {
        let secret = json!({"kind": "Secret", "metadata": {"name": "db"}, "data": {"key": "aHVudGVyMg=="}});
        let secrecy = Secrecy::of_object(&secret);
        let full = |quota: &str| format!("secrets \"db\" is forbidden: exceeded quota: {quota}, requested: hunter2");
        assert_eq!(
            mask_refusal(&full("team-limits"), &secrecy),
            full("team-limits").replace("hunter2", "**REDACTED**")
        );
        let quoted = format!("admission webhook \"x\" denied the request: {}", full("hunter2"));
        assert!(!mask_refusal(&quoted, &secrecy).contains("hunter2"));
    }
}
