//! The objects that one policy has generated: who owns them, how they are written, and when they are deleted.

pub(crate) mod labels;
mod ledger;
mod origin;
mod shape;
mod sweep;
mod table;
mod watch;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use ledger::Ledger;
use origin::Annotated;
pub(crate) use origin::{Cause, Origin};
use parking_lot::Mutex;
use pintle_value::{Gvk, Str, Value};
pub(crate) use table::Known;
use table::Table;
pub(crate) use write::{Desired, Manner};

use crate::api::Api;
use crate::follow::Wake;
use crate::id::{Id, stub};
use crate::keys::Keys;
use crate::store::{Error, Reason};

pub(crate) struct Copies {
    api: Api,
    keys: Arc<Keys>,
    policy: pintle_policy::Id,
    ledger: Ledger,
    table: Mutex<Table>,
    /// The names of the rules that synchronize.
    rules: Mutex<Vec<Str>>,
    /// What each rule last said about its copies, which the ledger may not have caught up with. `None` without sync.
    wishes: Mutex<BTreeMap<Str, Option<ledger::Upkeep>>>,
    feeds: Mutex<BTreeMap<Gvk, watch::Feed>>,
    /// Called with the UID of each trigger whose copy may have changed.
    wake: Wake,
    /// Whether the last unknown copy turned out not to exist, so that the next is created without a look first.
    expect_absent: AtomicBool,
}

/// Whose an object says it is.
enum Claim {
    Nobody,
    /// Another policy's.
    Foreign,
    /// This policy's, by labels alone.
    Labelled,
    Signed(Arc<Origin>),
}

impl Copies {
    pub(crate) fn new(api: Api, keys: Arc<Keys>, policy: pintle_policy::Id, home: &str, wake: Wake) -> Arc<Self> {
        Arc::new(Self {
            ledger: Ledger::new(api.clone(), home, &policy),
            api,
            keys,
            policy,
            table: Mutex::default(),
            rules: Mutex::default(),
            wishes: Mutex::default(),
            feeds: Mutex::default(),
            wake,
            expect_absent: AtomicBool::new(false),
        })
    }

    pub(crate) fn of(&self, trigger_uid: &Str) -> Vec<(Id, Known)> {
        self.table.lock().of(trigger_uid)
    }

    pub(crate) fn triggers(&self) -> BTreeSet<Str> {
        self.table.lock().iter().map(|(_, known)| known.trigger_uid.clone()).collect()
    }

    pub(crate) fn forget(&self, id: &Id, trigger_uid: &Str) {
        self.table.lock().forget(id, trigger_uid);
    }

    /// Has a copy read again at its trigger's next turn.
    pub(crate) fn doubt(&self, id: &Id) {
        if let Some(known) = self.table.lock().get(id) {
            known.doubts += 1;
        }
    }

    /// The UID of the trigger that a copy belongs to, as far as can be told from its metadata.
    pub(crate) fn trigger_of(&self, copy: &Value) -> Str {
        let known = self.table.lock().get(&Id::of(copy)).map(|known| known.trigger_uid.clone());
        known.unwrap_or_else(|| labels::trigger_uid(copy).into())
    }

    /// Takes note of an object from its metadata, and gives its trigger's UID if it is a copy to keep in sync.
    pub(crate) fn learn(&self, object: &Value) -> Option<Str> {
        let id = Id::of(object);
        if let Some(known) = self.table.lock().get(&id) {
            return Some(known.trigger_uid.clone());
        }
        let rules = self.rules.lock().clone();
        let (uid, rule, origin) = match self.claim(object) {
            Claim::Signed(origin) if rules.contains(&origin.rule) && !origin.cause.is_event() => {
                (origin.trigger_uid.clone(), origin.rule.clone(), Some(origin))
            }
            Claim::Labelled if !labels::trigger_uid(object).is_empty() => {
                let rule = rules.into_iter().find(|rule| labels::allow_rule(object, rule))?;
                (labels::trigger_uid(object).into(), rule, None)
            }
            _ => return None,
        };
        let mut table = self.table.lock();
        if table.get(&id).is_none() {
            table.assign(&id, &uid, &rule).origin = origin;
        }
        Some(uid)
    }

    /// Takes on a desired object if it already exists as this rule's copy for this trigger, and says whether it does.
    pub(crate) async fn adopt(&self, desired: &Desired) -> Result<bool, Error> {
        let Desired { id, origin, .. } = desired;
        let ours = self.api.get(id).await?.is_some_and(|live| self.belongs(&live, origin));
        if ours {
            self.table.lock().assign(id, &origin.trigger_uid, &origin.rule).origin = Some(Arc::clone(origin));
        }
        Ok(ours)
    }

    /// Deletes a copy, provided that it is still this trigger's and has not changed in between.
    pub(crate) async fn delete(&self, id: &Id, known: &Known) -> Result<(), Error> {
        if let Some(live) = self.api.get(id).await?.filter(|live| !live.is_terminating()) {
            let ours = match (self.claim(&live), &known.origin) {
                (Claim::Signed(origin), _) => origin.trigger_uid == known.trigger_uid && origin.rule == known.rule,
                (Claim::Labelled, Some(origin)) => self.belongs(&live, origin),
                (Claim::Labelled, None) => labels::trigger_uid(&live) == known.trigger_uid,
                (Claim::Nobody | Claim::Foreign, _) => false,
            };
            if !ours {
                self.cede(&live, &known.trigger_uid);
                return Ok(());
            }
            self.api.delete(&stub(&live), None).await?;
        }
        self.forget(id, &known.trigger_uid);
        Ok(())
    }

    /// Leaves an object to whoever it says it belongs to.
    fn cede(&self, live: &Value, trigger_uid: &Str) {
        let id = Id::of(live);
        let held = self.table.lock().get(&id).is_some_and(|known| known.trigger_uid == *trigger_uid);
        self.forget(&id, trigger_uid);
        if let Some(owner) = self.learn(live).filter(|owner| held && owner != trigger_uid) {
            (self.wake)(&owner);
        }
    }

    fn claim(&self, object: &Value) -> Claim {
        match Origin::read(object, &self.keys) {
            Annotated::Signed(origin) if origin.policy == self.policy.to_string() => Claim::Signed(origin),
            Annotated::Signed(_) => Claim::Foreign,
            Annotated::Silent if labels::name_policy(object, &self.policy) => Claim::Labelled,
            Annotated::Silent if labels::is_generated(object) => Claim::Foreign,
            Annotated::Silent | Annotated::Duplicate => Claim::Nobody,
        }
    }

    /// Whether an object is this rule's copy for this trigger, or for an earlier object of the trigger's name.
    fn belongs(&self, live: &Value, origin: &Origin) -> bool {
        match self.claim(live) {
            Claim::Signed(found) => found.rule == origin.rule && found.trigger == origin.trigger,
            Claim::Labelled => {
                labels::allow_rule(live, &origin.rule)
                    && labels::name_trigger(live, &origin.trigger, &origin.trigger_uid)
            }
            Claim::Nobody | Claim::Foreign => false,
        }
    }
}

fn contended(id: &Id, why: &str) -> Error {
    Error::new(Reason::Conflict, format!("{id} {why}"))
}
