//! Writes that an evaluation has not seen. The API server calls each webhook by itself, perhaps at another replica, and
//! background work writes through it like any client. So a rule can meet a Secret's data in the object without knowing
//! who put it there.

use pintle_policy::matcher::{ApiType, Operation};
use pintle_policy::{Entry, Phase, PolicySet, Reads};
use pintle_value::Value;

use crate::{Request, World, matches};

/// The policies whose mutations of this request could have copied a Secret's data.
pub(super) fn copying_mutations(policies: &PolicySet, request: &Request, world: &dyn World) -> Vec<Value> {
    if !policies.has_rules_in(Phase::Mutate) || request.object().is_null() {
        return Vec::new();
    }
    let reads_secrets =
        |entry: &&Entry| entry.policy.settings.admission && (looks_secrets_up(entry) || request.api().kind == "Secret");
    let rules = request.candidates(policies, Phase::Mutate).filter(reads_secrets);
    documents(rules.filter(|entry| may_have_matched(entry, request, world)))
}

/// The policies whose background work could have written a Secret's data to an object of this type.
pub(super) fn copying_background_work(policies: &PolicySet, api: &ApiType) -> Vec<Value> {
    let secrets = ApiType::new("v1", "Secret", "secrets", true);
    let has_mutated_triggers = || {
        let mut entries = policies.entries().iter();
        entries.any(|entry| entry.rule.action.phase() == Phase::Mutate && looks_secrets_up(entry))
    };
    let mut writers = policies
        .entries()
        .iter()
        .filter(|entry| may_write(entry, api))
        .peekable();
    let may_inherit = writers.peek().is_some() && has_mutated_triggers();
    documents(writers.filter(|entry| {
        let has_secret_trigger = entry.coverage.iter().any(|coverage| coverage.types.matches(&secrets));
        may_inherit || has_secret_trigger || looks_secrets_up(entry) || api.kind == "Secret"
    }))
}

fn may_write(entry: &Entry, api: &ApiType) -> bool {
    matches!(entry.rule.action.phase(), Phase::Generate | Phase::MutateExisting)
        && entry.policy.written_types.iter().any(|types| types.matches(api))
}

fn looks_secrets_up(entry: &Entry) -> bool {
    entry.policy.may_copy_secrets && entry.reads.intersects(Reads::OUTSIDE | Reads::CACHES)
}

fn documents<'a>(rules: impl Iterator<Item = &'a Entry>) -> Vec<Value> {
    let mut documents: Vec<_> = rules.map(|entry| entry.policy.source.clone()).collect();
    documents.dedup();
    documents
}

/// The review with only the keys and the identity of its objects.
pub(super) fn outline_of_review(request: &Request) -> Value {
    let mut review = request.review().clone();
    review.set(&["object"], outline(request.object()));
    review.set(&["oldObject"], outline(request.old_object()));
    review
}

/// The same without the name of a new object, which a rule may have computed and the API server may yet refuse.
pub(super) fn outline_of_background_write(request: &Request) -> Value {
    let mut review = outline_of_review(request);
    if request.operation() == Operation::Create {
        review.set(&["name"], Value::Null);
        review.unset(&["object", "metadata", "name"]);
        review.unset(&["object", "metadata", "generateName"]);
        if request.api().is_namespace() {
            review.set(&["namespace"], Value::Null);
        }
    }
    review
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
