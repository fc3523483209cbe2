//! Accepts a call only if a stored webhook configuration sends the API server to its path, or has done so lately.
//!
//! A known path costs one atomic load and a comparison with each of the one or two tokens in use.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use foldhash::HashMap;
use pintle_cluster::{Client, Error, Query};
use pintle_value::{Str, Value};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::client_config::path_to;
use super::token::Token;
use crate::configurations;
use crate::options::Options;
use crate::webhooks::WebhookMirror;

/// How long a path is still answered after it has left the configurations.
pub(super) const GRACE: Duration = Duration::from_secs(30);
const EXPIRY_PERIOD: Duration = Duration::from_secs(2);
/// Unknown paths make the configurations be read again at most this often, however many arrive.
const LIST_GAP: Duration = Duration::from_secs(1);
const LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// The tokens and paths that are accepted, each with the time at which it expires.
#[derive(Clone, Default)]
struct AcceptedPaths {
    /// A token is accepted on every path, so that a new policy's webhook is answered from its first call.
    tokens: Vec<(Token, Instant)>,
    plain_paths: HashMap<Str, Instant>,
}

impl AcceptedPaths {
    fn accepts(&self, path: &str) -> bool {
        match Token::split(path) {
            (Some(presented), _) => self.tokens.iter().any(|(token, _)| token.matches(presented)),
            (None, path) => self.plain_paths.contains_key(path),
        }
    }

    /// Extends the life of the paths that are stored now, and drops those that have been gone for [`GRACE`].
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
    mirror: WebhookMirror,
    /// `None` until the configurations have been read.
    accepted: ArcSwapOption<AcceptedPaths>,
}

/// Follows the cluster's webhook configurations until it is dropped.
pub(crate) struct Authenticator {
    shared: Arc<Shared>,
    /// When the last direct read began.
    listed: Mutex<Option<Instant>>,
    _task: AbortOnDropHandle<()>,
}

impl Authenticator {
    pub(crate) fn start(client: &Client, options: Arc<Options>, services: Vec<String>, mirror: WebhookMirror) -> Self {
        let shared = Arc::new(Shared {
            client: client.unthrottled(),
            options,
            services,
            mirror,
            accepted: None.into(),
        });
        let task = tokio::spawn(Arc::clone(&shared).follow());
        Self {
            shared,
            listed: Mutex::default(),
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.shared.accepted.load().is_some()
    }

    /// Whether the API server has been told to call this path. Only an unknown path waits.
    pub(crate) async fn accepts(&self, path: &str) -> bool {
        self.shared.accepts(path) || Box::pin(self.accepts_after_listing(path)).await
    }

    /// The API server may have seen a change before our watch has.
    async fn accepts_after_listing(&self, path: &str) -> bool {
        let arrived = Instant::now();
        let mut listed = self.listed.lock().await;
        if listed.is_none_or(|listed| listed < arrived) && !self.shared.accepts(path) {
            sleep_until(listed.map_or(arrived, |listed| listed + LIST_GAP)).await;
            *listed = Some(Instant::now());
            match timeout(LIST_TIMEOUT, self.shared.list()).await {
                Ok(Ok(stored)) => self.shared.renew(&stored),
                Ok(Err(error)) => tracing::warn!(%error, "cannot read the webhook configurations"),
                Err(_) => tracing::warn!("cannot read the webhook configurations in time"),
            }
        }
        self.shared.accepts(path)
    }
}

impl Shared {
    fn accepts(&self, path: &str) -> bool {
        self.accepted
            .load()
            .as_ref()
            .is_some_and(|accepted| accepted.accepts(path))
    }

    fn renew(&self, stored: &[Str]) {
        self.accepted.rcu(|accepted| {
            let known = accepted.as_deref().cloned().unwrap_or_default();
            Some(Arc::new(known.renewed(stored, Instant::now())))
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
        for webhook_type in self.mirror.webhook_types() {
            let stored = self
                .client
                .list(&configurations::api(webhook_type), "", &Query::default())
                .await?;
            paths.extend(stored.iter().flat_map(|configuration| self.paths(configuration)));
        }
        Ok(paths)
    }

    async fn follow(self: Arc<Self>) {
        let mut changes = self.mirror.subscribe();
        self.mirror.synced().await;
        loop {
            let stored = self.mirror.all();
            self.renew(&stored.iter().flat_map(|it| self.paths(it)).collect::<Vec<_>>());
            tokio::select! {
                () = changes.changed() => {}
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
        let answered = |accepted: &AcceptedPaths| {
            [None, Some(&first), Some(&second)].map(|token| accepted.accepts(&path(token, "/a")))
        };
        let start = Instant::now();

        let upgrading = AcceptedPaths::default().renewed(&[path(None, "/a")], start);
        assert_eq!(answered(&upgrading), [true, false, false]);
        assert!(!upgrading.accepts("/b"), "a plain path does not stand for others");
        let upgraded = upgrading.renewed(&[path(Some(&first), "/b")], start + GRACE / 2);
        assert_eq!(answered(&upgraded), [true, true, false]);
        let rotating = upgraded.renewed(&[path(Some(&second), "/b")], start + GRACE);
        assert_eq!(answered(&rotating), [false, true, true]);
        let rotated = rotating.renewed(&[path(Some(&second), "/b")], start + GRACE * 100);
        assert_eq!(answered(&rotated), [false, false, true]);
    }
}
