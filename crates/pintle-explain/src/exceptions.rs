//! Why an exception that names a policy has not spared an object, where the engine had nothing to test.

use std::sync::Arc;

use pintle_policy::{Entry, Exception};
use pintle_value::Path;

use crate::lines::{Line, Sort};
use crate::places::Documents;

/// What an exception that applies leaves the rule to do.
pub(crate) fn remainder(exception: &Exception, entry: &Entry) -> Option<&'static str> {
    if !exception.partial {
        None
    } else if entry.policy.id.kind.is_classic() {
        Some("only to what its podSecurity lists")
    } else if entry.policy.source["spec"].to_string().contains("exceptions.allowed") {
        Some("it only fills exceptions.allowedImages and allowedValues, and the rule still runs")
    } else {
        Some("it only fills exceptions.allowedImages and allowedValues, which the policy never reads")
    }
}

/// The exceptions that have the name of the rule's policy, and are not for the rule.
pub(crate) fn passed_over(entry: &Entry, documents: &Documents<'_>) -> Vec<Line> {
    let (id, key) = (&entry.policy.id, entry.policy.id.key());
    let others = documents
        .compiled
        .iter()
        .filter(|it| !entry.exceptions.iter().any(|tried| Arc::ptr_eq(tried, it)));
    let line = |exception: &Arc<Exception>| {
        let families: Vec<_> = exception
            .exempted
            .iter()
            .filter(|it| it.policy == key)
            .map(|it| it.family)
            .collect();
        let note = match families.contains(&id.kind.family) {
            _ if families.is_empty() => return None,
            true => "it names other rules of this policy",
            false => "it is for another kind of policy of this name",
        };
        let name = Path::root().key("metadata").key("name");
        Some(Line {
            kind: Sort::Exception,
            text: exception.key().into(),
            holds: Some(false),
            note: Some(note),
            policy: documents
                .exception(exception)
                .map(|document| document.place(&name, None)),
            ..Line::default()
        })
    };
    others.filter_map(line).collect()
}
