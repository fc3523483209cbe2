//! Evaluations that make the same look-up at about the same time share one call.
//!
//! Nobody gets the answer to a call that began before they asked, so sharing never hides a write. Those who ask during
//! a call wait for it to end, and share the next one. If its caller gives up, the next in line makes the call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

pub(super) struct SingleFlight<T> {
    keys: Mutex<HashMap<String, Weak<Calls<T>>>>,
}

/// The calls for one key. It lives for as long as anyone waits for one of them.
struct Calls<T> {
    /// How many calls have begun.
    begun: AtomicU64,
    /// The last call's number and answer. It is locked during a call, and the lock is fair.
    last: tokio::sync::Mutex<Option<(u64, T)>>,
}

impl<T> Default for SingleFlight<T> {
    fn default() -> Self {
        Self { keys: Mutex::default() }
    }
}

impl<T: Clone> SingleFlight<T> {
    pub(super) async fn call_once(&self, key: String, call: impl Future<Output = T>) -> T {
        let calls = self.join(key);
        let calls_before = calls.begun.load(Ordering::SeqCst);
        let mut last = calls.last.lock().await;
        match &*last {
            Some((number, answer)) if *number > calls_before => return answer.clone(),
            _ => *last = None,
        }
        let number = calls.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let answer = call.await;
        *last = Some((number, answer.clone()));
        answer
    }

    fn join(&self, key: String) -> Arc<Calls<T>> {
        let mut keys = self.keys.lock();
        if let Some(calls) = keys.get(&key).and_then(Weak::upgrade) {
            return calls;
        }
        keys.retain(|_, calls| calls.strong_count() > 0);
        let calls = Arc::new(Calls {
            begun: AtomicU64::new(0),
            last: <_>::default(),
        });
        keys.insert(key, Arc::downgrade(&calls));
        calls
    }
}
