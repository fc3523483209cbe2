//! The memory that the process may spend on what it reads from the cluster.
//!
//! The container's limit is divided into pools, so that one kind of work cannot starve another. Whoever holds objects
//! holds a [`Reservation`] of their [`footprint`](pintle_value::Value::footprint). What the process cannot work
//! without, such as the Namespaces, is never refused: it is [`Required`], and makes every pool smaller. About a seventh
//! of the limit is in no pool. It is for the program, the policies, the reviews in progress and the allocator.

mod required;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use required::{Charge, Required};
use tokio::sync::Semaphore;

/// The default has no limits, which suits a command. Clones share their pools.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    /// For admission, and for the watches that the whole process shares.
    pub admission: Share,
    /// For background work, scans and cleanup together.
    pub background: Share,
    pub global_context: Pool,
    /// For copies that only save calls.
    pub caches: Pool,
    /// For requests that wait for work after their answer.
    pub queues: Pool,
    /// For results that wait to be written to their reports.
    pub reports: Pool,
    pub required: Required,
}

/// The pools of one kind of work.
#[derive(Clone, Debug, Default)]
pub struct Share {
    /// The pages of lists that are being read. When it is used up, pages get smaller.
    pub pages: Pool,
    /// The answers that evaluations hold. When it is used up, look-ups take turns.
    pub look_ups: Pool,
}

impl Budget {
    /// For a container with this limit, in bytes.
    pub fn of(limit: usize) -> Self {
        let part = |divisor: usize| Pool::new(limit / divisor);
        let share = || Share {
            pages: part(32),
            look_ups: part(6),
        };
        let mut budget = Self {
            admission: share(),
            background: share(),
            global_context: part(5),
            caches: part(16),
            queues: part(12),
            reports: part(32),
            required: Required::default(),
        };
        budget.required = Required::shrinking(&[
            &budget.admission.pages,
            &budget.admission.look_ups,
            &budget.background.pages,
            &budget.background.look_ups,
            &budget.global_context,
            &budget.caches,
            &budget.queues,
            &budget.reports,
        ]);
        budget
    }

    /// The bytes of such a limit that are for the caches of image data and verifications, which evict by themselves.
    pub fn for_images(limit: usize) -> usize {
        limit / 12
    }
}

/// A number of bytes to reserve from. Clones share it.
#[derive(Clone, Debug)]
pub struct Pool {
    free: Arc<Semaphore>,
    capacity: Arc<AtomicUsize>,
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(usize::MAX)
    }
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.min(Semaphore::MAX_PERMITS);
        Self {
            free: Arc::new(Semaphore::new(capacity)),
            capacity: Arc::new(capacity.into()),
        }
    }

    /// The most that can be reserved: the pool's size, less what [`Required`] memory has taken from it.
    pub fn capacity(&self) -> usize {
        self.capacity.load(Ordering::Relaxed)
    }

    /// A reservation of zero bytes, which can be resized.
    pub fn empty(&self) -> Reservation {
        Reservation {
            free: Arc::clone(&self.free),
            bytes: 0,
        }
    }

    /// `None` if there is no room now.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.empty();
        reservation.resize(bytes).then_some(reservation)
    }
}

/// Bytes of a pool, which go back to it when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    free: Arc<Semaphore>,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Says whether there was room; if not, nothing changes. It cannot grow while another reservation waits to.
    pub fn resize(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes {
            self.free.add_permits(self.bytes - bytes);
        } else {
            let Ok(more) = u32::try_from(bytes - self.bytes) else {
                return false;
            };
            let Ok(permit) = self.free.try_acquire_many(more) else {
                return false;
            };
            permit.forget();
        }
        self.bytes = bytes;
        true
    }

    /// As [`Reservation::resize`], but takes what is free if that is not enough.
    fn resize_up_to(&mut self, bytes: usize) -> bool {
        if self.resize(bytes) {
            return true;
        }
        self.bytes += self.free.forget_permits(bytes - self.bytes);
        self.bytes == bytes
    }

    /// Waits until there is room to hold this many bytes, which is for ever if the pool has fewer.
    pub(crate) async fn grow_to(&mut self, bytes: usize) {
        let more = u32::try_from(bytes.saturating_sub(self.bytes)).unwrap_or(u32::MAX);
        if let Ok(permit) = self.free.acquire_many(more).await {
            permit.forget();
            self.bytes += more as usize;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.free.add_permits(self.bytes);
    }
}

/// Says that `what` does not fit in a pool, and what to do about it.
pub(crate) fn exceeded(what: &str, pool: &Pool) -> String {
    let mebibytes = pool.capacity() as f64 / f64::from(1 << 20);
    format!(
        "{what} needs more than the {mebibytes:.0} MiB of memory that are set aside for it; \
         select fewer objects, or raise the container's memory limit"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_go_back_when_a_reservation_shrinks_or_ends() {
        let pool = Pool::new(100);
        let mut first = pool.reserve(70).unwrap();
        assert!(pool.reserve(31).is_none() && !first.resize(101));
        assert!(first.resize(20));
        let second = pool.reserve(80).unwrap();
        drop((first, second));
        assert!(pool.reserve(100).is_some() && pool.reserve(101).is_none());
    }
}
