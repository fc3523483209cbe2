//! Generates objects that are then left alone.

use futures::{StreamExt, stream};
use pintle_engine::{Effect, Outcome};

use super::run::{Event, RuleProgress};
use crate::evaluate::{self, ReadFrom, SeedAndClock};
use crate::generated::{Cause, Generator, Manifest, labels, seed};
use crate::history::{Attribution, Verb};
use crate::keys::Keys;
use crate::leader::Shared;
use crate::policy_version::Rule;
use crate::{Error, Notice};

const CONCURRENT_WRITES: usize = 8;

pub(super) async fn run(
    shared: &Shared,
    rule: &Rule,
    event: &Event<'_>,
    progress: &mut RuleProgress,
) -> Result<(), Error> {
    let cx = &shared.cx;
    let request = event.request;
    let keys = &cx.keyring.keys().await?;
    let seed_and_clock = SeedAndClock {
        seed: seed(keys, rule, request.subject().uid(), event.name),
        clock: event.time,
    };
    let evaluated = evaluate::run(&cx.api, ReadFrom::Server, rule, request, seed_and_clock).await?;
    let generator = Generator {
        rule,
        request,
        cause: &Cause::of(request, rule),
        keys,
        seed: seed_and_clock.seed,
    };
    let mut manifests = generator.manifests(&evaluated);
    manifests.retain(|manifest| !progress.written.contains(&manifest.id));
    let mut result = evaluated.failure();
    // A source is often applied a moment after its trigger, so its absence is worth retrying.
    if evaluated.outcomes.iter().any(lacks_source) {
        result = result.map_err(|error| Error::Unavailable(error.to_string()));
    }
    progress.has_failed_whole = result.is_err();
    progress.failed.clear();
    // Kinds are written in order, since one may need another.
    for of_kind in manifests.chunk_by(|left, right| left.id.kind == right.id.kind) {
        let writes: Vec<_> = of_kind
            .iter()
            .map(|manifest| create(shared, rule, manifest, keys, event))
            .collect();
        let results: Vec<_> = stream::iter(writes).buffered(CONCURRENT_WRITES).collect().await;
        for (manifest, written) in of_kind.iter().zip(results) {
            let Err(error) = written else {
                progress.written.insert(manifest.id.clone());
                continue;
            };
            progress.failed.insert(manifest.id.clone());
            if manifest.has_secret_name() {
                progress.secret_names.insert(manifest.id.clone());
            }
            result = Error::worse(result, Err(error.masked(&manifest.id, &manifest.secrecy)));
        }
    }
    evaluated.publish(cx, request, &result);
    result
}

fn lacks_source(outcome: &Outcome) -> bool {
    matches!(&outcome.verdict.effect, Effect::PartlyGenerated(partial) if !partial.missing_sources.is_empty())
}

/// An object that exists is left as it is, unless the policy made it and asks to apply it again.
async fn create(
    shared: &Shared,
    rule: &Rule,
    manifest: &Manifest,
    keys: &Keys,
    event: &Event<'_>,
) -> Result<(), Error> {
    let cx = &shared.cx;
    let live = cx.api.get(&manifest.id).await?;
    if let Some(live) = &live {
        let reapplies = rule.generation().is_some_and(|generation| generation.reapplies);
        if !reapplies || !labels::is_handed_over(live, &rule.entry.policy.id) {
            return Ok(());
        }
    }
    let attribution = Attribution {
        source: manifest.origin.source.clone(),
        keys: Vec::new(),
        ..event.attribution(rule)
    };
    cx.pauses().check(&attribution.actor)?;
    shared.chains.writing(&manifest.id, event.depth);
    let object = manifest.stamped(rule, &manifest.origin, keys);
    let written = if rule.uses_server_side_apply() {
        cx.api.apply(&object).await
    } else {
        cx.api.create(&object).await
    };
    let stored = match written {
        Err(error) if error.is(|cause| cause.is_already_exists() || cause.is_namespace_terminating()) => return Ok(()),
        written => written?,
    };
    let verb = match live {
        None => Verb::Created,
        Some(live) if live.revision() != stored.revision() => Verb::Updated,
        Some(_) => return Ok(()),
    };
    cx.history_writer().record(verb, &stored, attribution);
    cx.notify(Notice::Wrote {
        entry: &rule.entry,
        object: &stored,
        secrecy: &manifest.secrecy,
    });
    Ok(())
}
