//! Carries out a restart that is due.

use pintle_value::Value;

use super::baseline::Observed;
use super::jobs::Jobs;
use super::marks::Method;
use super::options::CSI;
use super::sources::Source;
use super::{Reloader, Row, pause_period};
use crate::annotated::{HashedObject, sha1};
use crate::history::{Attribution, Verb};
use crate::queue::Key;
use crate::restart::pace::Pace;
use crate::restart::{Hold, Restart};
use crate::sync::decide::Write;
use crate::{Error, reflect};

pub(super) struct DueRestart<'a> {
    pub(super) reloader: &'a Reloader<'a>,
    pub(super) key: &'a Key,
    pub(super) workload: &'a Value,
    /// The sources that call for it.
    pub(super) changed: &'a [Source],
    /// The workload's marks and revisions before the restart.
    pub(super) observed: &'a Observed<'a>,
}

impl DueRestart<'_> {
    /// Fails with [`Error::Held`] if the restart has to wait.
    pub(super) async fn run(&self, write: Write, mut row: Row) -> Result<(), Error> {
        let Self {
            reloader,
            key,
            workload,
            changed,
            observed,
        } = *self;
        let cx = reloader.cx;
        if workload["spec"]["concurrencyPolicy"] == "Forbid" && !workload["status"]["active"].items().is_empty() {
            return Err(Hold::Running.into());
        }
        let pause = pause_period::period(workload, reloader.options)?;
        let times = changed
            .iter()
            .map(|source| source.change().map_or(reloader.started, |change| change.time));
        let request = Restart {
            actor: &reloader.queue.actor,
            workload,
            pace: self.pace()?,
            changed: times.min(),
            pause,
        };
        reloader.scheduler.admit(&request).await?;

        for source in changed {
            // A mark that is neither the old nor the new hash may be for data that our watch has not shown yet.
            let is_unexpected =
                |(name, hash): &(_, _)| *name == source.variable() && Some(hash) != row.baseline.hash(source);
            if write != Write::Update || observed.marks.iter().any(is_unexpected) {
                self.check_current(source).await?;
            }
        }

        let now = cx.api.now();
        let method = Method::of(workload, reloader.options);
        let mut marked = workload.clone();
        for source in changed {
            marked = method.write(marked, &source.id, &source.hash(), now);
        }
        let jobs = Jobs::new(reloader, key);
        if write == Write::Replace {
            // The baseline moves once the new Job shows with its marks.
            return jobs.replace(workload, &marked, self.attribution()).await;
        }
        for source in changed {
            row.baseline.accept(source, observed);
        }
        if write == Write::Create {
            return jobs.run_cron_job(&marked, row, self.attribution()).await;
        }
        pause_period::begin(&mut marked, pause, now, reloader.options);
        cx.pauses().check(&reloader.queue.actor)?;
        let stored = cx.api.replace(&marked).await?;
        reloader.rows.set(key, Some(row));
        cx.history_writer().record(Verb::Restarted, &stored, self.attribution());
        Ok(())
    }

    /// What the workload and its sources ask for. The readers of a reflected copy also obey the original, and are
    /// counted together with the readers of all its copies.
    fn pace(&self) -> Result<Pace, Error> {
        let mut pace = Pace::default();
        for Source { id, cached, .. } in self.changed {
            pace.read(self.key, self.workload.annotations(), id)?;
            let Some(cached) = cached else { continue };
            pace.read(id, &cached.annotations, id)?;
            if let Some((original_id, original)) =
                reflect::original(self.reloader.cx, self.reloader.sources, id, cached)
            {
                pace.read(&original_id, &original.annotations, &original_id)?;
            }
        }
        Ok(pace)
    }

    /// Fails unless the API server has the same data for the source as the cache.
    async fn check_current(&self, source: &Source) -> Result<(), Error> {
        if source.id.api_version == CSI {
            return Ok(());
        }
        let live = self.reloader.cx.api.get(&source.id).await?;
        let hash = live.map_or_else(|| sha1(Vec::new()), |live| HashedObject::of(&live).hash);
        if hash == source.hash() {
            Ok(())
        } else {
            Err(Error::Stale(source.id.to_string()))
        }
    }

    /// The first source is named as the trigger, and the reason names them all.
    fn attribution(&self) -> Attribution {
        let describe = |source: &Source| match (&source.cached, source.change()) {
            (None, _) => format!("{} was deleted", source.id),
            (_, None) => format!("{} changed while Pintle was not watching", source.id),
            (_, Some(change)) if change.is_creation => format!("{} was created", source.id),
            _ => format!("{} changed", source.id),
        };
        let trigger = self.changed.first();
        let change = trigger.and_then(Source::change);
        Attribution {
            trigger: trigger.map(|source| source.id.clone()),
            keys: change.map(|change| change.keys.clone()).unwrap_or_default(),
            user: change.map(|change| change.manager.clone()).unwrap_or_default(),
            reason: self.changed.iter().map(describe).collect::<Vec<_>>().join(", ").into(),
            ..Attribution::new(self.reloader.queue.actor.clone())
        }
    }
}
