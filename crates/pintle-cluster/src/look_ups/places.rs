//! How many evaluations may wait for the network at once. Each holds a thread.
//!
//! A policy gets another place only while it holds fewer than are free. One whose service hangs so ends up with half of
//! them, two with a third each, and some are always left for the rest. A namespace's policies count as one, so that a
//! tenant gains nothing by writing more.

use foldhash::HashMap;
use parking_lot::Mutex;
use pintle_engine::world::Error;
use pintle_policy::Id;
use pintle_value::Str;

const PLACES: usize = 400;

#[derive(Default)]
pub(crate) struct Places(Mutex<HashMap<Holder, usize>>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Holder {
    /// The engine, which reads a request's Namespace and roles for all policies.
    Engine,
    Policy(Id),
    Namespace(Str),
}

/// Free again when it is dropped.
pub(crate) struct Place<'a> {
    places: &'a Places,
    holder: Holder,
}

impl Places {
    pub(crate) fn take(&self, policy: Option<&Id>) -> Result<Place<'_>, Error> {
        let holder = match policy {
            None => Holder::Engine,
            Some(policy) if policy.namespace.is_empty() => Holder::Policy(policy.clone()),
            Some(policy) => Holder::Namespace(policy.namespace.clone()),
        };
        let mut taken = self.0.lock();
        let held = taken.get(&holder).copied().unwrap_or_default();
        if held + taken.values().sum::<usize>() >= PLACES {
            return Err(Error::Failed(format!(
                "too many evaluations are waiting for look-ups, {held} for this policy"
            )));
        }
        taken.insert(holder.clone(), held + 1);
        Ok(Place { places: self, holder })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut taken = self.places.0.lock();
        match taken.get_mut(&self.holder) {
            Some(held @ 2..) => *held -= 1,
            _ => _ = taken.remove(&self.holder),
        }
    }
}
