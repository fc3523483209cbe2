//! Generates objects that are then left alone.

use futures::{StreamExt, stream};
use pintle_engine::{Effect, Request, Status};
use pintle_value::Str;

use super::job::{Firing, Job};
use crate::copies::{Cause, Desired, Manner};
use crate::evaluate::{Evaluated, Reach, evaluate};
use crate::plan::Rule;
use crate::store::{Error, Reason};
use crate::{Id, Notice};

const CONCURRENT_WRITES: usize = 8;

impl Job<'_> {
    pub(super) async fn generate(&mut self, rule: &Rule, firing: &Firing<'_>) -> Result<bool, Error> {
        let Firing { request, occasion, .. } = firing;
        let evaluated =
            evaluate(self.cx.api(), &rule.entry, request, Reach::Server, self.chance(rule, occasion)).await?;
        let desired = self.desired(rule, request, &Cause::of(request, rule), &evaluated);
        let written = self.put_all(rule, &desired, Manner { seize: true, verify: true }).await;
        // A source is often applied a moment after its trigger.
        let lacking = |error: Error| {
            if evaluated.missing().next().is_some() { Error::new(Reason::NotFound, error.message) } else { error }
        };
        let result = Error::worse(evaluated.failure().map_err(lacking), written);
        self.tell(request, &evaluated, &result);
        result.map(|()| evaluated.passed())
    }

    pub(super) fn desired(&self, rule: &Rule, request: &Request, cause: &Cause, evaluated: &Evaluated) -> Vec<Desired> {
        let trigger = Id::subject(request);
        let uid = Str::new(request.subject().uid());
        let outcomes = evaluated.outcomes.iter().filter(|outcome| outcome.status() != Status::Skip);
        let generated = outcomes.flat_map(|outcome| match &outcome.verdict.effect {
            Effect::Generated(generated) => generated.as_slice(),
            _ => &[],
        });
        let named = generated.cloned().enumerate().map(|(place, mut item)| {
            // The server would make up another name at each attempt.
            if let (Some(stem), "") = (item.object["metadata"]["generateName"].as_str(), item.object.name()) {
                let suffix = self.cx.keys.sign(&["name", &evaluated.seed.to_string(), &place.to_string()]);
                let name = format!("{stem:.55}{suffix:.8}");
                item.object.set(&["metadata", "name"], name);
            }
            item
        });
        named.filter_map(|item| self.cx.copies.desire(rule, (&trigger, &uid), cause, &item)).collect()
    }

    /// Kinds are written in order, since one may need another. An object that fails does not hold up the rest.
    pub(super) async fn put_all(&mut self, rule: &Rule, desired: &[Desired], manner: Manner) -> Result<(), Error> {
        let mut result = Ok(());
        for of_kind in desired.chunk_by(|left, right| left.id.kind == right.id.kind) {
            let writes: Vec<_> = of_kind.iter().map(|desired| self.put(rule, desired, manner)).collect();
            let written: Vec<_> = stream::iter(writes).buffered(CONCURRENT_WRITES).collect().await;
            self.wrote |= written.contains(&Ok(true));
            result = written.into_iter().fold(result, |result, written| Error::worse(result, written.map(drop)));
        }
        result
    }

    async fn put(&self, rule: &Rule, desired: &Desired, manner: Manner) -> Result<bool, Error> {
        self.cx.role.chains.writing(&desired.id, self.depth);
        let written =
            self.cx.copies.put(rule, desired, manner).await.map_err(|it| it.about("generate", &desired.id))?;
        Ok(written.inspect(|object| self.cx.api().tell(Notice::Wrote { entry: &rule.entry, object })).is_some())
    }
}
