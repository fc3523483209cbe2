//! Keeps a trigger's copies as its synchronizing rules want them: compares what is desired with what is owned.

use pintle_engine::{Request, Status};
use pintle_policy::Reads;
use pintle_value::Str;

use super::job::{Job, Sight};
use crate::copies::{Cause, Desired, Known, Manner};
use crate::evaluate::{Evaluated, Reach, evaluate};
use crate::follow::{Hold, Read};
use crate::id::{Id, version};
use crate::plan::Rule;
use crate::store::{Error, Reason};

/// A rule that the trigger has set off, whether or not a copy exists just now.
pub(super) struct Binding {
    pub(super) rule: Str,
    cause: Cause,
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

/// What the evaluations of one rule came to.
#[derive(Default)]
struct Findings {
    desired: Vec<Desired>,
    /// The causes for which `desired` is complete.
    complete: Vec<Cause>,
    /// The first cause under which the rule applies, or would with its source.
    applies: Option<Cause>,
    /// The reads that gave a source, or found none.
    sources: Vec<Read>,
    missing: Vec<Id>,
    cached: bool,
    failure: Option<Error>,
    fired: Option<Evaluated>,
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
        (self.trigger.id, self.trigger.version) = (Some(Id::of(&sight.object)), version(&sight.object));
        let mut findings = self.find(rule, sight, prompt, &owned, Reach::Sources(self.cx.follows.clone())).await?;
        // Nothing is deleted on the word of a cache.
        if owned.iter().any(|copy| findings.dooms(copy, rule, prompt)) {
            if !sight.fresh {
                let now = self.look(&Id::of(&sight.object)).await?;
                if now.is_none_or(|now| version(&now.object) != version(&sight.object)) {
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
            let replaced = known
                .origin
                .as_ref()
                .and_then(|origin| origin.source.as_ref())
                .is_none_or(|it| !findings.missing.contains(it));
            if result.is_ok() || !replaced {
                result = Error::worse(result, self.delete(id, known).await);
            }
        }
        let result = Error::worse(findings.failure.map_or(Ok(()), Err), result);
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
            let evaluated = evaluate(self.cx.api(), &rule.entry, &request, reach, self.seed(rule, "")).await?;
            for desired in self.desired(rule, &request, &cause, &evaluated) {
                self.cx.copies.adopt(&desired).await?;
            }
            if evaluated.trouble.is_some() {
                return evaluated.failure();
            }
            if evaluated.passed() || !rule.entry.reads.contains(Reads::OPERATION) {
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

    fn binding(&self, rule: &Rule) -> Option<&Binding> {
        self.trigger.bindings.iter().find(|binding| binding.rule == *rule.name())
    }

    async fn retire(&mut self, rule: &Rule) -> Result<(), Error> {
        self.trigger.gone = true;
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

    /// Evaluates the request that fired, and replays the cause of each copy that this leaves unaccounted for.
    async fn find(
        &mut self,
        rule: &Rule,
        sight: &Sight,
        prompt: Prompt<'_>,
        owned: &[(Id, Known)],
        reach: Reach,
    ) -> Result<Findings, Error> {
        let (mut findings, mut tried, seed) = (Findings::default(), Vec::new(), self.seed(rule, ""));
        if let Some(request) = prompt.fired {
            let cause = Cause::of(request, rule);
            let evaluated = evaluate(self.cx.api(), &rule.entry, request, reach.clone(), seed).await?;
            self.weigh(&mut findings, rule, request, &cause, &evaluated, prompt.changed);
            findings.fired = Some(evaluated);
            tried.push(cause);
        }
        let bound = self.binding(rule).map(|binding| (None, binding.cause.clone()));
        let causes = owned.iter().flat_map(|(id, known)| causes(known).into_iter().map(move |cause| (Some(id), cause)));
        for (copy, cause) in causes.chain(bound) {
            let accounted = copy.map_or(findings.applies.is_some(), |copy| findings.desires(copy));
            let request = cause.replay(rule, &sight.api, &sight.object);
            let Some(request) = request.filter(|_| !accounted && !tried.contains(&cause)) else { continue };
            let evaluated = evaluate(self.cx.api(), &rule.entry, &request, reach.clone(), seed).await?;
            // A replay has no old object, so a rule that reads one and does not apply proves nothing.
            if !rule.entry.reads.contains(Reads::OLD_OBJECT) || evaluated.passed() || evaluated.outcomes.is_empty() {
                self.weigh(&mut findings, rule, &request, &cause, &evaluated, prompt.changed);
            }
            tried.push(cause);
        }
        Ok(findings)
    }

    fn weigh(
        &mut self,
        findings: &mut Findings,
        rule: &Rule,
        request: &Request,
        cause: &Cause,
        evaluated: &Evaluated,
        changed: bool,
    ) {
        let desired = self.desired(rule, request, cause, evaluated);
        let (failure, sound) = (evaluated.failure(), evaluated.trouble.is_none());
        let lacking = failure.is_err() && sound && evaluated.missing().next().is_some();
        let skipped =
            evaluated.outcomes.iter().all(|it| it.status() == Status::Skip && it.verdict.exceptions.is_empty());
        // A condition on outside data, such as that the copy does not exist, is heeded only when the trigger changes.
        let withdrawn = skipped && (changed || !evaluated.outside) && !rule.entry.reads.contains(Reads::OLD_OBJECT);
        let unmatched = evaluated.outcomes.is_empty() && (changed || !evaluated.outside);
        if sound && (withdrawn || unmatched || (evaluated.passed() && failure.is_ok())) {
            findings.complete.push(cause.clone());
        }
        if evaluated.passed() || failure.is_err() {
            findings.applies.get_or_insert_with(|| cause.clone());
            let is_source = |read: &&Read| {
                let mut sources = desired.iter().filter_map(|desired| desired.origin.source.as_ref());
                read.objects.is_empty() || sources.any(|source| read.query.covers(source))
            };
            findings.sources.extend(evaluated.reads.iter().filter(is_source).cloned());
        }
        if sound {
            findings.missing.extend(evaluated.missing());
        }
        findings.cached |= evaluated.reads.iter().any(|read| read.cached.is_some());
        findings.failure = findings.failure.take().or(failure.err().filter(|_| !lacking));
        let fresh: Vec<_> = desired.into_iter().filter(|desired| !findings.desires(&desired.id)).collect();
        findings.desired.extend(fresh);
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

fn causes(known: &Known) -> Vec<Cause> {
    known.origin.as_ref().map_or_else(|| Cause::guesses().into(), |origin| vec![origin.cause.clone()])
}

impl Findings {
    fn desires(&self, copy: &Id) -> bool {
        self.desired.iter().any(|desired| desired.id == *copy)
    }

    fn dooms(&self, (id, known): &(Id, Known), rule: &Rule, prompt: Prompt<'_>) -> bool {
        let complete = causes(known).iter().all(|cause| self.complete.contains(cause));
        !self.desires(id)
            && match &known.origin {
                Some(origin) => {
                    let orphaned = origin.source.as_ref().is_some_and(|source| self.missing.contains(source));
                    origin.definition == rule.definition && (complete || orphaned)
                }
                // Kyverno may have left it in place on purpose, unless the trigger has only now stopped matching.
                None => complete && prompt.changed && self.applies.is_none(),
            }
    }
}
