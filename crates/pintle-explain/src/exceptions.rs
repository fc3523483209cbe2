//! Says why an exception that names a policy did not exempt an object, in the cases that leave no step in the trace.

use std::sync::Arc;

use pintle_policy::{Entry, Exception};
use pintle_value::Path;

use crate::lines::{Line, LineKind};
use crate::locations::Documents;

/// For an exception that applies but exempts only part of the object, a note that says which part.
pub(crate) fn partial_note(exception: &Exception, entry: &Entry) -> Option<&'static str> {
    if !exception.partial {
        None
    } else if exception.lists_pod_security_controls() {
        Some("only to what its podSecurity lists")
    } else if entry.policy.reads_exception_allowances() {
        Some("it only fills exceptions.allowedImages and allowedValues, and the rule still runs")
    } else {
        Some("it only fills exceptions.allowedImages and allowedValues, which the policy never reads")
    }
}

/// The exceptions that have the name of the rule's policy, and are not for the rule.
pub(crate) fn for_other_rules(entry: &Entry, documents: &Documents<'_>) -> Vec<Line> {
    let id = &entry.policy.id;
    let key = id.key();
    let others = documents
        .compiled
        .iter()
        .filter(|it| !entry.exceptions.iter().any(|tried| Arc::ptr_eq(tried, it)));
    let line = |exception: &Arc<Exception>| {
        let named: Vec<_> = exception.exempted.iter().filter(|it| it.policy == key).collect();
        if named.is_empty() {
            return None;
        }
        let is_elsewhere = id.kind.namespaced && id.namespace != exception.source.namespace();
        let note = if is_elsewhere && !exception.covers_all_namespaces {
            "it is not in this policy's namespace"
        } else if named.iter().any(|it| it.is_for_kind_of(id)) {
            "it names other rules of this policy"
        } else {
            "it is for another kind of policy of this name"
        };
        let name = Path::root().key("metadata").key("name");
        Some(Line {
            kind: LineKind::Exception,
            text: exception.key().into(),
            holds: Some(false),
            note: Some(note),
            policy: documents
                .exception(exception)
                .map(|document| document.locate(&name, None)),
            ..Line::default()
        })
    };
    others.filter_map(line).collect()
}
