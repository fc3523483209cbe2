//! How many evaluations may wait for the network at once. Each holds a thread.
//!
//! A policy gets another slot only while it holds fewer than are free. A policy whose service hangs therefore ends up with
//! half of them, two such policies with a third each,
//! and some are always left for the rest. A namespace's policies count as one, so that a
//! tenant gains nothing by writing more.

use foldhash::HashMap;
use parking_lot::Mutex;
use pintle_engine::world::Error;
use pintle_policy::Id;
use pintle_value::Str;

const SLOTS: usize = 400;

#[derive(Default)]
pub(crate) struct Slots(Mutex<HashMap<Holder, usize>>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Holder {
    /// The engine, which reads a request's Namespace and roles for all policies.
    Engine,
    Policy(Id),
    Namespace(Str),
}

/// The right to wait for one look-up, until it is dropped.
pub(crate) struct Slot<'a> {
    slots: &'a Slots,
    holder: Holder,
}

impl Slots {
    pub(crate) fn take(&self, policy: Option<&Id>) -> Result<Slot<'_>, Error> {
        let holder = match policy {
            None => Holder::Engine,
            Some(policy) if policy.namespace.is_empty() => Holder::Policy(policy.clone()),
            Some(policy) => Holder::Namespace(policy.namespace.clone()),
        };
        let mut taken = self.0.lock();
        let held = taken.get(&holder).copied().unwrap_or_default();
        if held + taken.values().sum::<usize>() >= SLOTS {
            return Err(Error::Failed(format!(
                "too many evaluations are waiting for look-ups, {held} for this policy"
            )));
        }
        taken.insert(holder.clone(), held + 1);
        Ok(Slot { slots: self, holder })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut taken = self.slots.0.lock();
        match taken.get_mut(&self.holder) {
            Some(held @ 2..) => *held -= 1,
            _ => _ = taken.remove(&self.holder),
        }
    }
}
