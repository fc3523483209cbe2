//! Chooses the expectations to check, by the names of their policy, rule and resources.

use std::str::FromStr;

use pintle_api::cli::Expectation;
use pintle_value::Wildcard;

/// It is written as `policy=PATTERN,rule=PATTERN,resource=PATTERN`. A part that is left out selects everything.
#[derive(Clone, Debug)]
pub struct Selector {
    policy: Wildcard,
    rule: Wildcard,
    resource: Wildcard,
}

impl Default for Selector {
    fn default() -> Self {
        Self {
            policy: Wildcard::any(),
            rule: Wildcard::any(),
            resource: Wildcard::any(),
        }
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut selector = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let Some((key, pattern)) = part.split_once('=') else {
                return Err(format!("expected NAME=VALUE, found {part:?}"));
            };
            let pattern = Wildcard::new(pattern.trim());
            match key.trim() {
                "policy" => selector.policy = pattern,
                "rule" => selector.rule = pattern,
                "resource" => selector.resource = pattern,
                key => return Err(format!("{key:?} is not one of policy, rule, resource")),
            }
        }
        Ok(selector)
    }
}

impl Selector {
    pub fn selects_everything(&self) -> bool {
        [&self.policy, &self.rule, &self.resource]
            .iter()
            .all(|pattern| pattern.as_str() == "*")
    }

    /// What is left of an expectation, if anything. One that names no rule or no resource matches any.
    pub(crate) fn narrow(&self, mut expectation: Expectation) -> Option<Expectation> {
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
