//! One copy's turn, up to the decision.

use std::sync::Arc;

use pintle_value::Value;

use super::offer::{Answer, Offer};
use super::{Reflector, copy, namespace};
use crate::annotated::{Outcome, Summary};
use crate::queue::Key;
use crate::rehearsal::is_bookkeeping;
use crate::status::{Problem, State};
use crate::sync::decide::{
    Action, Difference, Evaluation, Facts, Keep, Live, Owner, Release, RuleState, TriggerState, decide,
};
use crate::{Error, Id};

/// How far a chain of copies is followed in search of a circle.
const LONGEST_CHAIN: usize = 16;
/// Whoever creates a Secret of one of these types gets an identity in the cluster.
const CREDENTIALS: [&str; 2] = ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"];

/// All that a decision about one copy rests on.
pub(super) struct Case<'a> {
    pub(super) copy: &'a Key,
    pub(super) source_id: &'a Id,
    pub(super) source: Option<&'a Summary>,
    pub(super) live: Option<&'a Summary>,
    pub(super) namespace: &'a Value,
}

impl Case<'_> {
    pub(super) fn is_automatic(&self) -> bool {
        self.live
            .is_none_or(|live| !self.is_named_by(live) || copy::is_automatic(self.copy, live, self.source_id))
    }

    fn is_named_by(&self, live: &Summary) -> bool {
        copy::source_of(self.copy, &live.annotations).is_ok_and(|named| named.as_ref() == Some(self.source_id))
    }

    fn evaluation(&self) -> Evaluation {
        let Some(source) = self.source else {
            return Evaluation::SourceMissing;
        };
        let Some(offer) = Offer::read(&source.annotations) else {
            return Evaluation::Unwanted;
        };
        let (name, labels) = (&self.copy.namespace, self.namespace.labels());
        let answer = match self.is_automatic() {
            true if self.copy.name != self.source_id.name => Answer::No,
            true if CREDENTIALS.contains(&source.kind.as_str()) => offer.pushes_to(name, labels).min(Answer::Unknown),
            true => offer.pushes_to(name, labels),
            false => offer.allows(name, labels),
        };
        match answer {
            Answer::Yes => Evaluation::Wanted,
            Answer::Unknown => Evaluation::Undecided,
            Answer::No => Evaluation::Unwanted,
        }
    }
}

