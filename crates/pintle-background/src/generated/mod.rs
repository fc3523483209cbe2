//! A generated object: what it should hold, and the labels and the annotation that say where it came from.

pub(crate) mod gitops;
pub(crate) mod labels;
mod origin;
pub(crate) mod provenance;
pub(crate) mod shape;

pub(crate) use origin::{Cause, Origin};
use pintle_engine::{Request, Secrecy, Status};
use pintle_value::{Gvk, Str, Value};

use crate::Id;
use crate::evaluate::Evaluated;
use crate::keys::Keys;
use crate::policy_version::Rule;

/// An object that a rule asks for.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) id: Id,
    /// The object without the labels and the annotation that say who generated it.
    pub(crate) content: Value,
    /// Its fields about the stored object, such as the UID, are still empty.
    pub(crate) origin: Origin,
    pub(crate) secrecy: Secrecy,
    pub(crate) source: Option<Value>,
}

/// One evaluation of a generate rule.
pub(crate) struct Generator<'a> {
    pub(crate) rule: &'a Rule,
    pub(crate) request: &'a Request,
    pub(crate) cause: &'a Cause,
    pub(crate) keys: &'a Keys,
    pub(crate) seed: u128,
}

impl Generator<'_> {
    /// Leaves out an object that would be its own source.
    pub(crate) fn manifests(&self, evaluated: &Evaluated) -> Vec<Manifest> {
        let outcomes = evaluated
            .outcomes
            .iter()
            .filter(|outcome| outcome.status() != Status::Skip);
        let generated = outcomes.flat_map(|it| it.verdict.effect.generated().iter().map(|item| (item, &it.secrecy)));
        let manifests = generated.enumerate().map(|(position, (item, secrecy))| {
            let object = gitops::untracked(item.object.clone(), item.source.as_ref().unwrap_or(Value::NULL));
            let content = self.named(shape::clean(object), position);
            let id = Id::of(&content);
            let origin = Origin {
                copy: id.to_string().into(),
                policy: self.rule.entry.policy.id.to_string().into(),
                rule: self.rule.name().clone(),
                definition: self.rule.definition.clone(),
                trigger: Id::of_request(self.request),
                trigger_uid: self.request.subject().uid().into(),
                cause: self.cause.clone(),
                source: item.source.as_ref().map(Id::of),
                labels: shape::keys(content.labels()),
                annotations: shape::keys(content.annotations()),
                ..Origin::default()
            };
            Manifest {
                id,
                content,
                origin,
                secrecy: secrecy.clone(),
                source: item.source.clone(),
            }
        });
        manifests
            .filter(|manifest| manifest.origin.source.as_ref() != Some(&manifest.id))
            .collect()
    }

    /// Turns `generateName` into a fixed name, since the server would make up another at each attempt.
    fn named(&self, mut object: Value, position: usize) -> Value {
        if object.name().is_empty()
            && let Some(stem) = object["metadata"]["generateName"].as_str()
        {
            let suffix = self.keys.sign(&["name", &self.seed.to_string(), &position.to_string()]);
            let name = format!("{stem:.55}{suffix:.8}");
            object.set(&["metadata", "name"], name);
        }
        object
    }
}

impl Manifest {
    /// Whether the rule may have derived the object's name or namespace from a Secret's data.
    pub(crate) fn has_secret_name(&self) -> bool {
        // Masking indexes all that the rule read. That is spared for a copy which is named after its trigger or source.
        let others = [Some(&self.origin.trigger), self.origin.source.as_ref()];
        let is_borrowed = |part: &Str| {
            others
                .iter()
                .flatten()
                .any(|id| id.namespace == *part || id.name == *part)
        };
        let is_secret = |part: &Str| !is_borrowed(part) && self.secrecy.mask(part) != part.as_str();
        is_secret(&self.id.namespace) || is_secret(&self.id.name)
    }

    /// The object with its labels and its signed origin.
    pub(crate) fn stamped(&self, rule: &Rule, origin: &Origin, keys: &Keys) -> Value {
        let mut object = self.content.clone();
        let labels = labels::Labels {
            policy: &rule.entry.policy.id,
            rule: rule.name(),
            synchronize: rule.is_synchronized(),
            trigger: &origin.trigger,
            body: origin
                .cause
                .body
                .as_ref()
                .map(|[api_version, kind]| Gvk::new(api_version, kind)),
            trigger_uid: &origin.trigger_uid,
            source: self.source.as_ref(),
        };
        labels.stamp(&mut object);
        origin.stamp(&mut object, keys);
        keys.provenance.sign(&mut object, &origin.uid, &rule.entry.policy);
        object
    }
}

/// The seed of `random()`, which is the same whenever a rule runs for one trigger with one `salt`.
pub(crate) fn seed(keys: &Keys, rule: &Rule, trigger_uid: &str, salt: &str) -> u128 {
    keys.hash(&[
        "random",
        &rule.entry.policy.id.to_string(),
        rule.name(),
        trigger_uid,
        salt,
    ])
}
