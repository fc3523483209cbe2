//! Writes or deletes a copy, once direct reads have led to the same decision as the watches.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use pintle_cluster::backoff::Backoff;
use pintle_value::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::reconcile::Case;
use super::{Reflector, copy};
use crate::annotated::{Outcome, Summary};
use crate::delete::{self, Proof};
use crate::history::{Attribution, Verb};
use crate::id::slim;
use crate::queue::Key;
use crate::sync::decide::{Action, Write};
use crate::{Error, Id};

/// A repair that comes sooner than this after the last one is taken for a fight with another controller, and slows down.
const CALM: Duration = Duration::from_secs(120);

/// A copy as it was when it was last right.
#[derive(Clone, Copy)]
pub(super) struct Settled {
    source: u64,
    revision: u64,
    repairs: Backoff,
    next_repair: Instant,
}

type Read = OnceCell<Option<(Value, Summary)>>;

/// The sources that copies are being written from, by the revision that was asked for. The turns of a fan-out share one
/// read, and the data is dropped with the last of them.
#[derive(Default)]
pub(super) struct Reads(Mutex<BTreeMap<(Id, u64), Weak<Read>>>);

impl Reads {
    fn share(&self, source: &Id, revision: u64) -> Arc<Read> {
        let mut reads = self.0.lock();
        reads.retain(|_, read| read.strong_count() > 0);
        let slot = reads.entry((source.clone(), revision)).or_default();
        let read = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&read);
        read
    }
}

