//! A bounded queue of writes.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

type Job = (BoxFuture<'static, ()>, OwnedSemaphorePermit);

/// Runs jobs with the same key in order, and those with different keys side by side, within a bound on their weight.
pub(crate) struct Queue<K> {
    /// A key is here for as long as it has a job running; the value is the jobs after that one.
    waiting: Mutex<HashMap<K, VecDeque<Job>>>,
    room: Arc<Semaphore>,
    capacity: u32,
    runtime: tokio::runtime::Handle,
}

impl<K: Clone + Eq + Hash + Send + 'static> Queue<K> {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        let capacity = u32::try_from(capacity).unwrap_or(u32::MAX).max(1);
        let room = Arc::new(Semaphore::new(capacity as usize));
        Arc::new(Self {
            waiting: Mutex::default(),
            room,
            capacity,
            runtime: tokio::runtime::Handle::current(),
        })
    }

    /// Gives whether there was room.
    pub(crate) fn offer(self: &Arc<Self>, key: K, weight: usize, job: BoxFuture<'static, ()>) -> bool {
        let permit = Arc::clone(&self.room).try_acquire_many_owned(self.permits(weight));
        permit.map(|permit| self.add(key, (job, permit))).is_ok()
    }

    /// Waits for room.
    pub(crate) async fn push(self: &Arc<Self>, key: K, weight: usize, job: BoxFuture<'static, ()>) {
        if let Ok(permit) = Arc::clone(&self.room).acquire_many_owned(self.permits(weight)).await {
            self.add(key, (job, permit));
        }
    }

    pub(crate) fn is_busy(&self, key: &K) -> bool {
        self.waiting.lock().contains_key(key)
    }

    /// Waits until no job is left.
    pub(crate) async fn drained(&self) {
        let _ = self.room.acquire_many(self.capacity).await;
    }

    /// A job heavier than the whole queue takes all of it.
    fn permits(&self, weight: usize) -> u32 {
        u32::try_from(weight).unwrap_or(u32::MAX).clamp(1, self.capacity)
    }

    fn add(self: &Arc<Self>, key: K, job: Job) {
        match self.waiting.lock().entry(key.clone()) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push_back(job),
            Entry::Vacant(idle) => {
                idle.insert(VecDeque::new());
                self.runtime.spawn(Arc::clone(self).work(key, job));
            }
        }
    }

    async fn work(self: Arc<Self>, key: K, first: Job) {
        let mut next = Some(first);
        while let Some((job, _permit)) = next {
            job.await;
            let mut waiting = self.waiting.lock();
            next = waiting.get_mut(&key).and_then(VecDeque::pop_front);
            if next.is_none() {
                waiting.remove(&key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn keeps_each_keys_order_and_refuses_what_does_not_fit() {
        let queue = Queue::new(4);
        let done = Arc::new(Mutex::new(Vec::new()));
        let offer = |key, weight, seconds| {
            let done = Arc::clone(&done);
            queue.offer(
                key,
                weight,
                tokio::time::sleep(Duration::from_secs(seconds))
                    .map(move |()| done.lock().push(seconds))
                    .boxed(),
            )
        };
        assert_eq!(
            [offer("a", 1, 9), offer("a", 1, 1), offer("b", 2, 5), offer("c", 1, 2)],
            [true, true, true, false]
        );
        assert!(queue.is_busy(&"a"));
        queue.drained().await;
        assert_eq!(*done.lock(), [5, 9, 1]);
        assert!(!queue.is_busy(&"a"));
    }
}
