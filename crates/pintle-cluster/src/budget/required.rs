//! Memory that cannot be refused: Namespaces, role bindings, the sources of clones, and the index of reports.
//!
//! It grows with the cluster. Each pool gives up a part of it in proportion to the pool's size, so that the total stays
//! within the limit. A pool keeps a quarter of its size, so that work goes on. Past that point the limit is too low for
//! the cluster, and a warning says so.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::{Pool, Reservation};

/// The pools are resized in steps of this many bytes.
const STEP: usize = 1 << 20;

/// Clones share their total. The default shrinks no pool.
#[derive(Clone, Debug, Default)]
pub struct Required(Arc<Mutex<Account>>);

#[derive(Debug, Default)]
struct Account {
    bytes: usize,
    /// Each pool, its full size, and what has been taken from it.
    pools: Vec<(Pool, usize, Reservation)>,
    /// The bytes that the pools have given up. `None` if one of them was too full to give its part.
    taken: Option<usize>,
    has_warned: bool,
}

/// Required bytes, which stop counting when this is dropped.
#[derive(Debug)]
pub struct Charge {
    required: Required,
    bytes: usize,
}

impl Required {
    pub(super) fn shrinking(pools: &[&Pool]) -> Self {
        let account = Account {
            pools: pools
                .iter()
                .map(|&pool| (pool.clone(), pool.capacity(), pool.empty()))
                .collect(),
            ..Account::default()
        };
        Self(Arc::new(Mutex::new(account)))
    }

    /// A charge of zero bytes, which can be resized.
    pub fn charge(&self) -> Charge {
        Charge {
            required: self.clone(),
            bytes: 0,
        }
    }
}

impl Account {
    fn resize_pools(&mut self) {
        let wanted = self.bytes / STEP * STEP;
        if self.pools.is_empty() || self.taken == Some(wanted) {
            return;
        }
        let total: usize = self.pools.iter().map(|(_, size, _)| size).sum();
        let most = total / 4 * 3;
        if wanted > most && !self.has_warned {
            self.has_warned = true;
            tracing::warn!(
                "Namespaces, role bindings, clone sources and the index of reports take {} MiB; \
                 raise the container's memory limit",
                wanted >> 20
            );
        }
        let fraction = wanted.min(most) as f64 / total as f64;
        self.taken = Some(wanted);
        for (pool, size, taken) in &mut self.pools {
            if !taken.resize_up_to((*size as f64 * fraction) as usize) {
                self.taken = None;
            }
            pool.capacity.store(*size - taken.bytes(), Ordering::Relaxed);
        }
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) {
        let mut account = self.required.0.lock();
        account.bytes = account.bytes - self.bytes + bytes;
        self.bytes = bytes;
        account.resize_pools();
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn free_steps(pools: &[Pool; 2]) -> [usize; 2] {
        pools.each_ref().map(|pool| pool.free.available_permits() / STEP)
    }

    #[test]
    fn pools_shrink_in_proportion_down_to_a_quarter_and_grow_back() {
        let pools = [Pool::new(24 * STEP), Pool::new(8 * STEP)];
        let mut charge = Required::shrinking(&pools.each_ref()).charge();
        charge.resize(8 * STEP);
        assert_eq!(free_steps(&pools), [18, 6]);
        charge.resize(1000 * STEP);
        assert_eq!(free_steps(&pools), [6, 2]);
        charge.resize(0);
        assert_eq!(free_steps(&pools), [24, 8]);
    }

    #[test]
    fn a_full_pool_gives_its_part_once_it_has_room() {
        let pools = [Pool::new(24 * STEP), Pool::new(8 * STEP)];
        let mut charge = Required::shrinking(&pools.each_ref()).charge();
        let in_use = pools[0].reserve(23 * STEP).unwrap();
        charge.resize(8 * STEP);
        assert_eq!(free_steps(&pools), [0, 6]);
        drop(in_use);
        charge.resize(8 * STEP + 1);
        assert_eq!(free_steps(&pools), [18, 6]);
    }
}
