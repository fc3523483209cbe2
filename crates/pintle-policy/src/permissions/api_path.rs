//! What an `apiCall`'s path can read once its variables are filled in. A variable can hold slashes and a `?`, so
//! nothing after the first one counts.

use pintle_value::Path;

use super::{GET, Needs, READ};
use crate::matcher::TypePattern;

/// `namespaces` are the variables that can only give the policy's own namespace.
pub(super) fn collect(path: &str, namespaces: &[&str], at: &Path, needs: &mut Needs) {
    let (known, is_open) = known_start(path, namespaces);
    let segments: Vec<_> = known.split('/').filter(|segment| !segment.is_empty()).collect();
    let (api_version, rest) = match segments.as_slice() {
        ["api", version, "namespaces", _, rest @ ..] => ((*version).to_owned(), rest),
        ["apis", group, version, "namespaces", _, rest @ ..] => (format!("{group}/{version}"), rest),
        _ if is_open => return needs.add(at, READ, TypePattern::any()),
        // The engine refuses it.
        _ => return,
    };
    let types = |resource: &str| TypePattern::plural(&api_version, resource);
    match rest {
        [] if is_open => needs.add(at, READ, types("*")),
        [] => needs.add(at, GET, types("namespaces")),
        [resource] => needs.add(at, READ, types(resource)),
        [resource, name] => needs.add_named(at, GET, types(resource), name),
        [resource, name, subresource, ..] => {
            needs.add_named(at, GET, types(&format!("{resource}/{subresource}")), name)
        }
    }
}

/// The whole segments that are fixed, and whether more may follow them.
fn known_start(path: &str, namespaces: &[&str]) -> (String, bool) {
    let (mut known, mut rest) = (String::new(), path);
    while let Some((before, after)) = rest.find(['{', '$', '%', '\\', '?']).map(|at| rest.split_at(at)) {
        known.push_str(before);
        let variable = after.strip_prefix("{{").and_then(|inside| inside.split_once("}}"));
        let is_namespace_next = known.ends_with("/namespaces/") && known.matches("/namespaces/").count() == 1;
        match variable {
            _ if after.starts_with('?') => return (known, false),
            Some((name, after)) if is_namespace_next && namespaces.contains(&name.trim()) => {
                known.push_str("home");
                rest = after;
            }
            _ => {
                known.truncate(known.rfind('/').unwrap_or_default());
                return (known, true);
            }
        }
    }
    (known + rest, false)
}
