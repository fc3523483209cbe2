//! Whether a replica may be enforcing policies that have since changed.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Metrics;
use crate::metrics::names::POLICIES_STALE;
use crate::watch::Event;

/// Keeps the gauge at 1 while any of the watches that it observes is not running.
pub(crate) struct Staleness {
    metrics: Metrics,
    /// Whether each watch is running.
    watches: Arc<Mutex<Vec<bool>>>,
}

impl Staleness {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        metrics.set(&POLICIES_STALE, &[], 1.0);
        Self {
            metrics: metrics.clone(),
            watches: Arc::default(),
        }
    }

    /// To be called with each event of one more watch.
    pub(crate) fn observer(&self) -> impl Fn(&Event) + Send + use<> {
        let metrics = self.metrics.clone();
        let watches = Arc::clone(&self.watches);
        let index = {
            let mut watches = watches.lock();
            watches.push(false);
            watches.len() - 1
        };
        move |event| {
            let is_current = match event {
                Event::Current(_) => true,
                Event::Lagging => false,
                // A kind that is not served has no policies to miss.
                Event::Failed(error) => error.is_not_found(),
                Event::Applied(_) | Event::Deleted(_) | Event::Synced => return,
            };
            let mut watches = watches.lock();
            if let Some(watch) = watches.get_mut(index) {
                *watch = is_current;
            }
            metrics.set(&POLICIES_STALE, &[], f64::from(watches.contains(&false)));
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::Value;

    use super::*;
    use crate::Error;

    #[test]
    fn policies_are_stale_while_any_watch_is_down() {
        let metrics = Metrics::default();
        let staleness = Staleness::new(&metrics);
        let watches = [staleness.observer(), staleness.observer()];
        let is_stale_after = |watch: usize, event| {
            watches[watch](&event);
            let text = metrics.render();
            text.lines()
                .find(|line| line.starts_with("kyverno_policies_stale"))
                .unwrap()
                .ends_with(" 1")
        };
        assert!(is_stale_after(0, Event::Current(1)));
        assert!(!is_stale_after(
            1,
            Event::Failed(Error::from_status(404, Value::NULL, None))
        ));
        assert!(is_stale_after(0, Event::Lagging));
        assert!(is_stale_after(0, Event::Failed(Error::Transport("timed out".into()))));
        assert!(!is_stale_after(0, Event::Current(2)));
    }
}
