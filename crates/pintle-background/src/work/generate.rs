//! Generates objects that are then left alone.

use pintle_engine::{Effect, Request, Status};
use pintle_value::Str;

use super::job::{Firing, Job};
use crate::copies::{Cause, Desired, Manner};
use crate::evaluate::{Evaluated, Reach, evaluate};
use crate::plan::Rule;
use crate::store::{Error, Reason};
use crate::{Id, Notice};

impl Job<'_> {
    pub(super) async fn generate(&mut self, rule: &Rule, firing: &Firing<'_>) -> Result<bool, Error> {
        let Firing { request, occasion, .. } = firing;
        let evaluated = evaluate(self.cx.api(), &rule.entry, request, Reach::Server, self.seed(rule, occasion)).await?;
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
        let trigger = Id::new(&request.api().api_version(), &request.api().kind, request.namespace(), request.name());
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

    /// One object that cannot be written does not hold up the others.
    pub(super) async fn put_all(&mut self, rule: &Rule, desired: &[Desired], manner: Manner) -> Result<(), Error> {
        let mut result = Ok(());
        for desired in desired {
            self.cx.role.chains.writing(&desired.id, self.depth);
            match self.cx.copies.put(rule, desired, manner).await {
                Ok(Some(object)) => {
                    self.wrote = true;
                    self.cx.api().tell(Notice::Wrote { entry: &rule.entry, object: &object });
                }
                Ok(None) => {}
                Err(error) => result = Error::worse(result, Err(error.about("generate", &desired.id))),
            }
        }
        result
    }
}
