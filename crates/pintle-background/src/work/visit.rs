//! A pass's visit to one existing trigger.

use std::sync::Arc;

use pintle_policy::matcher::ApiType;
use pintle_value::Value;
use tokio::time::Instant;

use super::Next;
use super::job::{Firing, Job, Ran, Sight};
use super::sync::Prompt;
use crate::Id;
use crate::plan::Rule;
use crate::store::Error;
use crate::worker::Ticket;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// `generateExisting` and `mutateExistingOnPolicyUpdate`.
    Existing,
    /// The same, for a trigger that was made after the list and before the webhook covered it.
    CatchUp,
    /// The first resync, which also looks for copies to adopt.
    Discover,
    Resync,
    /// The periodic run of mutate-existing rules, with the second at which it began.
    Rerun(i64),
}

impl Purpose {
    /// Whether the pass lists this rule's triggers.
    pub(crate) fn lists(self, rule: &Rule) -> bool {
        match self {
            Self::Existing | Self::CatchUp => rule.runs_on_existing(),
            Self::Discover => rule.is_synchronized(),
            Self::Resync => rule.is_synchronized() && rule.runs_on_existing(),
            Self::Rerun(_) => rule.reruns(),
        }
    }
}

pub(crate) struct Visit {
    pub(crate) purpose: Purpose,
    pub(crate) api: Arc<ApiType>,
    pub(crate) trigger: Id,
    /// The trigger as it was listed, unless something may have overtaken that.
    pub(crate) snapshot: Option<Value>,
    pub(crate) listed: Instant,
    /// Whether the webhook has lately recorded a request for it.
    pub(crate) requested: bool,
    pub(crate) ticket: Ticket,
    pub(crate) ran: Ran,
}

impl Visit {
    pub(super) async fn advance(&mut self, job: &mut Job<'_>) -> Result<Next, Error> {
        let resyncs = matches!(self.purpose, Purpose::Discover | Purpose::Resync);
        if self.ticket.is_void() || (self.purpose == Purpose::CatchUp && self.requested) {
            return Ok(Next::Done);
        }
        let sight = match self.snapshot.take().filter(|object| job.is(object)) {
            Some(object) => Some(Sight { api: ApiType::clone(&self.api), object, fresh: false }),
            None => job.look(&self.trigger).await?,
        };
        let (plan, mut result) = (job.plan, Ok(()));
        let first_only = plan.policy.as_ref().is_some_and(|policy| policy.settings.first_rule_only);
        let mut answered = false;
        for (place, rule) in plan.rules.iter().enumerate() {
            let applied = match &sight {
                sight if resyncs && rule.is_synchronized() => self.resync(job, rule, sight.as_ref(), answered).await,
                Some(sight) if self.purpose.lists(rule) && !answered && !self.ran.rules.contains(&place) => {
                    self.fire(job, rule, sight).await.inspect(|_| _ = self.ran.rules.insert(place))
                }
                _ => continue,
            };
            answered |= first_only && applied != Ok(false);
            result = Error::worse(result, applied.map(drop));
        }
        result.map(|()| Next::Done)
    }

    async fn fire(&mut self, job: &mut Job<'_>, rule: &Rule, sight: &Sight) -> Result<bool, Error> {
        let request = &sight.request();
        if rule.is_synchronized() {
            let prompt = Prompt { fired: Some(request), new: true, changed: false };
            return Ok(job.tend(rule, Some(sight), prompt).await?.applies);
        }
        let round = if let Purpose::Rerun(began) = self.purpose { began } else { 0 };
        let occasion = &format!("{:?} {round}", job.plan.edition());
        job.fire(rule, &Firing { request, occasion, version: 0, gentle: false }, &mut self.ran).await
    }

    async fn resync(
        &self,
        job: &mut Job<'_>,
        rule: &Rule,
        sight: Option<&Sight>,
        answered: bool,
    ) -> Result<bool, Error> {
        let stranger = sight.filter(|_| !job.is_enrolled(rule) && !answered);
        let fired = stranger.filter(|_| rule.runs_on_existing()).map(|sight| sight.request());
        if let Some(sight) = stranger.filter(|_| self.purpose == Purpose::Discover && fired.is_none()) {
            job.discover(rule, sight).await?;
        }
        Ok(job.tend(rule, sight, Prompt { fired: fired.as_ref(), ..Prompt::default() }).await?.applies)
    }
}
