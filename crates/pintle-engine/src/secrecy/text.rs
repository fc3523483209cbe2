//! Splits a text into tokens, and masks those that are not made of public words.
//!
//! A token is masked whole, so that the punctuation in a password such as `p@ss-w0rd!` goes with its letters.

use pintle_value::Str;

use super::MASK;
use super::sources::Origin;

/// Up to this long, a token can be public by chance: an index, an operator, or a piece of a value that was cut up.
const SHORT: usize = 2;

/// The API server's words before the name of whatever refused a write, and the character after that name.
const DENIERS: [(&str, char); 4] = [
    (" is forbidden: exceeded quota: ", ','),
    (" is forbidden: failed quota: ", ':'),
    (" is forbidden: ValidatingAdmissionPolicy '", '\''),
    ("admission webhook \"", '"'),
];

/// Splits a refusal around the words that name what refused it. They count only before the first cause, since a cause
/// can quote any value.
pub(super) fn split_at_denier(text: &str) -> Option<[&str; 3]> {
    DENIERS.iter().find_map(|(lead, end)| {
        let (before, rest) = text.split_at(text.find(lead)?);
        let name_length = rest.get(lead.len()..)?.find(*end)?;
        let (denier, after) = rest.split_at(lead.len() + name_length);
        (!before.contains(": ")).then_some([before, denier, after])
    })
}

/// The runs of letters and digits, in lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = Str> {
    let runs = text
        .split(|letter: char| !letter.is_alphanumeric())
        .filter(|run| !run.is_empty());
    runs.map(|run| run.chars().flat_map(char::to_lowercase).collect())
}

fn is_separator(letter: char) -> bool {
    letter.is_whitespace() || "\"'`,;:=()[]{}".contains(letter)
}

pub(super) fn mask(text: &str, origin: impl Fn(&str) -> Origin) -> String {
    let mut masked = String::with_capacity(text.len());
    // Where the last mask ends, as long as only separators and short tokens have followed it.
    let mut open_mask = None;
    let mut rest = text;
    while let Some(start) = rest.find(|letter| !is_separator(letter)) {
        let (separators, tail) = rest.split_at(start);
        let (token, after) = tail.split_at(tail.find(is_separator).unwrap_or(tail.len()));
        let is_index = separators == "[" && !masked.is_empty() && after.starts_with(']') && is_small_number(token);
        masked.push_str(separators);
        rest = after;
        if is_index || is_public(token, &origin) {
            masked.push_str(token);
            if token.len() > SHORT {
                open_mask = None;
            }
            continue;
        }
        match open_mask {
            Some(end) => masked.truncate(end),
            None => masked.push_str(MASK),
        }
        open_mask = Some(masked.len());
        // The padding of base64.
        rest = rest.trim_start_matches('=');
    }
    masked + rest
}

fn is_public(token: &str, origin: &impl Fn(&str) -> Origin) -> bool {
    let mut has_public_word = false;
    let mut has_index = false;
    for word in words(token) {
        match origin(&word) {
            origin if origin.is_public() => has_public_word = true,
            Origin::Unknown if is_small_number(&word) && token.contains('/') => has_index = true,
            _ => return false,
        }
    }
    has_public_word || (!has_index && token.len() <= SHORT)
}

fn is_small_number(word: &str) -> bool {
    word.len() <= SHORT && word.bytes().all(|digit| digit.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_keeps_the_name_of_what_refused_it() {
        let secrecy = crate::Secrecy::of_object(&pintle_value::json!({ "kind": "Secret" }));
        for (text, expected) in [
            (
                "secrets \"hunter2\" is forbidden: exceeded quota: tight-1, requested: hunter2",
                "secrets \"#\" is forbidden: exceeded quota: tight-1, requested: #",
            ),
            (
                "admission webhook \"gate.example.com\" denied the request: hunter2",
                "admission webhook \"gate.example.com\" denied the request: #",
            ),
            (
                "is invalid: admission webhook \"hunter2\"",
                "is invalid: admission webhook \"#\"",
            ),
        ] {
            assert_eq!(secrecy.mask_refusal(text), expected.replace('#', MASK));
        }
    }

    #[test]
    fn only_tokens_of_public_words_are_kept() {
        let public = ["the", "value", "is", "a", "spec", "env", "redacted"];
        let origin = |word: &str| {
            if public.contains(&word) {
                Origin::Input
            } else {
                Origin::Unknown
            }
        };
        for (text, expected) in [
            ("The value is hunter2, a value", "The value is #, a value"),
            ("value=\"p@ss-w0rd!\" is", "value=\"#\" is"),
            ("is the-hunter2", "is #"),
            ("is aHVudGVyMg== a", "is # a"),
            ("is !@#$% a", "is # a"),
            ("is [\"x\",\"a\",\"y\"] the", "is [\"#\"] the"),
            ("spec.env[0]: /spec/env/12/ is 12", "spec.env[0]: /spec/env/12/ is #"),
            ("the value > **REDACTED**", "the value > #"),
            ("", ""),
        ] {
            assert_eq!(mask(text, origin), expected.replace('#', MASK), "{text}");
        }
    }
}
