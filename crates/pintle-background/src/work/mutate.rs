//! Writes the targets of a mutate-existing rule.

use pintle_engine::{Effect, Origin, Status, Target};
use pintle_value::{Str, Value};

use super::job::{Firing, Job, Ran};
use crate::evaluate::{Evaluated, Reach, evaluate};
use crate::plan::Rule;
use crate::store::{Call, Error, Query, Reason};
use crate::{Id, Notice};

/// How often a rule is evaluated in one turn while its targets keep changing.
const ROUNDS: usize = 5;

/// A list of targets that came from memory, and may have lacked a change made just before the trigger's.
pub(super) struct Doubt {
    pub(super) query: Query,
    pub(super) current: u64,
    pub(super) needed: u64,
}

impl Job<'_> {
    pub(super) async fn mutate(&mut self, rule: &Rule, firing: &Firing<'_>, ran: &mut Ran) -> Result<bool, Error> {
        let (cx, chance) = (self.cx, self.chance(rule, firing.occasion));
        let mut reach = if firing.version == u64::MAX { Reach::Server } else { Reach::Targets(cx.follows.clone()) };
        let (request, mut alone, mut rounds) = (self.as_admitted(rule, firing, &reach, ran).await?, None, 0);
        let (evaluated, written) = loop {
            rounds += 1;
            let evaluated = evaluate(cx.api(), &rule.entry, &request, reach.clone(), chance).await?;
            // The targets may have been read after the work of a later trigger of the same name, and must keep it.
            if cx.namesakes.have_replaced(firing.request.object()) {
                return Ok(false);
            }
            self.remember(&evaluated, firing, ran);
            let targets = changes(&evaluated, rule.name(), firing.gentle, ran);
            if targets.len() > 1 && firing.request.origin == Origin::Existing && alone.is_none() {
                alone = cx.bulk_writer.try_lock().ok();
                if alone.is_none() {
                    alone = Some(cx.bulk_writer.lock().await);
                    continue;
                }
            }
            let mut written = Ok(());
            let mut conflict = false;
            for target in targets {
                let result = self.write(rule, target, ran).await;
                conflict |= result.as_ref().is_err_and(|error| error.reason == Reason::Conflict);
                written = Error::worse(written, result);
            }
            if !conflict || rounds >= ROUNDS {
                break (evaluated, written);
            }
            reach = Reach::Server;
        };
        let result = Error::worse(evaluated.failure(), written);
        self.tell(firing.request, &evaluated, &result);
        result.map(|()| evaluated.passed())
    }

    fn remember(&self, evaluated: &Evaluated, firing: &Firing<'_>, ran: &mut Ran) {
        for read in evaluated.reads.iter().filter(|read| read.query.name.is_empty()) {
            match read.cached {
                Some(current) if current < firing.version => {
                    ran.doubts.push(Doubt { query: read.query.clone(), current, needed: firing.version });
                }
                None if targets(evaluated).any(|(_, target)| target.api.gvk() == read.query.kind) => {
                    self.cx.follows.keep(read)
                }
                _ => {}
            }
        }
    }

    async fn write(&self, rule: &Rule, target: &Target, ran: &mut Ran) -> Result<(), Error> {
        let (cx, id) = (self.cx, place(target));
        let mut object = target.after.clone();
        for key in ["namespace", "name", "resourceVersion"] {
            object.set(&["metadata", key], &target.before["metadata"][key]);
        }
        cx.role.chains.writing(&id, self.depth);
        let subresource = &target.api.subresource;
        match cx.api().call(Call::Replace { id: &id, subresource, object: &object, dry_run: false }).await {
            Ok(stored) => {
                cx.follows.wrote(&stored);
                cx.api().tell(Notice::Wrote { entry: &rule.entry, object: &stored });
            }
            Err(error) if error.reason == Reason::NotFound => {}
            Err(error) => return Err(error.about("mutate", &id)),
        }
        ran.targets.insert((rule.name().clone(), id));
        Ok(())
    }
}

fn targets(evaluated: &Evaluated) -> impl Iterator<Item = (Status, &Target)> {
    evaluated.outcomes.iter().filter_map(|outcome| match &outcome.verdict.effect {
        Effect::Target(target) => Some((outcome.status(), &**target)),
        _ => None,
    })
}

/// The targets that are still to be written.
pub(super) fn changes<'a>(evaluated: &'a Evaluated, rule: &Str, gentle: bool, ran: &Ran) -> Vec<&'a Target> {
    let mut seen = std::collections::BTreeSet::new();
    let wanted = targets(evaluated).filter(|(status, target)| {
        *status == Status::Pass
            && target.after != target.before
            && (!gentle || body(&target.after) == body(&target.before))
    });
    let unwritten =
        |target: &&Target| !ran.targets.contains(&(rule.clone(), place(target))) && seen.insert(place(target));
    wanted.map(|(_, target)| target).filter(unwritten).collect()
}

fn body(object: &Value) -> Value {
    Value::object(object.entries().filter(|(key, _)| *key != "metadata").map(|(key, value)| (key.clone(), value)))
}

fn place(Target { api, before, .. }: &Target) -> Id {
    Id::new(&api.api_version(), &api.kind, before.namespace(), before.name())
}
