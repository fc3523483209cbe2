//! Carries out a restart that is due.

use pintle_value::Value;

use super::baseline::Source;
use super::marks::{Marks, Method};
use super::options::CSI;
use super::{Reloader, Row};
use crate::Error;
use crate::annotated::{Summary, sha1};
use crate::history::{Attribution, Verb};
use crate::queue::Key;
use crate::reflect;
use crate::restart::pace::Pace;
use crate::restart::{Hold, Restart};
use crate::sync::decide::Write;

impl Reloader<'_> {
    pub(super) async fn restart(
        &self,
        key: &Key,
        write: Write,
        object: &Value,
        changed: &[Source],
        marks: &Marks,
        mut row: Row,
    ) -> Result<(), Error> {
        if object["spec"]["concurrencyPolicy"] == "Forbid" && !object["status"]["active"].items().is_empty() {
            return Err(Hold::Running.into());
        }
        let pause = self.pause_period(object)?;
        let first_change = changed
            .iter()
            .map(|source| source.change().map_or(self.started, |it| it.time))
            .min();
        let pace = self.pace(key, object, changed)?;
        let restart = Restart {
            actor: &self.work.actor,
            workload: object,
            pace,
            changed: first_change,
            pause,
        };
        self.scheduler.admit(&restart).await?;
        for source in changed {
            // A mark that is neither the old nor the new hash may be for data that our watch has yet to show.
            let is_foreign =
                |(name, hash): &(_, _)| *name == source.variable() && Some(hash) != row.baseline.hash(source);
            if write != Write::Update || marks.iter().any(is_foreign) {
                self.confirm(source).await?;
            }
        }

        let (method, now) = (Method::of(object, self.options), self.cx.api.now());
        let marked = changed.iter().fold(object.clone(), |it, source| {
            method.write(it, &source.id, &source.hash(), now)
        });
        let attribution = self.attribution(changed);
        if write == Write::Replace {
            return self.replace_job(key, object, &marked, attribution).await;
        }
        changed.iter().for_each(|source| row.baseline.accept(source));
        if write == Write::Create {
            return self.run_cron_job(key, &marked, row, attribution).await;
        }
        self.cx.check_pause(&self.work.actor)?;
        let stored = self.cx.api.replace(&self.paused_for(marked, pause)).await?;
        self.rows.set(key, Some(row));
        self.cx.record(Verb::Restarted, &stored, attribution);
        Ok(())
    }

    /// A copy's readers also keep to what its source asks for, and are counted with the readers of all its copies.
    fn pace(&self, key: &Key, object: &Value, changed: &[Source]) -> Result<Pace, Error> {
        let mut pace = Pace::default();
        for Source { id, summary, .. } in changed {
            pace.read(key, object.annotations(), id)?;
            let Some(summary) = summary else { continue };
            pace.read(id, &summary.annotations, id)?;
            if let Some((origin, original)) = reflect::origin(self.cx, self.sources, id, summary) {
                pace.read(&origin, &original.annotations, &origin)?;
            }
        }
        Ok(pace)
    }

    /// Fails unless the server has the source as the watch has shown it.
    async fn confirm(&self, source: &Source) -> Result<(), Error> {
        if source.id.api_version == CSI {
            return Ok(());
        }
        let live = self.cx.api.get(&source.id).await?;
        let hash = live.map_or_else(|| sha1(Vec::new()), |live| Summary::of(&live).hash);
        if hash == source.hash() {
            Ok(())
        } else {
            Err(Error::Stale(source.id.to_string()))
        }
    }

    fn attribution(&self, changed: &[Source]) -> Attribution {
        let change = changed.first().and_then(Source::change);
        let what = |source: &Source| match (&source.summary, source.change()) {
            (None, _) => format!("{} was deleted", source.id),
            (_, None) => format!("{} changed while Pintle was not watching", source.id),
            (_, Some(change)) if change.is_creation => format!("{} was created", source.id),
            _ => format!("{} changed", source.id),
        };
        Attribution {
            trigger: changed.first().map(|source| source.id.clone()),
            keys: change.map(|change| change.keys.clone()).unwrap_or_default(),
            user: change.map(|change| change.manager.clone()).unwrap_or_default(),
            reason: changed.iter().map(what).collect::<Vec<_>>().join(", ").into(),
            ..Attribution::new(self.work.actor.clone())
        }
    }
}
