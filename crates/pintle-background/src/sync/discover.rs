//! Finds the objects that the ledger does not list: those of Kyverno or of an earlier policy of the same name, those
//! restored from a backup, and those written just before a crash.

use std::sync::Arc;

use pintle_policy::Reads;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;

use super::Reconciler;
use super::desired::{Basis, Candidate};
use super::inventory::{Claim, Enrollment};
use super::rules::Version;
use crate::evaluate::Chance;
use crate::generated::{Cause, Generator, Manifest, Origin, labels, seed};
use crate::keys::Keys;
use crate::plan::Rule;
use crate::queue::Priority;
use crate::retry::{log, persist};
use crate::{Error, Id};

impl Reconciler {
    /// Takes note of an object that has turned up with the policy's label. Its origin names its trigger.
    pub(super) async fn found(&self, object: &Value) {
        let id = Arc::new(Id::of(object));
        if self.inventory.lock().claimants(&id).next().is_some() {
            return;
        }
        let keys = persist(|| self.shared.cx.keyring.keys(), log).await;
        let version = self.version();
        let is_kept_in_sync = |origin: &Origin| {
            origin.policy == self.policy.to_string()
                && version.rules.rules.contains_key(&origin.rule)
                && !origin.cause.is_event()
        };
        let Some(origin) = Origin::read(object, &keys).filter(is_kept_in_sync) else {
            return;
        };
        let is_proven = version.rules.has_epoch(&origin.epoch) && origin.was_signed_for(object);
        let candidate = candidate(
            &version,
            &origin,
            id,
            if is_proven { Basis::Recorded } else { Basis::Labels },
        );
        self.add(&Arc::new(origin.trigger), Priority::Bulk, |work| {
            work.found.push(candidate)
        });
    }

    /// Looks for the objects that the rules would generate for a trigger, and that are labelled as generated for it.
    /// Kyverno's labels do not name the trigger, so there is no way back from the object.
    pub(super) async fn discover(
        &self,
        version: &Version,
        keys: &Keys,
        api: &ApiType,
        trigger: &Value,
    ) -> Result<Vec<Candidate>, Error> {
        let mut found = Vec::new();
        for rule in version.plan.synchronized().filter(|rule| !rule.runs_on_existing()) {
            if !self
                .inventory
                .lock()
                .enrollments(&Id::of(trigger))
                .iter()
                .any(|it| it.rule == *rule.name())
            {
                for manifest in self.labelled(rule, keys, api, trigger).await? {
                    found.push(candidate(
                        version,
                        &manifest.origin,
                        Arc::new(manifest.id),
                        Basis::Labels,
                    ));
                }
            }
        }
        Ok(found)
    }

    async fn labelled(&self, rule: &Rule, keys: &Keys, api: &ApiType, trigger: &Value) -> Result<Vec<Manifest>, Error> {
        let cx = &self.shared.cx;
        let chance = Chance {
            seed: seed(keys, rule, trigger.uid(), ""),
            clock: cx.api.now(),
        };
        let mut labelled = Vec::new();
        for cause in Cause::guesses() {
            let Some(request) = cause.replay(rule, api, trigger) else {
                continue;
            };
            let evaluated = cx.api.run(self.cached(), rule, &request, chance).await?;
            if evaluated.trouble.is_some() {
                evaluated.failure()?;
            }
            for manifest in (Generator {
                rule,
                request: &request,
                cause: &cause,
                keys,
                seed: chance.seed,
            })
            .manifests(&evaluated)
            {
                let live = cx.api.get(&manifest.id).await?.unwrap_or_default();
                if labels::name_policy(&live, &self.policy)
                    && labels::allow_rule(&live, rule.name())
                    && labels::name_trigger(&live, &manifest.origin.trigger, trigger.uid())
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
}

fn candidate(version: &Version, origin: &Origin, object: Arc<Id>, basis: Basis) -> Candidate {
    let source = origin.source.clone().map(Arc::new);
    let enrollment = Enrollment {
        rule: origin.rule.clone(),
        policy_uid: version.rules.policy_uid.clone(),
        trigger_uid: origin.trigger_uid.clone(),
        cause: origin.cause.clone(),
        claims: vec![Claim {
            object,
            source,
            definition: origin.definition.clone(),
            ..Claim::default()
        }],
        ..Enrollment::default()
    };
    Candidate { enrollment, basis }
}