impl Reflector<'_> {
    pub(super) async fn reconcile(&self, key: Key) -> Result<Outcome, Error> {
        if !self.sources.watches.has_listed(&key) {
            return Ok(Outcome::default());
        }
        let (live, namespace) = (self.sources.get(&key), namespace(self.cx, &key.namespace));
        let is_reserved = is_bookkeeping(&key, &self.cx.options.namespace)
            || *key
                == Id::new(
                    "v1",
                    "ConfigMap",
                    &self.cx.options.namespace,
                    &self.cx.api.cluster.options().config_map,
                );
        if is_reserved || self.options.excludes(&key.namespace) || namespace.is_terminating() {
            return Ok(self.forget(&key));
        }
        let named = live
            .as_ref()
            .map_or(Ok(None), |live| copy::source_of(&key, &live.annotations))?;
        if named.is_some() && self.is_in_circle(&key) {
            return Err(Error::Annotation("`reflects` leads back to this very object".into()));
        }
        let mut outcome = match named.or_else(|| self.pusher(&key, &namespace)) {
            None => self.forget(&key),
            Some(source_id) => {
                let source = self.sources.get(&source_id);
                let (source, live) = (source.as_deref(), live.as_deref());
                let case = Case {
                    copy: &key,
                    source_id: &source_id,
                    source,
                    live,
                    namespace: &namespace,
                };
                match self.decide(&case) {
                    action @ (Action::Write(_) | Action::Delete) => self.write(&case, action).await?,
                    action => self.leave(&case, action),
                }
            }
        };
        if let Some(problem) = live.and_then(|live| self.problem_as_source(&key, &live)) {
            outcome = Outcome {
                is_managed: true,
                problem: Some(problem),
                ..outcome
            };
        }
        Ok(outcome)
    }

    pub(super) fn decide(&self, case: &Case<'_>) -> Action {
        let (evaluation, is_automatic) = (case.evaluation(), case.is_automatic());
        let is_refused = matches!(evaluation, Evaluation::Unwanted | Evaluation::SourceMissing);
        let is_permitted = self.options.takes_from(&case.source_id.namespace);
        let facts = Facts {
            rule: if is_refused && !is_automatic {
                RuleState::Orphaning
            } else {
                RuleState::Synchronizing
            },
            trigger: if is_permitted {
                TriggerState::Present
            } else {
                TriggerState::Excluded
            },
            evaluation,
            ..Facts::WANTED
        };
        let live = match case.live {
            None => Live::Absent,
            Some(live) if live.is_terminating => Live::Terminating,
            Some(live) if !case.is_named_by(live) => Live::Present(Owner::User, Difference::Changes),
            Some(live) => {
                let is_owned = self.owned.get(case.copy).as_ref() == Some(&live.uid);
                let difference = match case.source {
                    Some(source) if !self.is_as_written(case.copy, live, source) => {
                        copy::difference(live, source, is_automatic)
                    }
                    _ => Difference::None,
                };
                Live::Present(if is_owned { Owner::Policy } else { Owner::Adoptable }, difference)
            }
        };
        decide(facts, live)
    }

    /// Carries out a decision that needs no call.
    pub(super) fn leave(&self, case: &Case<'_>, action: Action) -> Outcome {
        let source = case.source_id;
        let (state, cause, remedy) = match (action, case.live.zip(case.source)) {
            (Action::Keep(Keep::InSync), Some((live, source))) => {
                self.settle(case, live, source, false);
                return Outcome::managed();
            }
            (Action::Keep(Keep::Wait), _) => (State::Pending, "it is being deleted".into(), ""),
            (Action::Keep(Keep::Conflict), _) => (
                State::Conflict,
                format!("it is no copy of {source}, which would be copied to its place"),
                "delete it, or leave its namespace out of the source's annotations",
            ),
            (Action::Keep(_), _) if case.live.is_some() => (
                State::Failing,
                format!("it is kept as it is, since {source} has a fault"),
                "see the source's events",
            ),
            // Whoever asks for a source need not be allowed to know whether it exists.
            (Action::Release(Release::Orphaned), _) => (
                State::Failing,
                format!("{source} does not exist, or does not allow this namespace"),
                "correct `reflects` on the copy, or `reflection-allowed` on the source",
            ),
            (Action::Release(Release::Excluded), _) => (State::Failing, not_a_source(source), SOURCE_REMEDY),
            (Action::Release(Release::Unproven), Some((live, _))) if !case.is_named_by(live) => {
                return self.forget(case.copy);
            }
            (Action::Release(Release::Unproven), _) => (
                State::Conflict,
                format!("{source} does not ask for it, but Pintle has no record of it and keeps it"),
                "delete it, or remove its `reflects` annotation",
            ),
            _ => return self.forget(case.copy),
        };
        if matches!(action, Action::Release(_)) {
            self.forget(case.copy);
        }
        Outcome {
            problem: Some(Problem::new(Arc::clone(case.copy), state, &cause, remedy)),
            ..Outcome::managed()
        }
    }

    fn forget(&self, copy: &Key) -> Outcome {
        self.owned.set(copy, None);
        self.settled.lock().remove(copy);
        Outcome::default()
    }

    /// The source that wants an automatic copy here. Of several, the one whose namespace sorts first.
    fn pusher(&self, copy: &Id, namespace: &Value) -> Option<Id> {
        let pushing = self.pushing.lock();
        let namesakes = pushing
            .iter()
            .filter(|(source, _)| (&source.kind, &source.name) == (&copy.kind, &copy.name));
        let mut others = namesakes.filter(|(source, _)| source.namespace != copy.namespace && !namespace.is_null());
        let found = others.find(|(_, offer)| offer.pushes_to(&copy.namespace, namespace.labels()) == Answer::Yes);
        found.map(|(source, _)| Id::clone(source))
    }

    fn is_in_circle(&self, copy: &Id) -> bool {
        let next = |id: &Id| copy::source_of(id, &self.sources.get(id)?.annotations).ok()?;
        std::iter::successors(next(copy), next)
            .take(LONGEST_CHAIN)
            .any(|id| id == *copy)
    }

    fn problem_as_source(&self, key: &Key, summary: &Summary) -> Option<Problem> {
        let offer = Offer::read(&summary.annotations)?;
        let failing = |cause: &str, remedy| Problem::new(Arc::clone(key), State::Failing, cause, remedy);
        if let Some(fault) = offer.fault() {
            return Some(Problem::of(Arc::clone(key), &Error::Annotation(fault.into())));
        }
        if offer.is_automatic() && !self.options.takes_from(&key.namespace) {
            return Some(failing(&not_a_source(key), SOURCE_REMEDY));
        }
        (offer.is_automatic() && CREDENTIALS.contains(&summary.kind.as_str())).then(|| {
            failing(
                "a Secret of its type is not copied automatically",
                "make a direct copy of another type",
            )
        })
    }
}

const SOURCE_REMEDY: &str = "add that namespace to the chart's pintle.reflect.sourceNamespaces";

fn not_a_source(source: &Id) -> String {
    format!("nothing may be copied from the namespace {}", source.namespace)
}
