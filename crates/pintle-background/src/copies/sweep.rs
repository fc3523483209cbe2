//! Follows a change of policy: clears up after the rules that were deleted, and takes up the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use pintle_value::{Gvk, Str, Value};

use super::ledger::{Page, Upkeep};
use super::{Claim, Copies, labels};
use crate::id::stub;
use crate::plan::{Plan, Rule};
use crate::store::{Error, Reason};

const CONCURRENT_DELETES: usize = 8;

type Deleted = BTreeMap<Str, Upkeep>;

impl Copies {
    /// To be called for every version of the policy, however soon the next follows.
    pub(crate) fn heed(&self, plan: &Plan) {
        let wish = |rule: &Rule| (rule.name().clone(), rule.is_synchronized().then(|| Upkeep::of(rule)));
        self.wishes.lock().extend(plan.rules.iter().filter(|_| !plan.is_broken()).map(wish));
    }

    /// Starts to watch the copies of the plan's rules, and notes what is to become of them.
    pub(crate) async fn take_up(self: &Arc<Self>, plan: &Plan) -> Result<(), Error> {
        let names: Vec<_> = plan.synchronized().map(|rule| rule.name().clone()).collect();
        if std::mem::replace(&mut *self.rules.lock(), names.clone()) != names {
            self.feeds.lock().clear();
        }
        let wishes = self.wishes.lock().clone();
        let amend = |page: &mut Page| {
            for (name, wish) in wishes {
                if let (Some(_), Some(upkeep)) = (page.rules.remove(&name), wish) {
                    page.rules.insert(name, upkeep);
                }
            }
        };
        self.ledger.edit(amend).await?;
        if !names.is_empty() {
            self.ledger.read().await?.kinds.iter().for_each(|kind| self.watch(kind));
        }
        Ok(())
    }

    /// Deletes the copies that go with their rule, for the rules that the plan no longer has. `current` must succeed
    /// only if the plan is the policy's latest.
    pub(crate) async fn sweep(
        &self,
        plan: &Plan,
        current: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        if plan.is_broken() {
            return Ok(());
        }
        let page = self.ledger.read().await?;
        let mut deleted = page.rules;
        deleted.retain(|name, _| plan.rules.iter().all(|rule| rule.name() != name));
        if !deleted.is_empty() {
            current.await?;
            let mut swept = Ok(());
            for kind in page.kinds.iter().filter(|_| deleted.values().any(|upkeep| upkeep.deletes(false))) {
                swept = Error::worse(swept, self.sweep_listed(kind, &deleted).await);
            }
            Error::worse(swept, self.sweep_known(&deleted).await)?;
            self.ledger.edit(|page| page.rules.retain(|name, _| !deleted.contains_key(name))).await?;
        }
        self.table.lock().retain(|known| plan.synchronized().any(|rule| *rule.name() == known.rule));
        Ok(())
    }

    async fn sweep_listed(&self, kind: &Gvk, deleted: &Deleted) -> Result<(), Error> {
        let (query, mut swept) = (self.query(kind), Ok(()));
        let mut pages = self.api.pages(&query);
        loop {
            let mut page = match pages.next().await {
                Ok(Some(page)) => page,
                Err(error) if !matches!(error.reason, Reason::UnknownType | Reason::NotFound) => return Err(error),
                _ => return swept,
            };
            page.retain(|copy| !copy.is_terminating() && self.goes_with(copy, deleted));
            let deletes = stream::iter(page).map(|copy| async move {
                self.api.delete(&stub(&copy), None).await?;
                self.table.lock().remove(&crate::Id::of(&copy));
                Ok(())
            });
            let results: Vec<_> = deletes.buffer_unordered(CONCURRENT_DELETES).collect().await;
            swept = results.into_iter().fold(swept, Error::worse);
        }
    }

    fn goes_with(&self, copy: &Value, deleted: &Deleted) -> bool {
        match self.claim(copy) {
            Claim::Signed(origin) => deleted.get(&origin.rule).is_some_and(|upkeep| {
                upkeep.definition == origin.definition && upkeep.deletes(origin.source.is_some())
            }),
            Claim::Labelled => deleted
                .iter()
                .any(|(rule, upkeep)| labels::allow_rule(copy, rule) && upkeep.deletes(labels::is_clone(copy))),
            Claim::Nobody | Claim::Foreign => false,
        }
    }

    /// For the copies that no list shows: those with Kyverno 1.9's labels, and all if the role may not list.
    async fn sweep_known(&self, deleted: &Deleted) -> Result<(), Error> {
        let goes = |known: &super::Known| {
            let (upkeep, origin) = (deleted.get(&known.rule)?, known.origin.as_ref()?);
            Some(upkeep.definition == origin.definition && upkeep.deletes(origin.source.is_some()))
        };
        let doomed: Vec<_> = (self.table.lock().iter())
            .filter(|(_, known)| goes(known) == Some(true))
            .map(|(id, known)| (id.clone(), known.clone()))
            .collect();
        let mut swept = Ok(());
        for (id, known) in doomed {
            swept = Error::worse(swept, self.delete(&id, &known).await);
        }
        swept
    }
}
