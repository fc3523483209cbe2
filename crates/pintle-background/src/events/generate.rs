//! Generates objects that are then left alone.

use futures::{StreamExt, stream};
use pintle_engine::Effect;

use super::Events;
use super::run::{Event, RuleProgress};
use crate::evaluate::{Chance, Reach};
use crate::generated::{Cause, Generator, Manifest, labels, seed};
use crate::history::{Attribution, Verb};
use crate::keys::Keys;
use crate::plan::Rule;
use crate::{Error, Notice};

const CONCURRENT_WRITES: usize = 8;

impl Events {
    pub(super) async fn generate(
        &self,
        rule: &Rule,
        event: &Event<'_>,
        progress: &mut RuleProgress,
    ) -> Result<(), Error> {
        let (cx, request) = (&self.shared.cx, event.request);
        let keys = &cx.keyring.keys().await?;
        let chance = Chance {
            seed: seed(keys, rule, request.subject().uid(), event.name),
            clock: event.time,
        };
        let evaluated = cx.api.run(Reach::Server, rule, request, chance).await?;
        let generator = Generator {
            rule,
            request,
            cause: &Cause::of(request, rule),
            keys,
            seed: chance.seed,
        };
        let mut manifests = generator.manifests(&evaluated);
        manifests.retain(|manifest| !progress.written.contains(&manifest.id));
        // A source is often applied a moment after its trigger.
        let lacks_source = evaluated.outcomes.iter().any(|outcome| {
            matches!(&outcome.verdict.effect, Effect::PartlyGenerated(partial) if !partial.missing_sources.is_empty())
        });
        let mut result = evaluated.failure().map_err(|it| {
            if lacks_source {
                Error::Unavailable(it.to_string())
            } else {
                it
            }
        });
        (progress.has_failed_whole, progress.failed) = (result.is_err(), Default::default());
        // Kinds are written in order, since one may need another.
        for of_kind in manifests.chunk_by(|left, right| left.id.kind == right.id.kind) {
            let writes: Vec<_> = of_kind
                .iter()
                .map(|manifest| self.create(rule, manifest, keys, event))
                .collect();
            let written: Vec<_> = stream::iter(writes).buffered(CONCURRENT_WRITES).collect().await;
            for (manifest, written) in of_kind.iter().zip(written) {
                let written = written.map_err(|error| error.masked(&manifest.id, &manifest.secrecy));
                if written.is_ok() {
                    &mut progress.written
                } else {
                    &mut progress.failed
                }
                .insert(manifest.id.clone());
                result = Error::worse(result, written);
            }
        }
        evaluated.publish(cx, request, &result);
        result
    }

    async fn create(&self, rule: &Rule, manifest: &Manifest, keys: &Keys, event: &Event<'_>) -> Result<(), Error> {
        let cx = &self.shared.cx;
        let object = manifest.stamped(rule, &manifest.origin, keys);
        let reapplies = rule.generation().is_some_and(|generation| generation.reapplies);
        let live = cx.api.get(&manifest.id).await?;
        if live
            .as_ref()
            .is_some_and(|live| !(reapplies && labels::hand_over(live, &rule.entry.policy.id)))
        {
            return Ok(());
        }
        let attribution = Attribution {
            source: manifest.origin.source.clone(),
            ..event.attribution(rule)
        };
        cx.check_pause(&attribution.actor)?;
        self.shared.chains.writing(&manifest.id, event.depth);
        let written = if rule.uses_server_side_apply() {
            cx.api.apply(&object).await
        } else {
            cx.api.create(&object).await
        };
        match written {
            Ok(stored) if live.as_ref().is_some_and(|live| live.revision() == stored.revision()) => {}
            Ok(stored) => {
                let verb = if live.is_some() { Verb::Updated } else { Verb::Created };
                cx.record(
                    verb,
                    &stored,
                    Attribution {
                        keys: Vec::new(),
                        ..attribution
                    },
                );
                cx.tell(Notice::Wrote {
                    entry: &rule.entry,
                    object: &stored,
                    secrecy: &manifest.secrecy,
                });
            }
            Err(error) if error.is(|cause| cause.is_already_exists() || cause.is_namespace_terminating()) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
