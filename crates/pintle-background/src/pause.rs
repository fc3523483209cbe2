//! Stops the writes and deletions of one [`Actor`], or of all.
//!
//! A pause is checked right before each write of a user's object, which then fails with [`Error::Paused`]. All else goes
//! on: requests are confirmed and merged, rules are evaluated, and ledgers and status are written. So a pause holds no
//! lock and no proof, and what is done after it rests on reads that are made after it.

use jiff::Timestamp;
use pintle_value::Value;

use crate::{Actor, Context, Controller, Error};

/// On a policy.
pub const ANNOTATION: &str = "background.kyverno.io/paused";
/// In the main ConfigMap: [`ALL`], or the names of controllers with commas between them.
pub const KEY: &str = "paused";
pub const ALL: &str = "all";
/// When a user last asked for work to go on, on a policy and in the main ConfigMap.
pub const RESUMED_ANNOTATION: &str = "background.kyverno.io/resumed-at";
pub const RESUMED_KEY: &str = "resumedAt";

/// What the main ConfigMap pauses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    All,
    Controllers(Vec<Controller>),
}

impl Setting {
    /// A word that is not understood pauses everything, since whoever wrote it meant to stop something.
    pub fn read(data: &Value) -> Self {
        let words = data[KEY].text().split(',').map(str::trim).filter(|word| !is_off(word));
        words
            .map(Controller::named)
            .collect::<Option<_>>()
            .map_or(Self::All, Self::Controllers)
    }

    pub fn covers(&self, actor: &Actor) -> bool {
        match (self, actor) {
            (Self::All, _) => true,
            (Self::Controllers(paused), Actor::Controller(controller)) => paused.contains(controller),
            (Self::Controllers(_), Actor::Policy(_)) => false,
        }
    }
}

/// Whether a policy's own annotation pauses it.
pub fn is_annotated(policy: &Value) -> bool {
    !is_off(policy.annotations()[ANNOTATION].text().trim())
}

fn is_off(word: &str) -> bool {
    word.is_empty() || word.eq_ignore_ascii_case("false")
}

impl Context {
    pub(crate) fn is_paused(&self, actor: &Actor) -> bool {
        let by_setting = || Setting::read(&self.api.cluster.config().data).covers(actor);
        !self.options.is_rehearsal && (by_setting() || is_annotated(&self.document_of(actor)))
    }

    /// To be called right before each write of a user's object.
    pub(crate) fn check_pause(&self, actor: &Actor) -> Result<(), Error> {
        if self.is_paused(actor) {
            Err(Error::Paused)
        } else {
            Ok(())
        }
    }

    /// Returns at once unless the actor is paused.
    pub(crate) async fn resumed(&self, actor: &Actor) {
        self.until(|| !self.is_paused(actor)).await;
    }

    /// Returns when the present or the next pause ends.
    pub(crate) async fn reopened(&self, actor: &Actor) {
        self.until(|| self.is_paused(actor)).await;
        self.resumed(actor).await;
    }

    /// When `pintle resume` was last run for this actor or for all, whether or not anything was paused.
    pub fn resumed_at(&self, actor: &Actor) -> Option<Timestamp> {
        let own = self.document_of(actor).annotations()[RESUMED_ANNOTATION]
            .text()
            .parse()
            .ok();
        own.max(self.api.cluster.config().data[RESUMED_KEY].text().parse().ok())
    }

    /// Null for a controller, and for a policy that has been deleted.
    fn document_of(&self, actor: &Actor) -> Value {
        let Actor::Policy(id) = actor else { return Value::Null };
        self.api
            .cluster
            .policies()
            .current()
            .policy(id)
            .map(|policy| policy.source.clone())
            .unwrap_or_default()
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        let cluster = &self.api.cluster;
        let (mut config, mut policies) = (cluster.subscribe_config(), cluster.policies().subscribe());
        while !holds() {
            // Both senders live as long as `cluster`.
            tokio::select! {
                biased;
                _ = config.changed() => {}
                _ = policies.changed() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_word_that_is_not_understood_pauses_everything() {
        let read = |text: &str| Setting::read(&json!({KEY: text}));
        assert_eq!(
            read(" ttl, reload\n"),
            Setting::Controllers(vec![Controller::Ttl, Controller::Reload])
        );
        for text in ["", "false", "False"] {
            assert_eq!(read(text), Setting::Controllers(Vec::new()));
        }
        for text in ["all", "true", "yes", "ttl,relaod"] {
            assert_eq!(read(text), Setting::All);
        }
    }
}
