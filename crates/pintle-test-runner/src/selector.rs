//! `--test-case-selector`

use std::str::FromStr;

use pintle_api::cli::Expectation;
use pintle_value::Wildcard;

use crate::commands::flags::pair;

#[derive(Clone, Debug)]
pub(super) struct Selector {
    policy: Wildcard,
    rule: Wildcard,
    resource: Wildcard,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut selector = Self {
            policy: Wildcard::any(),
            rule: Wildcard::any(),
            resource: Wildcard::any(),
        };
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (key, pattern) = pair(part)?;
            *match key.as_str() {
                "policy" => &mut selector.policy,
                "rule" => &mut selector.rule,
                "resource" => &mut selector.resource,
                _ => return Err(format!("{key:?} is not one of policy, rule, resource")),
            } = Wildcard::new(pattern);
        }
        Ok(selector)
    }
}

impl Selector {
    /// What is left of an expectation, if anything. One that names no rule or no resource matches any.
    pub(super) fn narrow(&self, mut expectation: Expectation) -> Option<Expectation> {
        let names_resources = !expectation.resources.is_empty();
        let selected = |pattern: &Wildcard, key: &str| {
            pattern.matches(key) || key.rsplit('/').next().is_some_and(|name| pattern.matches(name))
        };
        expectation
            .resources
            .retain(|resource| selected(&self.resource, resource));
        let kept = selected(&self.policy, &expectation.policy)
            && (expectation.rule.is_empty() || self.rule.matches(&expectation.rule))
            && !(names_resources && expectation.resources.is_empty());
        kept.then_some(expectation)
    }
}
