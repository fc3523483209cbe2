//! Finds the rules of an evaluation that could have read a Secret's data.

use pintle_jmespath::Expression;
use pintle_policy::{Entry, Phase, Program};
use pintle_value::{Str, Value};

use super::Secrecy;
use super::sources::{Sources, holds_secrets};
use crate::context::Context;
use crate::{Effect, Request, Verdict};

/// What one rule has read so far.
#[derive(Default)]
pub(crate) struct RuleReads {
    /// The answers to its look-ups.
    pub(crate) objects: Vec<Value>,
    /// Whether a JMESPath expression reached the data of the Secret that the request is about.
    pub(crate) request_data: bool,
}

pub(crate) fn note_expression(cx: Context<'_>, expression: &Expression) {
    if !is_about_secret(cx.request) {
        return;
    }
    let reaches_data = expression.root_paths().iter().any(|path| {
        let names: Vec<_> = path.segments.iter().map(|(name, _)| name.as_str()).collect();
        match names.as_slice() {
            [] | ["request"] => true,
            ["request", "object" | "oldObject", rest @ ..] => {
                matches!(
                    rest,
                    [] | ["data" | "stringData", ..] | ["metadata"] | ["metadata", "annotations", ..]
                )
            }
            _ => false,
        }
    });
    cx.policy_access.cache().reads.borrow_mut().request_data |= reaches_data;
}

fn is_about_secret(request: &Request) -> bool {
    request.api().kind == "Secret"
}

pub(crate) struct Tracker<'a> {
    /// As it arrived, since a mutation may copy a Secret's data into any field.
    request: &'a Request,
    /// Empty until a rule involves a Secret.
    request_sources: Secrecy,
    /// That of the rules whose mutations the later ones see.
    inherited: Secrecy,
}

impl<'a> Tracker<'a> {
    pub(crate) fn new(request: &'a Request) -> Self {
        Self {
            request,
            request_sources: request.secrecy.clone(),
            inherited: request.secrecy.clone(),
        }
    }

    pub(crate) fn after_rule(&mut self, entry: &Entry, reads: RuleReads, verdicts: &[Verdict]) -> Secrecy {
        let involves_secret = self.inherited.is_active()
            || (is_about_secret(self.request) && (reads.request_data || !reads_only_by_expression(entry)))
            || reads.objects.iter().any(holds_secrets)
            || written(verdicts).any(holds_secrets);
        if !involves_secret {
            return Secrecy::default();
        }
        let mut objects = reads.objects;
        // Only the kind is taken for public, since even the name of a generated object may be computed.
        objects.extend(written(verdicts).map(|object| Value::object([("kind", object.kind())])));
        let own = Sources {
            policy: spelled(entry, verdicts),
            objects,
            written: written(verdicts).map(|object| Str::new(object.kind())).collect(),
            ..Sources::default()
        };
        if !self.request_sources.is_active() {
            self.request_sources = Sources::read(vec![self.request.review().clone()]).into();
        }
        let secrecy = self.request_sources.union(&own.into()).union(&self.inherited);
        if verdicts
            .iter()
            .any(|verdict| matches!(verdict.effect, Effect::Patched(_)))
        {
            self.inherited = secrecy.clone();
        }
        secrecy
    }
}

/// What the authors of the policy, its binding and its exceptions wrote.
fn spelled(entry: &Entry, verdicts: &[Verdict]) -> Value {
    let mut texts = vec![entry.policy.source.clone()];
    texts.extend(
        verdicts
            .iter()
            .flat_map(|verdict| &verdict.exceptions)
            .map(|exception| exception.source.clone()),
    );
    if let Program::Cel(program) = &entry.rule.program {
        texts.extend(program.properties.iter().map(|(_, text)| Value::from(text)));
    }
    texts.into()
}

/// A classic rule for background work sees its trigger through JMESPath alone. Every other rule is handed the object.
fn reads_only_by_expression(entry: &Entry) -> bool {
    matches!(entry.rule.program, Program::Classic(_))
        && matches!(
            entry.rule.action.phase(),
            Phase::Generate | Phase::MutateExisting | Phase::Delete
        )
}

/// The other objects that a rule wants stored.
fn written(verdicts: &[Verdict]) -> impl Iterator<Item = &Value> {
    verdicts.iter().flat_map(|verdict| {
        let (generated, target) = match &verdict.effect {
            Effect::Target(target) => (&[][..], Some(&target.before)),
            effect => (effect.generated(), None),
        };
        generated.iter().map(|generated| &generated.object).chain(target)
    })
}
