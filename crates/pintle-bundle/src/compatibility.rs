//! The versions of Kyverno that a bundle is meant for, written as Helm writes a chart's `kubeVersion`.

use anyhow::{Context, Result, ensure};
use semver::{Version, VersionReq};

/// Alternatives, each of which is a list of terms that must all hold.
pub struct Constraint(Vec<Vec<Term>>);

struct Term {
    range: VersionReq,
    is_negated: bool,
}

/// Reads `1.20`, `v1.20.1` or `1.20.0-rc.1`. A pre-release counts as its release.
pub fn parse_version(text: &str) -> Result<Version> {
    let release = text
        .trim_start_matches('v')
        .split(['-', '+'])
        .next()
        .unwrap_or_default();
    let padded = if release.matches('.').count() == 1 {
        format!("{release}.0")
    } else {
        release.to_owned()
    };
    padded
        .parse()
        .ok()
        .with_context(|| format!("{text:?} is not a version such as 1.20.0"))
}

impl Constraint {
    pub fn parse(text: &str) -> Result<Self> {
        let alternatives = text.split("||").map(terms).collect::<Result<_>>();
        alternatives
            .map(Self)
            .ok()
            .with_context(|| format!("{text:?} is not a range of versions such as \">=1.20\""))
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.0
            .iter()
            .any(|terms| terms.iter().all(|term| term.range.matches(version) != term.is_negated))
    }
}

fn terms(text: &str) -> Result<Vec<Term>> {
    let mut words = text.split([',', ' ']).filter(|word| !word.is_empty()).peekable();
    let mut terms = Vec::new();
    while let Some(word) = words.next() {
        let version = word.trim_start_matches(['=', '!', '<', '>', '~', '^']);
        let operator = word.strip_suffix(version).unwrap_or_default();
        let version = if version.is_empty() {
            words.next().unwrap_or_default()
        } else {
            version
        };
        if operator.is_empty() && words.next_if_eq(&"-").is_some() {
            terms.extend([term(">=", version)?, term("<=", words.next().unwrap_or_default())?]);
        } else {
            terms.push(term(operator, version)?);
        }
    }
    ensure!(!terms.is_empty());
    Ok(terms)
}

fn term(operator: &str, version: &str) -> Result<Term> {
    let version = version.trim_start_matches('v');
    let spelled = match operator {
        _ if matches!(version, "*" | "x" | "X") => "",
        "" | "!=" => "=",
        "~>" => "~",
        "=>" => ">=",
        "=<" => "<=",
        other => other,
    };
    // `>=1.20-0` is a common way to take in pre-releases, which count as their release here.
    let release = version.split('-').next().unwrap_or_default();
    Ok(Term {
        range: format!("{spelled}{release}").parse()?,
        is_negated: operator == "!=",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_of_range() {
        let version = parse_version("v1.20.2-rc.1").unwrap();
        let allows = |text| {
            Constraint::parse(text)
                .map(|constraint| constraint.allows(&version))
                .ok()
        };
        for text in [
            ">=1.20",
            ">= v1.19, <1.21",
            "1.20",
            "1.x",
            "*",
            "~1.20.0",
            "^1.2",
            "1.19 - 1.20",
            "<1 || >1.20.1",
            ">=1.20-0",
        ] {
            assert_eq!(allows(text), Some(true), "{text}");
        }
        for text in [">1.20", "1.19", ">=1.19 !=1.20.2", "~>1.19", "1.18 - 1.19"] {
            assert_eq!(allows(text), Some(false), "{text}");
        }
        for text in ["", "latest", ">=", "1 ||", "<>1"] {
            assert_eq!(allows(text), None, "{text}");
        }
    }
}