impl Reflector<'_> {
    /// `case` and `action` are by the watches.
    pub(super) async fn write(&self, case: &Case<'_>, action: Action) -> Result<Outcome, Error> {
        self.cx.check_pause(&self.work.actor)?;
        if matches!(action, Action::Delete | Action::Write(Write::Replace)) {
            return self.delete(case).await;
        }
        let settled = self.settled.lock().get(case.copy).copied();
        if let Some(settled) = settled.filter(|it| Some(it.source) == case.source.map(copy::digest))
            && settled.next_repair > Instant::now()
        {
            return Ok(Outcome {
                again: Some(settled.next_repair - Instant::now()),
                ..Outcome::managed()
            });
        }
        let shared = self
            .reads
            .share(case.source_id, case.source.map_or(0, |source| source.revision));
        let read = async || {
            let source = self.cx.api.get(case.source_id).await?;
            Ok::<_, Error>(source.map(|source| (source.clone(), Summary::of(&source))))
        };
        let (source, summary) = shared
            .get_or_try_init(read)
            .await?
            .as_ref()
            .ok_or_else(|| stale(case.source_id))?;
        let case = Case {
            source: Some(summary),
            ..*case
        };
        if case.live.is_none() && settled.is_none() {
            match self.fill(&case, source, None).await {
                Err(error) if error.is_race() => {}
                done => return done,
            }
        }
        let live = self.cx.api.get(case.copy).await?.map(slim);
        let summary = live.as_ref().map(Summary::of);
        self.fill(
            &Case {
                live: summary.as_ref(),
                ..case
            },
            source,
            live,
        )
        .await
    }

    async fn fill(&self, case: &Case<'_>, source: &Value, live: Option<Value>) -> Result<Outcome, Error> {
        let (api, Some(summary)) = (&self.cx.api, case.source) else {
            return Err(stale(case.source_id));
        };
        let filled = |object| copy::filled(object, source, summary, case.is_automatic(), api.now());
        self.cx.check_pause(&self.work.actor)?;
        let (verb, written) = match (self.decide(case), live) {
            (Action::Write(Write::Create), _) => {
                (Verb::Created, api.create(&filled(copy::blank(case.copy, source))).await)
            }
            (Action::Write(Write::Update), Some(live)) => (Verb::Updated, api.replace(&filled(live)).await),
            (Action::Write(_) | Action::Delete, _) => return Err(stale(case.copy)),
            (action, _) => return Ok(self.leave(case, action)),
        };
        let stored = match written {
            Err(error) if error.is(pintle_cluster::Error::is_namespace_terminating) => return Ok(Outcome::default()),
            written => written?,
        };
        let is_repair = self
            .settled
            .lock()
            .get(case.copy)
            .is_some_and(|it| it.source == copy::digest(summary));
        let change = summary.changed_keys(case.live.unwrap_or(summary));
        let (verb, reason) = match (is_repair, case.live) {
            (true, None) => (Verb::Repaired, "it had been deleted"),
            (true, Some(_)) => (Verb::Repaired, "it had been edited"),
            (false, _) => (verb, ""),
        };
        self.cx.record(
            verb,
            &stored,
            Attribution {
                keys: change,
                ..self.attribution(case, reason)
            },
        );
        self.settle(case, &Summary::of(&stored), summary, is_repair);
        Ok(Outcome::managed())
    }

    /// A copy that must be replaced is made again in the turn that its deletion brings.
    async fn delete(&self, case: &Case<'_>) -> Result<Outcome, Error> {
        let (api, namespace) = (&self.cx.api, Id::new("v1", "Namespace", "", &case.copy.namespace));
        // The source is read last, so that what it says is at least as new as the copy.
        let Some(live) = delete::read(api, case.copy).await?.transpose() else {
            return Err(stale(case.copy));
        };
        let namespace = delete::read(api, &namespace).await?;
        let source = delete::read(api, case.source_id).await?;
        let (live_summary, source_summary) = (Summary::of(&live), source.as_ref().map(Summary::of));
        let namespace = namespace.as_ref().unwrap_or(Value::NULL);
        let case = &Case {
            source: source_summary.as_ref(),
            live: Some(&live_summary),
            namespace,
            ..*case
        };
        let reason = match (self.decide(case), source.as_ref().zip(case.source)) {
            (Action::Delete, None) => "its source was deleted",
            (Action::Delete, Some(_)) => "its source no longer asks for it",
            (Action::Write(Write::Replace), Some((object, summary))) => {
                api.check_recreation(&copy::filled(
                    copy::blank(case.copy, object),
                    object,
                    summary,
                    true,
                    api.now(),
                ))
                .await?;
                "it cannot be updated in place, and is created again"
            }
            // The watches are behind, and will bring another turn.
            _ => return Err(stale(case.copy)),
        };
        delete::delete(
            self.cx,
            Proof::by_source(&live, &source, self.attribution(case, reason)),
            None,
        )
        .await?;
        Ok(Outcome::default())
    }

    fn attribution(&self, case: &Case<'_>, reason: &str) -> Attribution {
        let source = Some(case.source_id.clone());
        Attribution {
            source,
            reason: reason.into(),
            ..Attribution::new(self.work.actor.clone())
        }
    }

    /// Notes that a copy is right, and that an automatic one is ours from now on.
    pub(super) fn settle(&self, case: &Case<'_>, live: &Summary, source: &Summary, was_repaired: bool) {
        self.owned.set(case.copy, case.is_automatic().then(|| live.uid.clone()));
        let (mut all, now) = (self.settled.lock(), Instant::now());
        let before = all.get(case.copy).filter(|before| now < before.next_repair + CALM);
        let (mut repairs, mut next_repair) = before.map_or((Backoff::RETRY, now), |it| (it.repairs, it.next_repair));
        if was_repaired {
            next_repair = now + repairs.delay();
        }
        let settled = Settled {
            source: copy::digest(source),
            revision: live.revision,
            repairs,
            next_repair,
        };
        all.insert(Arc::clone(case.copy), settled);
    }

    /// What admission made of our last write is accepted, or the copy would be written for ever.
    pub(super) fn is_as_written(&self, copy: &Key, live: &Summary, source: &Summary) -> bool {
        self.settled
            .lock()
            .get(copy)
            .is_some_and(|it| it.revision == live.revision && it.source == copy::digest(source))
    }
}

fn stale(id: &Id) -> Error {
    Error::Stale(id.to_string())
}
