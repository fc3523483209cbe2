//! Names that clash, or that point at nothing.

use std::collections::HashMap;
use std::sync::Arc;

use pintle_api::near_miss;
use pintle_files::{Manifest, Origin, Policies};
use pintle_policy::{Exempted, Policy};
use pintle_value::Path;

use crate::Lint;

pub(crate) fn check(policies: &Policies, documents: &[Manifest]) -> Vec<Lint> {
    let mut lints = Vec::new();
    let mut first = HashMap::new();
    for policy in policies.set.policies() {
        let Some(origin) = policies.origin(policy) else {
            continue;
        };
        // A file that two arguments lead to is read twice.
        let place = |origin: &Origin| (origin.source.path.clone(), origin.position(&Path::root()));
        if let Some(earlier) = first
            .insert(&policy.id, origin)
            .filter(|earlier| place(earlier) != place(origin))
        {
            let warning = origin.error(
                &Path::root().key("metadata").key("name"),
                format!("{} is defined twice", policy.id),
            );
            let hint = format!("in a cluster it would replace the one in {}", earlier.source.name);
            lints.push(("duplicate-policy", warning.into_warning().hint(Some(hint))));
        }
    }
    for exception in policies.set.exceptions() {
        let Some(document) = documents.iter().find(|document| document.value == exception.source) else {
            continue;
        };
        for exempted in &exception.exempted {
            let Some((message, meant)) = dangling(exempted, policies) else {
                continue;
            };
            let warning = document.origin.error(&exempted.at, message).into_warning();
            lints.push((
                "dangling-exception",
                warning.hint(meant.map(|name| format!("did you mean {name:?}?"))),
            ));
        }
    }
    lints
}

/// A policy that is not among those given may be kept elsewhere, so only a near miss of its name is reported.
fn dangling(exempted: &Exempted, policies: &Policies) -> Option<(String, Option<String>)> {
    let exemptable = || {
        policies
            .set
            .policies()
            .iter()
            .filter(|policy| exempted.is_for_kind_of(&policy.id))
    };
    let Some(policy) = exemptable().find(|policy: &&Arc<Policy>| policy.id.key() == exempted.policy) else {
        if exempted.policy.starts_with("*/") {
            return None;
        }
        let names: Vec<_> = exemptable().map(|policy| policy.id.key()).collect();
        let meant = near_miss(&exempted.policy, names.iter().map(|name| name.as_str()));
        // Policies often differ by one word, such as a suffix.
        let is_typo = |meant: &&str| strsim::osa_distance(meant, &exempted.policy) <= 2;
        let meant = meant.filter(is_typo)?;
        let is_invalid = policies.invalid.iter().any(|id| id.key() == exempted.policy);
        return (!is_invalid).then(|| {
            (
                format!("there is no policy {}", exempted.policy),
                Some(meant.to_owned()),
            )
        });
    };
    let rules = || policy.rules.iter().map(|rule| rule.name.as_str());
    let unknown = exempted
        .rules
        .iter()
        .find(|wanted| !rules().any(|rule| wanted.matches(rule)))?;
    Some((
        format!("{} has no rule {unknown}", policy.id),
        near_miss(unknown.as_str(), rules()).map(String::from),
    ))
}
