//! What an `apiCall`'s path can read once its variables are filled in. A variable can hold slashes and a `?`, so
//! nothing after the first one counts.

use pintle_value::{Path, Wildcard};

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
        [resource] => {
            needs.add(at, READ, types(resource));
            if let Some(subresource) = segment_after_variables(path)
                && is_open
            {
                needs.add(at, GET, types(&format!("{resource}/{subresource}")));
            }
        }
        [resource, name] => needs.add_named(at, GET, types(resource), name),
        [resource, name, subresource, ..] => {
            needs.add_named(at, GET, types(&format!("{resource}/{subresource}")), name)
        }
    }
}

/// Unlike [`collect`], this trusts the author, and takes a variable to stand for a part of one segment.
pub(super) fn may_name_secrets(path: &str) -> bool {
    let outline: String = path
        .split("{{")
        .map(|part| {
            part.split_once("}}")
                .map_or(part.into(), |(_, rest)| format!("*{rest}"))
        })
        .collect();
    let (outline, _query) = outline.split_once('?').unwrap_or((&outline, ""));
    let is = |segment: &str, name: &str| Wildcard::new(segment).matches(name);
    match outline
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect::<Vec<_>>()
        .as_slice()
    {
        ["api", _, "namespaces", _, resource, ..] | ["api", _, resource, ..] => is(resource, "secrets"),
        ["api", rest @ ..] => rest.iter().any(|segment| segment.contains('*')),
        [first, ..] => first.contains('*'),
        [] => false,
    }
}

/// `status` in `.../{{ name }}/status`.
fn segment_after_variables(path: &str) -> Option<&str> {
    let (_, tail) = path.rsplit_once("}}")?;
    tail.strip_prefix('/')?
        .split(['/', '?'])
        .next()
        .filter(|segment| !segment.is_empty())
}

/// The whole segments that are fixed, and whether more may follow them.
fn known_start(path: &str, namespaces: &[&str]) -> (String, bool) {
    let mut known = String::new();
    let mut rest = path;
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
