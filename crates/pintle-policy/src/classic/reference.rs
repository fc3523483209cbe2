//! `$(./../name)`: a reference from one field of a rule to another. It is resolved before the rule is compiled.

use pintle_api::Problems;
use pintle_value::{Path, Step, Value};

use super::anchor;

/// How much text the references of one rule may bring in together.
const MAX_BYTES: usize = 64 << 10;

/// The rule with its references replaced and `\$(` unescaped. A `$(NAME)` that is not a path stays as it is.
pub(super) fn resolve(rule: &Value, path: &Path, problems: &mut Problems) -> Value {
    let depth = path.steps().len();
    let mut bytes = 0;
    map_strings(rule, path, &mut |text, path| {
        let origin = path.steps().get(depth..).unwrap_or_default();
        text.contains("$(").then(|| {
            replace(text, &mut |reference| {
                if bytes > MAX_BYTES {
                    return None;
                }
                let found = look_up(rule, origin, reference);
                bytes += found.as_ref().map_or(0, String::len);
                if bytes > MAX_BYTES {
                    problems.error(
                        path,
                        format_args!("references add more than the limit of {MAX_BYTES} bytes"),
                    );
                } else if found.is_none() {
                    problems
                        .error(
                            path,
                            format_args!("the reference $({reference}) does not lead to a scalar in this rule"),
                        )
                        .hint(r"write `\$(` for text that is not a reference");
                }
                found
            })
        })
    })
}

/// A copy of the value in which every string and every key is replaced by what `change` gives for it, if anything.
pub(super) fn map_strings(value: &Value, path: &Path, change: &mut dyn FnMut(&str, &Path) -> Option<String>) -> Value {
    match value {
        Value::String(text) => change(text, path).map_or_else(|| value.clone(), Value::from),
        Value::Array(items) => Value::array(
            items
                .iter()
                .enumerate()
                .map(|(index, item)| map_strings(item, &path.index(index), change)),
        ),
        Value::Object(members) => Value::object(members.iter().map(|(key, member)| {
            let name = change(key, path).map_or_else(|| key.clone(), Into::into);
            (name, map_strings(member, &path.key(key.clone()), change))
        })),
        _ => value.clone(),
    }
}

fn replace(text: &str, resolve: &mut dyn FnMut(&str) -> Option<String>) -> String {
    let mut runs = text.split("$(");
    let first = runs.next().unwrap_or_default().to_owned();
    runs.fold(first, |mut done, run| {
        let is_escaped = done.ends_with('\\') && done.pop().is_some();
        let reference = run
            .split_once(')')
            .filter(|(inside, _)| !is_escaped && is_reference(inside));
        match reference.and_then(|(inside, after)| Some((resolve(inside)?, after))) {
            Some((value, after)) => done + &value + after,
            None => done + "$(" + run,
        }
    })
}

fn is_reference(text: &str) -> bool {
    !text.contains(char::is_whitespace) && ["./", "../", "/"].iter().any(|start| target(text).starts_with(start))
}

/// The path of a reference, less the operator that may stand before it.
fn target(reference: &str) -> &str {
    reference.trim_start_matches(['<', '>', '=', '!'])
}

fn look_up(rule: &Value, origin: &[Step], reference: &str) -> Option<String> {
    let target = target(reference);
    let name = |step: &Step| match step {
        Step::Key(key) => anchor::split(key).1.to_owned(),
        Step::Index(index) => index.to_string(),
    };
    let follow = |mut names: Vec<String>| {
        for segment in target.split('/').filter(|segment| !["", "."].contains(segment)) {
            if segment == ".." {
                drop(names.pop())
            } else {
                names.push(segment.to_owned())
            }
        }
        names.iter().try_fold(rule, |value, name| match value {
            Value::Array(items) => items.get(name.parse::<usize>().ok()?),
            _ => anchor::member(value, name),
        })
    };
    let origin: Vec<_> = origin.iter().map(name).collect();
    let found = if target.starts_with('/') {
        // An absolute path starts at the rule, or else at the pattern that holds the reference.
        let pattern = origin
            .iter()
            .position(|name| name == "pattern" || name == "anyPattern")
            .map(|index| index + 1);
        follow(Vec::new()).or_else(|| follow(origin.get(..pattern?)?.to_vec()))?
    } else {
        follow(origin)?
    };
    let operator = reference.strip_suffix(target).unwrap_or_default();
    match found {
        Value::String(text) => Some(format!("{operator}{text}")),
        Value::Int(_) | Value::Float(_) | Value::Bool(_) => Some(format!("{operator}{found}")),
        _ => None,
    }
}
