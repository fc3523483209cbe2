//! Which paths a replica answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures::FutureExt;
use futures::future::{join_all, select_all};
use pintle_cluster::{Client, Error, Mirror, Query};
use pintle_value::{Str, Value};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{Token, path_to};
use crate::route::Stage;
use crate::{Options, webhooks};

/// How long a path is still answered after it has left the configurations.
pub(super) const GRACE: Duration = Duration::from_secs(30);
const EXPIRY_PERIOD: Duration = Duration::from_secs(2);
/// Unknown paths make the configurations be read again at most this often, however many arrive.
const LIST_GAP: Duration = Duration::from_secs(1);
const LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// What is answered, and until when.
#[derive(Clone, Default)]
struct Open {
    /// A token opens every path, so that a new policy's webhook is answered from its first call.
    tokens: Vec<(Token, Instant)>,
    plain_paths: HashMap<Str, Instant>,
}

impl Open {
    fn admits(&self, path: &str) -> bool {
        match Token::split(path) {
            (Some(presented), _) => self.tokens.iter().any(|(token, _)| token.matches(presented)),
            (None, path) => self.plain_paths.contains_key(path),
        }
    }

    /// Renews what is stored now, and drops what has not been for the length of the grace.
    fn renewed(mut self, stored: &[Str], now: Instant) -> Self {
        for path in stored {
            match Token::split(path).0.map(Token::new) {
                Some(token) => {
                    self.tokens.retain(|(known, _)| *known != token);
                    self.tokens.push((token, now + GRACE));
                }
                None => _ = self.plain_paths.insert(path.clone(), now + GRACE),
            }
        }
        self.tokens.retain(|(_, until)| *until > now);
        self.plain_paths.retain(|_, until| *until > now);
        self
    }
}

struct Shared {
    client: Client,
    options: Arc<Options>,
    services: Vec<String>,
    stages: Vec<Stage>,
    /// `None` until the configurations have been read.
    open: ArcSwapOption<Open>,
}

/// Follows the cluster's webhook configurations until it is dropped.
pub(crate) struct Gate {
    shared: Arc<Shared>,
    /// When the last direct read began.
    listed: Mutex<Option<Instant>>,
    _task: AbortOnDropHandle<()>,
}

impl Gate {
    /// `stages` are those in which `services` have webhooks.
    pub(crate) fn start(client: &Client, options: Arc<Options>, services: Vec<String>, stages: Vec<Stage>) -> Self {
        let shared = Arc::new(Shared {
            client: client.unthrottled(),
            options,
            services,
            stages,
            open: None.into(),
        });
        let task = tokio::spawn(Arc::clone(&shared).follow());
        Self {
            shared,
            listed: Mutex::default(),
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.shared.open.load().is_some()
    }

    /// Whether the API server has been told to call this path. Only an unknown path waits.
    pub(crate) async fn admits(&self, path: &str) -> bool {
        self.shared.admits(path) || Box::pin(self.admits_after_listing(path)).await
    }

    /// The API server may have seen a change before our watch has.
    async fn admits_after_listing(&self, path: &str) -> bool {
        let arrived = Instant::now();
        let mut listed = self.listed.lock().await;
        if listed.is_none_or(|listed| listed < arrived) && !self.shared.admits(path) {
            sleep_until(listed.map_or(arrived, |listed| listed + LIST_GAP)).await;
            *listed = Some(Instant::now());
            match timeout(LIST_TIMEOUT, self.shared.list()).await {
                Ok(Ok(stored)) => self.shared.renew(&stored),
                Ok(Err(error)) => tracing::warn!(%error, "cannot read the webhook configurations"),
                Err(_) => tracing::warn!("cannot read the webhook configurations in time"),
            }
        }
        self.shared.admits(path)
    }
}

impl Shared {
    fn admits(&self, path: &str) -> bool {
        self.open.load().as_ref().is_some_and(|open| open.admits(path))
    }

    fn renew(&self, stored: &[Str]) {
        self.open.rcu(|open| {
            Some(
                open.as_deref()
                    .cloned()
                    .unwrap_or_default()
                    .renewed(stored, Instant::now())
                    .into(),
            )
        });
    }

    fn paths(&self, configuration: &Value) -> Vec<Str> {
        let webhooks = configuration["webhooks"].items().iter();
        webhooks
            .filter_map(|webhook| path_to(webhook, &self.options, &self.services))
            .map(Str::new)
            .collect()
    }

    async fn list(&self) -> Result<Vec<Str>, Error> {
        let mut paths = Vec::new();
        for stage in &self.stages {
            let stored = self.client.list(&webhooks::api(*stage), "", &Query::default()).await?;
            paths.extend(stored.iter().flat_map(|configuration| self.paths(configuration)));
        }
        Ok(paths)
    }

    async fn follow(self: Arc<Self>) {
        let mirror = |stage: &Stage| {
            let this = Arc::clone(&self);
            Mirror::converting(
                &self.client,
                &webhooks::api(*stage),
                "",
                Query::default(),
                move |it, _| this.paths(&it),
            )
        };
        let mirrors: Vec<_> = self.stages.iter().map(mirror).collect();
        let mut changes: Vec<_> = mirrors.iter().map(Mirror::subscribe).collect();
        join_all(mirrors.iter().map(Mirror::synced)).await;
        loop {
            self.renew(&mirrors.iter().flat_map(Mirror::all).flatten().collect::<Vec<_>>());
            tokio::select! {
                _ = select_all(changes.iter_mut().map(|mirror| mirror.changed().boxed())) => {}
                () = sleep(EXPIRY_PERIOD) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_answered_while_it_is_stored_and_for_the_grace_after() {
        let [first, second] = [Token::generate(), Token::generate()];
        let path = |token, path| Str::from(Token::put(token, path));
        let answered = |open: &Open| [None, Some(&first), Some(&second)].map(|token| open.admits(&path(token, "/a")));
        let start = Instant::now();

        let upgrading = Open::default().renewed(&[path(None, "/a")], start);
        assert_eq!(answered(&upgrading), [true, false, false]);
        assert!(!upgrading.admits("/b"), "a plain path opens only itself");
        let upgraded = upgrading.renewed(&[path(Some(&first), "/b")], start + GRACE / 2);
        assert_eq!(answered(&upgraded), [true, true, false]);
        let rotating = upgraded.renewed(&[path(Some(&second), "/b")], start + GRACE);
        assert_eq!(answered(&rotating), [false, true, true]);
        let rotated = rotating.renewed(&[path(Some(&second), "/b")], start + GRACE * 100);
        assert_eq!(answered(&rotated), [false, false, true]);
    }
}
