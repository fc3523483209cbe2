//! Evaluations that ask the same question at about the same time share one call.
//!
//! Nobody gets the answer to a call that began before they asked, so sharing never hides a write. Those who ask during
//! a call wait for it to end, and share the next one. If its caller gives up, the next in line makes the call.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

pub(super) struct Sharing<T> {
    questions: Mutex<HashMap<String, Weak<Question<T>>>>,
}

/// Lives for as long as anyone is asking it.
struct Question<T> {
    /// How many calls have begun.
    calls: AtomicU64,
    /// The last call's number and answer. It is locked during a call, and the lock is fair.
    last: tokio::sync::Mutex<Option<(u64, T)>>,
}

impl<T> Default for Sharing<T> {
    fn default() -> Self {
        Self {
            questions: Mutex::default(),
        }
    }
}

impl<T: Clone> Sharing<T> {
    pub(super) async fn ask(&self, text: String, call: impl Future<Output = T>) -> T {
        let question = self.join(text);
        let calls_before = question.calls.load(Ordering::SeqCst);
        let mut last = question.last.lock().await;
        match &*last {
            Some((number, answer)) if *number > calls_before => return answer.clone(),
            _ => *last = None,
        }
        let number = question.calls.fetch_add(1, Ordering::SeqCst) + 1;
        let answer = call.await;
        *last = Some((number, answer.clone()));
        answer
    }

    fn join(&self, text: String) -> Arc<Question<T>> {
        let mut questions = self.questions.lock();
        if let Some(question) = questions.get(&text).and_then(Weak::upgrade) {
            return question;
        }
        questions.retain(|_, question| question.strong_count() > 0);
        let question = Arc::new(Question {
            calls: AtomicU64::new(0),
            last: <_>::default(),
        });
        questions.insert(text, Arc::downgrade(&question));
        question
    }
}
