//! Mutations that an evaluation has not seen. The API server calls each webhook by itself, perhaps at another replica,
//! so a rule can meet a Secret's data in the object without knowing who put it there.

use pintle_policy::{Entry, Phase, PolicySet, Reads};
use pintle_value::Value;

use super::Secrecy;
use super::sources::Sources;
use crate::{Request, World, matches};

impl Secrecy {
    /// For a request that other webhooks may have mutated under these policies. If one of their rules could have copied
    /// a Secret's data, only the object's keys and its identity are public.
    pub fn of_unseen_mutations(policies: &PolicySet, request: &Request, world: &dyn World) -> Self {
        if !policies.has_rules_in(Phase::Mutate) || request.object().is_null() {
            return Self::default();
        }
        let reads_secrets = |entry: &&Entry| {
            let looks_up = entry.policy.may_copy_secrets && entry.reads.intersects(Reads::OUTSIDE | Reads::CACHES);
            entry.policy.settings.admission && (looks_up || request.api().kind == "Secret")
        };
        let rules = request.candidates(policies, Phase::Mutate).filter(reads_secrets);
        let rules = rules.filter(|entry| may_have_matched(entry, request, world));
        let mut documents: Vec<_> = rules.map(|entry| entry.policy.source.clone()).collect();
        if documents.is_empty() {
            return Self::default();
        }
        documents.dedup();
        Self::of_outline(request, documents)
    }

    /// For a request in which any value may derive from a Secret, other than those that these policies spell out.
    pub fn of_outline(request: &Request, policies: Vec<Value>) -> Self {
        let mut review = request.review().clone();
        review.set(&["object"], outline(request.object()));
        review.set(&["oldObject"], outline(request.old_object()));
        Sources {
            policy: policies.into(),
            ..Sources::read(vec![review])
        }
        .into()
    }
}

/// A rule may mark what it has mutated with a label or an annotation that it excludes.
fn may_have_matched(entry: &Entry, request: &Request, world: &dyn World) -> bool {
    let without = |maps: &[&str]| {
        let mut object = request.object().clone();
        maps.iter().for_each(|map| _ = object.unset(&["metadata", map]));
        request.clone().with_object(object)
    };
    let guesses: [&[&str]; 4] = [&[], &["labels"], &["annotations"], &["labels", "annotations"]];
    guesses
        .iter()
        .any(|maps| matches(&entry.rule.matcher, &without(maps), world) != Ok(false))
}

/// The object's keys and identity. A Secret keeps its data, whose words are then known to be secret.
fn outline(object: &Value) -> Value {
    let mut outline = keys(object);
    let data: &[&[&str]] = if object.kind() == "Secret" {
        &[&["data"], &["stringData"]]
    } else {
        &[]
    };
    let identity: [&[&str]; 5] = [
        &["apiVersion"],
        &["kind"],
        &["metadata", "namespace"],
        &["metadata", "name"],
        &["metadata", "generateName"],
    ];
    for path in identity.iter().chain(data) {
        if let Some(value) = object.at(path) {
            outline.set(path, value);
        }
    }
    outline
}

fn keys(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(keys)),
        Value::Object(members) => Value::object(members.iter().map(|(key, member)| (key.clone(), keys(member)))),
        _ => Value::Null,
    }
}
