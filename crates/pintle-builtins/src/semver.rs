//! Ranges of semantic versions, such as `>=1.2.x <2.0.0 || !3.0.0`.

use semver::Version;

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a semantic version: {cause}")]
pub struct Error {
    text: String,
    cause: semver::Error,
}

/// Whether `version` lies in `range`: alternatives joined by `||`, each a list of comparisons that must all hold.
///
/// A `version` that is not a semantic version counts as `0.0.0`, which policies rely on for tags such as `latest`.
pub fn in_range(version: &str, range: &str) -> Result<bool, Error> {
    let version = Version::parse(version).unwrap_or(Version::new(0, 0, 0));
    let mut any = false;
    for alternative in range.split("||") {
        let mut rest = alternative.trim();
        let mut all = true;
        loop {
            let (operator, after) = split_operator(rest);
            let (bound, after) = after.split_once(' ').unwrap_or((after, ""));
            all &= holds(&version, operator, bound).map_err(|cause| Error {
                text: bound.into(),
                cause,
            })?;
            rest = after.trim_start();
            if rest.is_empty() {
                break;
            }
        }
        any |= all;
    }
    Ok(any)
}

fn split_operator(text: &str) -> (&'static str, &str) {
    let split = |operator| Some((operator, text.strip_prefix(operator)?.trim_start()));
    [">=", "<=", "==", "!=", ">", "<", "=", "!"]
        .into_iter()
        .find_map(split)
        .unwrap_or(("=", text))
}

fn holds(version: &Version, operator: &str, bound: &str) -> Result<bool, semver::Error> {
    let (is_below, is_above) = match wildcard(bound) {
        Some((first, next)) => (
            version.cmp_precedence(&first).is_lt(),
            version.cmp_precedence(&next).is_ge(),
        ),
        None => {
            let order = version.cmp_precedence(&Version::parse(bound)?);
            (order.is_lt(), order.is_gt())
        }
    };
    Ok(match operator {
        "<" => is_below,
        ">" => is_above,
        "<=" => !is_above,
        ">=" => !is_below,
        "!" | "!=" => is_below || is_above,
        _ => !is_below && !is_above,
    })
}

/// The first version that a pattern such as `1.2.x` covers, and the first one after it.
fn wildcard(bound: &str) -> Option<(Version, Version)> {
    let (major, rest) = bound.split_once('.')?;
    let major: u64 = major.parse().ok()?;
    if matches!(rest, "x" | "x.x") {
        return Some((Version::new(major, 0, 0), Version::new(major.checked_add(1)?, 0, 0)));
    }
    let minor: u64 = rest.strip_suffix(".x")?.parse().ok()?;
    Some((
        Version::new(major, minor, 0),
        Version::new(major, minor.checked_add(1)?, 0),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges() {
        for range in [
            "4.1.3",
            "4.1.3+b",
            ">=4.1.x",
            "<=4.1.x",
            "4.x",
            "> 4.0.0  < 5.0.0",
            "<2.0.0 || >4.1.3-rc.1",
        ] {
            assert!(in_range("4.1.3", range).unwrap(), "{range}");
        }
        for range in [
            "=4.1.4",
            "!4.x.x",
            ">4.1.x",
            "<4.1.x",
            "!=4.1.3",
            ">1.0.0 <2.0.0",
            "<2.0.0 || >=5.0.0",
        ] {
            assert!(!in_range("4.1.3", range).unwrap(), "{range}");
        }
        for range in ["", "4.1", "~4.1.3", "4.1.3 ||"] {
            assert!(in_range("4.1.3", range).is_err(), "{range}");
        }
        assert!(in_range("latest", "<0.0.1").unwrap());
    }
}
