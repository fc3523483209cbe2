//! Keeps Secrets' data out of messages, which go on to events, reports and logs.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pintle_value::{Str, Value, json};

/// Shorter values occur in any text by chance, and masking them there would spell them out.
const SHORTEST: usize = 4;

/// Takes the values of a Secret, or of a list of them, both as stored and decoded.
pub fn gather(object: &Value, secrets: &mut Vec<Str>) {
    let all = match object.kind() {
        "Secret" => std::slice::from_ref(object),
        "SecretList" => object["items"].items(),
        _ if object[0].kind() == "Secret" => object.items(),
        _ => &[],
    };
    for secret in all {
        for (_, stored) in secret["data"].entries().chain(secret["stringData"].entries()) {
            let decoded = BASE64_STANDARD.decode(stored.text()).unwrap_or_default();
            let decoded = String::from_utf8_lossy(&decoded);
            // A message may quote a value as JSON, or show a part of one that has several lines.
            let quoted = Value::from(&*decoded).to_string();
            let forms = [stored.text(), decoded.trim(), quoted.trim_matches('"')].into_iter().chain(decoded.lines());
            let is_secret = |form: &&str| form.len() >= SHORTEST && ![secret.name(), secret.namespace()].contains(form);
            secrets.extend(forms.filter(is_secret).map(Str::new));
            // A value such as Docker's configuration is JSON, from which a rule may pick the password.
            let document = json::parse(&*decoded).unwrap_or_default();
            strings(&document, &mut |text| secrets.extend(is_secret(&text).then(|| Str::new(text))));
        }
    }
}

fn strings(value: &Value, found: &mut impl FnMut(&str)) {
    value.as_str().into_iter().for_each(&mut *found);
    value.items().iter().chain(value.entries().map(|(_, member)| member)).for_each(|part| strings(part, found));
}
