//! Keeps a trigger's copies as its synchronizing rules want them: compares what is desired with what is owned.

use pintle_engine::Request;
use pintle_policy::Reads;
use pintle_value::Str;

use super::findings::Findings;
use super::job::{Job, Sight};
use crate::copies::{Cause, Known, Manner};
use crate::evaluate::{Reach, evaluate};
use crate::follow::Hold;
use crate::id::Id;
use crate::plan::Rule;
use crate::store::{Error, Reason};

/// A rule that the trigger has set off, whether or not a copy exists just now.
pub(super) struct Binding {
    pub(super) rule: Str,
    pub(super) cause: Cause,
    _sources: Vec<Hold>,
}

/// Why the copies are looked at.
#[derive(Clone, Copy, Default)]
pub(super) struct Prompt<'a> {
    /// A request that sets the rule off, anew or for the first time.
    pub(super) fired: Option<&'a Request>,
    /// Whether it is new work, which may take an object from another owner and is reported.
    pub(super) new: bool,
    /// Whether the trigger itself has just been changed.
    pub(super) changed: bool,
}

/// What came of one rule.
#[derive(Clone, Copy, Default)]
pub(super) struct Tended {
    pub(super) applies: bool,
    /// Whether it has no copy only because its source does not exist yet.
    pub(super) awaits_source: bool,
}

impl Job<'_> {
    pub(super) async fn tend_all(&mut self, sight: Option<&Sight>, prompt: Prompt<'_>) -> Result<(), Error> {
        let mut result = Ok(());
        for rule in self.plan.synchronized() {
            result = Error::worse(result, self.tend(rule, sight, prompt).await.map(drop));
        }
        result
    }

    /// Without a `sight`, the server has shown that the trigger is gone.
    pub(super) async fn tend(
        &mut self,
        rule: &Rule,
        sight: Option<&Sight>,
        prompt: Prompt<'_>,
    ) -> Result<Tended, Error> {
        let Some(sight) = sight else { return self.retire(rule).await.map(|()| Tended::default()) };
        let owned = self.owned(rule);
        if prompt.fired.is_none() && owned.is_empty() && self.binding(rule).is_none() {
            return Ok(Tended::default());
        }
        self.note(&sight.object);
        (self.trigger.id, self.trigger.version) = (Some(Id::of(&sight.object)), sight.object.revision());
        let mut findings = self.find(rule, sight, prompt, &owned, Reach::Sources(self.cx.follows.clone())).await?;
        // Nothing is deleted on the word of a cache.
        if owned.iter().any(|copy| findings.dooms(copy, rule, prompt)) {
            if !sight.fresh {
                let now = self.look(&Id::of(&sight.object)).await?;
                if now.is_none_or(|now| now.object.revision() != sight.object.revision()) {
                    return Err(Error::new(Reason::Conflict, "the trigger has changed"));
                }
            }
            if findings.cached {
                findings = self.find(rule, sight, prompt, &owned, Reach::Server).await?;
            }
        }
        self.bind(rule, &findings);
        let mut result =
            self.put_all(rule, &findings.desired, Manner { seize: prompt.new, verify: prompt.changed }).await;
        // A copy that is replaced by another goes only when that one exists.
        for (id, known) in owned.iter().filter(|copy| findings.dooms(copy, rule, prompt)) {
            if result.is_ok() || findings.lacks_source(known) {
                result = Error::worse(result, self.delete(id, known).await);
            }
        }
        let result = Error::worse(findings.failure.clone().map_or(Ok(()), Err), result);
        if let (Some(request), Some(evaluated), true) = (prompt.fired, &findings.fired, prompt.new) {
            self.tell(request, evaluated, &result.clone().and(evaluated.failure()));
        }
        if let Some(source) = findings.missing.first().filter(|_| prompt.new && findings.desired.is_empty()) {
            let error =
                Error::new(Reason::NotFound, format!("{source} does not exist; it is copied as soon as it does"));
            self.cx.report(rule.phase(), self.subject().as_ref(), &error);
        }
        let awaits_source = !findings.sources.is_empty() && self.owned(rule).is_empty() && findings.desired.is_empty();
        result.map(|()| Tended { applies: findings.applies.is_some(), awaits_source })
    }

    /// Takes on the copies that were made before this leader knew of the trigger. Creates nothing.
    pub(super) async fn discover(&mut self, rule: &Rule, sight: &Sight) -> Result<(), Error> {
        for cause in Cause::guesses() {
            let Some(request) = cause.replay(rule, &sight.api, &sight.object) else { continue };
            let reach = Reach::Sources(self.cx.follows.clone());
            let evaluated = evaluate(self.cx.api(), &rule.entry, &request, reach, self.chance(rule, "")).await?;
            for desired in self.desired(rule, &request, &cause.at(evaluated.clock), &evaluated) {
                self.cx.copies.adopt(&desired).await?;
            }
            if evaluated.trouble.is_some() {
                return evaluated.failure();
            }
            if evaluated.passed() || !rule.reads(Reads::OPERATION) {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn is_enrolled(&self, rule: &Rule) -> bool {
        self.binding(rule).is_some() || !self.owned(rule).is_empty()
    }

    fn owned(&self, rule: &Rule) -> Vec<(Id, Known)> {
        let mut owned = self.cx.copies.of(self.uid);
        owned.retain(|(_, known)| known.rule == *rule.name());
        owned
    }

    pub(super) fn binding(&self, rule: &Rule) -> Option<&Binding> {
        self.trigger.bindings.iter().find(|binding| binding.rule == *rule.name())
    }

    async fn retire(&mut self, rule: &Rule) -> Result<(), Error> {
        // A trigger that was never seen may be one that the server has yet to store.
        self.trigger.gone |= self.is_enrolled(rule);
        self.trigger.bindings.retain(|binding| binding.rule != *rule.name());
        let mut result = Ok(());
        for (id, known) in self.owned(rule) {
            if known.origin.is_none() && rule.answers_events() {
                self.cx.copies.forget(&id, self.uid);
            } else {
                result = Error::worse(result, self.delete(&id, &known).await);
            }
        }
        result
    }

    async fn delete(&self, id: &Id, known: &Known) -> Result<(), Error> {
        self.cx.role.chains.writing(id, self.depth);
        self.cx.copies.delete(id, known).await.map_err(|error| error.about("delete", id))
    }

    fn bind(&mut self, rule: &Rule, findings: &Findings) {
        let before = self.trigger.bindings.iter().position(|binding| binding.rule == *rule.name());
        let before = before.map(|position| self.trigger.bindings.swap_remove(position));
        let binding = match (&findings.applies, before) {
            (Some(_), Some(before)) if findings.failure.is_some() && findings.sources.is_empty() => Some(before),
            (Some(cause), _before) => {
                let sources = findings.sources.iter().map(|read| self.cx.follows.hold(read, self.uid)).collect();
                Some(Binding { rule: rule.name().clone(), cause: cause.clone(), _sources: sources })
            }
            (None, before) => before.filter(|before| !findings.complete.contains(&before.cause)),
        };
        self.trigger.bindings.reserve_exact(usize::from(binding.is_some()));
        self.trigger.bindings.extend(binding);
    }
}
