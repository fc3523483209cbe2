//! Finds the generated objects that the ledger does not list: those of Kyverno or of an earlier policy of the same
//! name, those restored from a backup, and those written just before a crash.

use std::sync::Arc;

use pintle_policy::Reads;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;

use super::Reconciler;
use super::desired::{Candidate, Evidence, Inputs};
use super::inventory::{Claim, RuleMatch};
use super::rule_history::ObservedPolicy;
use crate::evaluate::{self, SeedAndClock};
use crate::generated::{Cause, Generator, Manifest, Origin, labels, seed};
use crate::keys::Keys;
use crate::policy_version::Rule;
use crate::queue::Priority;
use crate::retry::{log, persist};
use crate::{Error, Id};

/// Queues the trigger that is named in the origin of an object which has turned up with the policy's label.
pub(super) async fn by_origin(reconciler: &Reconciler, object: &Value) {
    let id = Id::of(object);
    if reconciler.store.inventory().strongest_trigger(&id).is_some() {
        return;
    }
    let keys = persist(|| reconciler.shared.cx.keyring.keys(), log).await;
    let policy = reconciler.store.policy();
    let Some(origin) = Origin::read(object, &keys) else {
        return;
    };
    let is_synchronized = policy.history.rules.contains_key(&origin.rule) && !origin.cause.is_event();
    if origin.policy != reconciler.policy.to_string() || !is_synchronized {
        return;
    }
    let is_proven = policy.history.has_epoch(&origin.epoch) && origin.was_signed_for(object);
    let evidence = if is_proven {
        Evidence::Recorded
    } else {
        Evidence::Labels
    };
    let candidate = candidate(&policy, &origin, id, evidence);
    reconciler.enqueue(&Arc::new(origin.trigger), Priority::Bulk, |work| {
        work.found.push(candidate)
    });
}

/// Looks for the objects that the rules would generate for a trigger, and that are labelled as generated for it.
/// Kyverno's labels hold only the trigger's UID, so the trigger cannot be found from the object.
pub(super) async fn by_labels(
    reconciler: &Reconciler,
    inputs: &Inputs,
    api: &ApiType,
    trigger: &Value,
) -> Result<Vec<Candidate>, Error> {
    let id = Id::of(trigger);
    let mut found = Vec::new();
    for rule in inputs.policy.policy_version.synchronized() {
        let is_known = reconciler
            .store
            .inventory()
            .rule_matches(&id)
            .iter()
            .any(|it| it.rule == *rule.name());
        // A rule with `generateExisting` is evaluated for the trigger anyway.
        if is_known || rule.runs_on_existing() {
            continue;
        }
        for manifest in labelled(reconciler, rule, &inputs.keys, api, trigger).await? {
            found.push(candidate(
                &inputs.policy,
                &manifest.origin,
                manifest.id,
                Evidence::Labels,
            ));
        }
    }
    Ok(found)
}

async fn labelled(
    reconciler: &Reconciler,
    rule: &Rule,
    keys: &Keys,
    api: &ApiType,
    trigger: &Value,
) -> Result<Vec<Manifest>, Error> {
    let cx = &reconciler.shared.cx;
    let seed_and_clock = SeedAndClock {
        seed: seed(keys, rule, trigger.uid(), ""),
        clock: cx.api.now(),
    };
    let mut labelled = Vec::new();
    for cause in Cause::guesses() {
        let Some(request) = cause.replay(rule, api, trigger) else {
            continue;
        };
        let evaluated = evaluate::run(&cx.api, reconciler.caches(), rule, &request, seed_and_clock).await?;
        if evaluated.failed_read.is_some() {
            evaluated.failure()?;
        }
        let generator = Generator {
            rule,
            request: &request,
            cause: &cause,
            keys,
            seed: seed_and_clock.seed,
        };
        for manifest in generator.manifests(&evaluated) {
            let live = cx.api.get(&manifest.id).await;
            let live = live
                .map_err(|error| error.masked(&manifest.id, &manifest.secrecy))?
                .unwrap_or_default();
            if labels::is_generated_by(&live, &reconciler.policy)
                && labels::allows_rule(&live, rule.name())
                && labels::names_trigger(&live, &manifest.origin.trigger, trigger.uid())
            {
                labelled.push(manifest);
            }
        }
        if evaluated.passed() || !rule.reads(Reads::OPERATION) {
            break;
        }
    }
    Ok(labelled)
}

fn candidate(policy: &ObservedPolicy, origin: &Origin, object: Id, evidence: Evidence) -> Candidate {
    let claim = Claim {
        object: Arc::new(object),
        source: origin.source.clone().map(Arc::new),
        definition: origin.definition.clone(),
        // Only an evaluation that wants the object can tell that it has not.
        has_secret_name: true,
        ..Claim::default()
    };
    let rule_match = RuleMatch {
        rule: origin.rule.clone(),
        policy_uid: policy.history.policy_uid.clone(),
        trigger_uid: origin.trigger_uid.clone(),
        cause: origin.cause.clone(),
        claims: vec![claim],
        ..RuleMatch::default()
    };
    Candidate { rule_match, evidence }
}
