//! Stops the writes and deletions of one [`Actor`], or of all.
//!
//! A pause is checked right before each write of a user's object, which then fails with [`Error::Paused`]. All else goes
//! on: requests are confirmed and merged, rules are evaluated, and ledgers and status are written. No write waits for the
//! end of a pause. It fails and is decided on again, from reads that are made after the pause.

use jiff::Timestamp;
use pintle_value::Value;

use crate::annotated::split_commas;
use crate::{Actor, Context, Controller, Error};

/// Pauses the policy that has it.
pub const ANNOTATION: &str = "background.kyverno.io/paused";
/// In the main ConfigMap: [`ALL`], or the names of controllers with commas between them.
pub const KEY: &str = "paused";
pub const ALL: &str = "all";
/// On a policy: when a user last resumed it.
pub const RESUMED_ANNOTATION: &str = "background.kyverno.io/resumed-at";

/// The key in the main ConfigMap that says when a user last resumed one controller, or all work.
pub fn resumed_key(controller: Option<Controller>) -> String {
    match controller {
        Some(controller) => format!("resumedAt.{}", controller.name()),
        None => "resumedAt".into(),
    }
}

/// What the main ConfigMap pauses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    All,
    Controllers(Vec<Controller>),
}

impl Setting {
    /// A word that is not understood pauses everything, since whoever wrote it meant to stop something.
    pub fn read(data: &Value) -> Self {
        let words = split_commas(data[KEY].text()).filter(|word| !is_off(word));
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

/// Which actors are paused, by the present configuration and policies.
#[derive(Clone, Copy)]
pub(crate) struct Pauses<'a> {
    pub(crate) cx: &'a Context,
}

impl Pauses<'_> {
    pub(crate) fn is_paused(self, actor: &Actor) -> bool {
        let by_setting = || Setting::read(&self.cx.api.cluster.config().data).covers(actor);
        !self.cx.options.is_rehearsal && (by_setting() || is_annotated(&self.policy_document(actor)))
    }

    /// To be called right before each write of a user's object.
    pub(crate) fn check(self, actor: &Actor) -> Result<(), Error> {
        if self.is_paused(actor) {
            Err(Error::Paused)
        } else {
            Ok(())
        }
    }

    /// Returns at once unless the actor is paused.
    pub(crate) async fn resumed(self, actor: &Actor) {
        self.wait_until(|| !self.is_paused(actor)).await;
    }

    /// Returns when the present or the next pause ends.
    pub(crate) async fn next_resume(self, actor: &Actor) {
        self.wait_until(|| self.is_paused(actor)).await;
        self.resumed(actor).await;
    }

    /// When `pintle resume` was last run for this actor or for all, whether or not anything was paused.
    pub(crate) fn resumed_at(self, actor: &Actor) -> Option<Timestamp> {
        let config = self.cx.api.cluster.config();
        let parse = |time: &Value| time.text().parse::<Timestamp>().ok();
        let own = match actor {
            Actor::Policy(_) => parse(&self.policy_document(actor).annotations()[RESUMED_ANNOTATION]),
            Actor::Controller(controller) => parse(&config.data[resumed_key(Some(*controller)).as_str()]),
        };
        own.max(parse(&config.data[resumed_key(None).as_str()]))
    }

    /// Null for a controller, and for a policy that has been deleted.
    fn policy_document(self, actor: &Actor) -> Value {
        let Actor::Policy(id) = actor else { return Value::Null };
        self.cx
            .api
            .cluster
            .policies()
            .current()
            .policy(id)
            .map(|policy| policy.source.clone())
            .unwrap_or_default()
    }

    async fn wait_until(self, holds: impl Fn() -> bool) {
        let cluster = &self.cx.api.cluster;
        let mut config = cluster.subscribe_config();
        let mut policies = cluster.policies().subscribe();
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
