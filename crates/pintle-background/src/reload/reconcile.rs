//! One workload's turn.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pintle_value::Value;

use super::baseline::Source;
use super::follows::{Follows, Interest};
use super::marks::{self, Marks, Method};
use super::options::{CSI, IGNORE, MATCH};
use super::workloads::Workload;
use super::{Reloader, Row};
use crate::annotated::{Outcome, Summary};
use crate::id::slim;
use crate::queue::Key;
use crate::status::Problem;
use crate::sync::decide::{Action, Difference, Facts, Live, Owner, Write, decide};
use crate::{Error, Id};

/// How often a workload is read in one turn while it keeps changing.
const ATTEMPTS: usize = 3;
/// Reloader does not notice every kind of restart that another has made, so for those kinds it is given time to go first.
const HEAD_START: Duration = Duration::from_secs(2);
/// The same, when its Deployment is seen. It makes five calls a second.
const HEAD_START_IF_SEEN: Duration = Duration::from_secs(60);

impl Reloader<'_> {
    pub(super) async fn reconcile(&self, key: Key) -> Result<Outcome, Error> {
        self.finish_job(&key).await?;
        if !self.has_listed(&key) {
            return Ok(Outcome::default());
        }
        let workload = self.workloads.lock().get(&key);
        let mut object = workload
            .as_ref()
            .map(|workload| workload.object.unpack())
            .unwrap_or_default();
        if self.is_ahead_of_watch(&key, &object).await? {
            return Ok(Outcome::managed());
        }
        let Some(workload) = workload else {
            self.rows.set(&key, self.rows.get(&key).filter(|row| row.job.is_some()));
            return Ok(Outcome::default());
        };
        for _ in 0..ATTEMPTS {
            match self.converge(&key, &workload, &object).await {
                Err(error) if error.is(pintle_cluster::Error::is_conflict) => {}
                done => {
                    let fault = workload.follows.fault.clone();
                    let problem = fault.map(|fault| Problem::of(Arc::clone(&key), &Error::Annotation(fault)));
                    return Ok(Outcome {
                        is_managed: true,
                        problem,
                        again: done?,
                    });
                }
            }
            // Only its status may be newer. For any other change, its watch event brings another turn.
            match self.cx.api.get(&key).await? {
                Some(live) if is_same(&live, &object) => object = slim(live),
                _ => break,
            }
        }
        Err(Error::Stale(key.to_string()))
    }

    /// Before then, a source or a Job that has not been listed would be taken not to exist.
    fn has_listed(&self, key: &Id) -> bool {
        let any = |kind: &str| Id::new("", kind, &key.namespace, "");
        self.options
            .source_kinds()
            .all(|source| self.sources.watches.has_listed(&any(source.kind)))
            && self.watches.has_listed(key)
            && (key.kind != "CronJob" || self.watches.has_listed(&any("Job")))
    }

    /// Says when the workload needs its next turn.
    async fn converge(&self, key: &Key, workload: &Workload, object: &Value) -> Result<Option<Duration>, Error> {
        let stored = self.rows.get(key).unwrap_or_default();
        let mut row = if stored.uid == object.uid() {
            stored
        } else {
            Row {
                uid: object.uid().into(),
                job: stored.job,
                ..Row::default()
            }
        };
        let sources = self.sources_of(key, &workload.follows, &row);
        let mut changed = row.baseline.compare(sources, workload.since, self.options);
        let marks = self.marks(key, object);
        for source in changed.extract_if(.., |source| self.needs_no_restart(object, &marks, source)) {
            row.baseline.accept(&source);
        }
        self.rows.set(key, Some(row.clone()));

        let owned = |difference| Live::Present(Owner::Adoptable, difference);
        let live = match object.kind() {
            _ if object.is_terminating() => Live::Terminating,
            _ if changed.is_empty() => owned(Difference::None),
            "CronJob" => Live::Absent,
            "Job" => owned(Difference::Immutable),
            _ => owned(Difference::Changes),
        };
        let Action::Write(write) = decide(Facts::WANTED, live) else {
            return self.end_pause(object).await;
        };
        let restarted = match self.head_start(object, write, &changed) {
            Some(wait) => Ok(Some(wait)),
            None => self
                .restart(key, write, object, &changed, &marks, row)
                .await
                .map(|()| None),
        };
        // A restart that waits or fails does not prolong a pause.
        match restarted {
            Ok(None) => Ok(None),
            Ok(wait) => Ok(self.end_pause(object).await?.into_iter().chain(wait).min()),
            Err(error) if error.is_race() => Err(error),
            Err(error) => {
                self.end_pause(object)
                    .await?
                    .into_iter()
                    .for_each(|left| self.work.add_after(key, left));
                Err(error)
            }
        }
    }

    /// Those that it references, those that fit its patterns, and those that it remembers.
    fn sources_of(&self, key: &Id, follows: &Follows, row: &Row) -> Vec<Source> {
        let namespace = key.namespace.as_str();
        let mut ids: BTreeSet<_> = follows.references(namespace).collect();
        for (kind, name) in row.baseline.sources() {
            let source = self.options.source_kinds().find(|source| source.kind == kind);
            ids.extend(source.map(|source| Id::new(source.api_version, kind, namespace, name)));
        }
        if follows.has_patterns() {
            let named = self
                .sources
                .find(Some(namespace), |id, _| follows.interest(id).is_some());
            ids.extend(
                named
                    .iter()
                    .chain(&self.classes.lock().names(namespace))
                    .map(|id| Id::clone(id)),
            );
        }
        let is_in_scope = self.options.namespace_selector.is_empty() || {
            let stored = self.cx.api.cluster.namespaces().get("", namespace);
            stored.is_some_and(|stored| self.options.namespace_selector.matches(stored.unpack().labels()))
        };
        let source = |id: Id| {
            let interest = follows.interest(&id)?;
            let summary = match id.api_version.as_str() {
                // Whether a class exists says nothing about what Pods have mounted.
                CSI => Some(self.classes.lock().get(&id).unwrap_or_default()),
                _ => self.sources.get(&id),
            };
            let is_followed = is_in_scope
                && summary
                    .as_ref()
                    .map_or_else(|| row.baseline.was_followed(&id), |it| self.allows(it, interest));
            Some(Source {
                id,
                summary,
                is_followed,
            })
        };
        ids.into_iter().filter_map(source).collect()
    }

    fn allows(&self, source: &Summary, interest: Interest) -> bool {
        let says = |key| self.options.annotation(&source.annotations, key) == Some("true");
        !says(IGNORE)
            && (interest == Interest::Always || says(MATCH))
            && self.options.source_selector.matches(&source.labels)
    }

    fn marks(&self, key: &Id, object: &Value) -> Marks {
        match object.kind() {
            "CronJob" => self.workloads.lock().runs(key),
            _ => Method::of(object, self.options).read(object),
        }
    }

    fn needs_no_restart(&self, object: &Value, marks: &Marks, source: &Source) -> bool {
        let changed = source.change().map(|change| change.time.as_second());
        let was_restarted = Method::of(object, self.options) == Method::RestartAt
            && changed
                .zip(marks::restarted_by_other(object))
                .is_some_and(|(changed, restarted)| restarted >= changed);
        // Its next Job reads the new data anyway.
        let is_suspended = object.kind() == "CronJob" && object["spec"]["suspend"] == Value::Bool(true);
        was_restarted || is_suspended || marks.contains(&(source.variable(), source.hash()))
    }

    /// How much of Reloader's head start is left. Both write the same variable, so that needs none.
    fn head_start(&self, object: &Value, write: Write, changed: &[Source]) -> Option<Duration> {
        if write == Write::Update && Method::of(object, self.options) == Method::Variables {
            return None;
        }
        let whole = if self.workloads.lock().has_reloader() {
            HEAD_START_IF_SEEN
        } else {
            HEAD_START
        };
        let passed = changed
            .iter()
            .filter_map(Source::change)
            .map(|change| change.seen.elapsed())
            .max()?;
        (passed < whole).then(|| whole - passed)
    }
}

/// Whether two states of a workload differ at most in what has no bearing on its restarts.
pub(super) fn is_same(left: &Value, right: &Value) -> bool {
    (left.uid(), left.generation(), left.annotations()) == (right.uid(), right.generation(), right.annotations())
}
