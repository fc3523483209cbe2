//! Globs, with `*`, `**`, `?`, `[a-z]`, `[!a-z]`, `{a,b}`, and a backslash to escape any of those.

use pintle_value::regex::Regex;

/// What `*` and `?` do at a slash. `**` always crosses it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slashes {
    Crossed,
    Separate,
}

#[derive(Debug, thiserror::Error)]
#[error("the glob has a stray bracket or brace")]
pub struct Error;

/// The result matches whole texts.
pub fn compile(glob: &str, slashes: Slashes) -> Result<Regex, Error> {
    let any = if slashes == Slashes::Crossed { "." } else { "[^/]" };
    let literal = |character: char| format!("\\x{{{:x}}}", u32::from(character));
    let mut regex = String::from("^");
    let mut depth = 0_usize;
    let mut in_class = false;
    let mut characters = glob.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => regex.push_str(&literal(characters.next().unwrap_or('\\'))),
            '!' if regex.ends_with('[') && in_class => regex.push('^'),
            '-' if in_class => regex.push('-'),
            '[' | ']' => {
                in_class = character == '[';
                regex.push(character);
            }
            '*' if !in_class && characters.next_if_eq(&'*').is_some() => regex.push_str(".*"),
            '*' if !in_class => regex.extend([any, "*"]),
            '?' if !in_class => regex.push_str(any),
            '{' => {
                depth += 1;
                regex.push('(');
            }
            '}' => {
                depth = depth.saturating_sub(1);
                regex.push(')');
            }
            ',' if depth > 0 => regex.push('|'),
            other => regex.push_str(&literal(other)),
        }
    }
    Regex::new(&(regex + "$")).map_err(|_| Error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_whole_texts() {
        for (glob, text, crossed, separate) in [
            ("ghcr.io/*", "ghcr.io/a/b:1", true, false),
            ("ghcr.io/**", "ghcr.io/a/b:1", true, true),
            ("ghcr.io/*", "ghcrxio/a", false, false),
            ("ghcr.io/**", "evil.example/ghcr.io/a", false, false),
            ("{a,b}.example/app:v?", "b.example/app:v1", true, true),
            ("app:[!0-4]", "app:5", true, true),
            ("app:[!0-4]", "app:3", false, false),
            (r"\[a\]", "[a]", true, true),
        ] {
            let found = [Slashes::Crossed, Slashes::Separate].map(|it| compile(glob, it).unwrap().is_match(text));
            assert_eq!(found, [crossed, separate], "{glob} {text}");
        }
    }
}
