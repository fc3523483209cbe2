//! Makes a difference small, by taking out whatever it does not depend on.
//!
//! Starting the peer is slow and a larger batch is not, so each round takes two runs: one tries every removal by itself,
//! and one tries ever more of those that were harmless together.

use anyhow::Result;
use pintle_value::Value;
use pintle_value::patch::{self, Mode, Operation};

use super::batch::{Batch, Case, CliPair, Difference};
use super::known;

/// Without these a document would be of another kind, or could not be told from the others in its batch.
const REQUIRED_KEYS: [&str; 7] = [
    "apiVersion",
    "kind",
    "name",
    "namespace",
    "match",
    "matchConstraints",
    "background",
];

pub(super) fn shrink(difference: Difference, pair: &CliPair) -> Result<Difference> {
    let is_alike = |other: &Difference| {
        other.ours.statuses() == difference.ours.statuses()
            && other.peer.statuses() == difference.peer.statuses()
            && known::explain(other).is_none()
    };
    let find = |batch: Batch| -> Result<Vec<Difference>> {
        Ok(pair.compare(&batch)?.differences.into_iter().filter(is_alike).collect())
    };
    let Difference { case, resource, .. } = &difference;
    let policy = smallest(case.policy.clone(), |policies| {
        let vary = |policy: &Value| {
            (
                Case {
                    policy: policy.clone(),
                    ..case.clone()
                },
                vec![resource.clone()],
            )
        };
        let found = find(policies.iter().map(vary).collect())?;
        Ok(policies
            .iter()
            .map(|policy| found.iter().any(|it| it.case.policy == *policy))
            .collect())
    })?;
    let case = Case { policy, ..case.clone() };
    let resource = smallest(resource.clone(), |resources| {
        // Resources that share a name need namespaces of their own, which only mutations are given.
        let mut renamed = resources.to_vec();
        for (index, resource) in renamed.iter_mut().enumerate() {
            resource.set(&["metadata", "name"], format!("{}-{index}", resource.name()));
        }
        let found = find(vec![(case.clone(), renamed.clone())])?;
        Ok(renamed
            .iter()
            .map(|resource| found.iter().any(|it| it.resource == *resource))
            .collect())
    })?;
    Ok(find(vec![(case, vec![resource])])?
        .pop()
        .unwrap_or_else(|| difference.clone()))
}

/// `still_differ` says of each of several documents whether the difference shows with it.
fn smallest(mut document: Value, still_differ: impl Fn(&[Value]) -> Result<Vec<bool>>) -> Result<Value> {
    loop {
        let mut pointers = Vec::new();
        removable(&document, "", &mut pointers);
        let singles: Vec<_> = pointers.iter().map(|pointer| without(&document, &[pointer])).collect();
        if singles.is_empty() {
            return Ok(document);
        }
        let harmless = pointers
            .iter()
            .zip(still_differ(&singles)?)
            .filter(|(_, differs)| *differs);
        let harmless: Vec<_> = harmless.map(|(pointer, _)| pointer).collect();
        let is_outermost = |inner: &&String| !harmless.iter().any(|outer| inner.starts_with(&format!("{outer}/")));
        let outermost: Vec<_> = harmless.iter().copied().filter(is_outermost).collect();
        let prefixes = (1..=outermost.len()).filter_map(|count| outermost.get(..count));
        let combined: Vec<_> = prefixes.map(|pointers| without(&document, pointers)).collect();
        if combined.is_empty() {
            return Ok(document);
        }
        match combined
            .iter()
            .zip(still_differ(&combined)?)
            .rfind(|(_, differs)| *differs)
        {
            Some((smaller, _)) => document = smaller.clone(),
            None => return Ok(document),
        }
    }
}

/// Lists the JSON Pointers of the parts of a value, in the order in which they are written.
fn removable(value: &Value, at: &str, pointers: &mut Vec<String>) {
    let members = value
        .entries()
        .filter(|(key, _)| !REQUIRED_KEYS.contains(&key.as_str()));
    let members = members.map(|(key, member)| (patch::escape(key), member));
    for (token, part) in members.chain(
        value
            .items()
            .iter()
            .enumerate()
            .map(|(index, it)| (index.to_string(), it)),
    ) {
        let pointer = format!("{at}/{token}");
        if pointer != "/metadata" {
            pointers.push(pointer.clone());
        }
        removable(part, &pointer, pointers);
    }
}

/// Removes the last part first, so that the positions of the others stay as they are.
fn without(document: &Value, pointers: &[&String]) -> Value {
    let removals: Vec<_> = pointers
        .iter()
        .rev()
        .map(|path| Operation::Remove { path: (*path).clone() })
        .collect();
    patch::apply(document, &removals, Mode::Lenient).unwrap_or_else(|_| document.clone())
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn keeps_one_of_two_parts_that_each_suffice() {
        let document = json!({"kind": "Pod", "spec": {"a": [1, 7, 2, 7], "b": {"c": 3}}, "status": {}});
        let has_seven = |it: &Value| it["spec"]["a"].items().contains(&Value::Int(7));
        let shrunk = smallest(document, |documents| Ok(documents.iter().map(has_seven).collect())).unwrap();
        assert_eq!(shrunk, json!({"kind": "Pod", "spec": {"a": [7]}}));
    }
}
