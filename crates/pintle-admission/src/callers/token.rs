//! The secret at the start of each webhook's path.

use std::fmt;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use pintle_cluster::client::{WEBHOOK_TOKEN_DIGITS, WEBHOOK_TOKEN_PREFIX};

/// The first segment of a webhook's path, with its slash: 128 random bits. Compared in constant time, and never shown.
#[derive(Clone, Eq)]
pub(crate) struct Token(Box<str>);

impl Token {
    pub(crate) fn generate() -> Self {
        Self(
            format!(
                "{WEBHOOK_TOKEN_PREFIX}{:0WEBHOOK_TOKEN_DIGITS$x}",
                rand::random::<u128>()
            )
            .into(),
        )
    }

    pub(super) fn new(segment: &str) -> Self {
        Self(segment.into())
    }

    /// The token that a path begins with, if any, and the rest.
    pub(crate) fn split(path: &str) -> (Option<&str>, &str) {
        match path.split_at_checked(WEBHOOK_TOKEN_PREFIX.len() + WEBHOOK_TOKEN_DIGITS) {
            Some((token, rest)) if token.starts_with(WEBHOOK_TOKEN_PREFIX) && rest.starts_with('/') => {
                (Some(token), rest)
            }
            _ => (None, path),
        }
    }

    pub(super) fn matches(&self, presented: &str) -> bool {
        verify_slices_are_equal(self.0.as_bytes(), presented.as_bytes()).is_ok()
    }

    /// The path with this token in place of any that it has, or with none.
    pub(crate) fn put(token: Option<&Self>, path: &str) -> String {
        format!("{}{}", token.map_or("", |token| &token.0), Self::split(path).1)
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.matches(&other.0)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}

#[cfg(test)]
mod tests {
    use pintle_cluster::Error;
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_token_is_put_on_replaced_and_taken_off() {
        let (old, new) = (Token::generate(), Token::generate());
        let path = Token::put(Some(&new), &Token::put(Some(&old), "/vpol/a"));
        let (presented, rest) = Token::split(&path);
        assert!(new.matches(presented.unwrap()) && !old.matches(presented.unwrap()));
        assert_eq!((rest, Token::put(None, &path).as_str()), ("/vpol/a", "/vpol/a"));
    }

    #[test]
    fn the_api_servers_errors_lose_the_token() {
        let message = |path: &str| format!("failed to call webhook: Post \"https://svc:443{path}?timeout=10s\": EOF");
        let status = json!({ "message": message(&Token::put(Some(&Token::generate()), "/validate/fail")) });
        assert_eq!(
            Error::from_status(500, &status, None).to_string(),
            message("/validate/fail")
        );
    }
}
