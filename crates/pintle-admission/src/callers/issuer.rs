//! Which token the leader writes into the webhooks' paths.
//!
//! When the API server cannot reach a webhook, it shows the whole URL to the user whose request failed. So each leader
//! makes a new token, in case an outage has exposed the last one, and replaces it after its lifetime.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::outdated_pods::{Outdated, OutdatedPods};
use super::token::Token;

pub(crate) struct Issuer {
    token: Token,
    issued: Instant,
    lifetime: Duration,
    outdated: watch::Receiver<Outdated>,
}

impl Issuer {
    pub(crate) fn new(pods: &OutdatedPods, lifetime: Duration) -> Self {
        Self {
            token: Token::generate(),
            issued: Instant::now(),
            lifetime,
            outdated: pods.names.clone(),
        }
    }

    /// `None` while the paths must be plain. Until the Pods are known, they stay as they are.
    pub(crate) fn current(&mut self, stored_is_plain: bool) -> Option<Token> {
        if self.issued.elapsed() >= self.lifetime {
            self.token = Token::generate();
            self.issued = Instant::now();
        }
        let is_understood = match &*self.outdated.borrow_and_update() {
            Some(outdated) => outdated.is_empty(),
            None => !stored_is_plain,
        };
        if is_understood { Some(self.token.clone()) } else { None }
    }

    /// Waits until [`Issuer::current`] may give another answer.
    pub(crate) async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.outdated.changed() => {}
            () = tokio::time::sleep(self.lifetime.saturating_sub(self.issued.elapsed())) => {}
        }
    }
}
