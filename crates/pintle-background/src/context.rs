//! What all of a role's work shares.

use std::sync::Arc;
use std::time::Duration;

use pintle_cluster::Cluster;
use pintle_policy::Phase;
use pintle_value::Str;

use crate::api::Api;
use crate::history::{History, HistoryWriter};
use crate::keys::Keyring;
use crate::pause::Pauses;
use crate::policy_version::PolicyVersion;
use crate::status::Trackers;
use crate::{Error, Id, Notice, Observer, ReflectOptions, ReloadOptions};

#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace that Pintle is installed in.
    pub namespace: Str,
    /// The user as whom the background role writes.
    pub username: Str,
    /// How many existing triggers one policy works on at once. All policies together get twice as many.
    pub workers: usize,
    /// The time between two checks of all synchronized objects.
    pub resync_period: Duration,
    /// The time between two runs of mutate-existing rules on all their triggers.
    pub rerun_interval: Duration,
    /// The time between two checks of which resources may be deleted by their TTL label.
    pub ttl_interval: Duration,
    /// Whether cleanup leaves alone the objects that are labelled as managed by us.
    pub spare_managed: bool,
    /// Whether every policy's failure policy is taken to be `Ignore`.
    pub ignore_errors: bool,
    /// In a rehearsal nothing is paused, and no status or history is stored.
    pub is_rehearsal: bool,
    /// Restarts by Reloader's annotations, if they are on.
    pub reload: Option<ReloadOptions>,
    /// Copies by Reflector's annotations, if they are on.
    pub reflect: Option<ReflectOptions>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: "kyverno".into(),
            username: "system:serviceaccount:kyverno:kyverno-background-controller".into(),
            workers: 10,
            resync_period: Duration::from_secs(15 * 60),
            rerun_interval: Duration::from_secs(3600),
            ttl_interval: Duration::from_secs(60),
            spare_managed: false,
            ignore_errors: false,
            is_rehearsal: false,
            reload: None,
            reflect: None,
        }
    }
}

/// Make one for each role and keep it across terms as leader, since it holds the key.
#[derive(Clone)]
pub struct Context {
    pub(crate) api: Api,
    pub(crate) options: Arc<Options>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) history: Arc<History>,
    pub(crate) trackers: Arc<Trackers>,
    observer: Observer,
}

impl Context {
    /// `cluster` has the role's own client.
    pub fn new(cluster: Cluster, options: Options, observer: Observer) -> Self {
        let api = Api::new(cluster);
        let keyring = Arc::new(Keyring::new(api.clone(), &options.namespace));
        Self {
            api,
            options: Arc::new(options),
            keyring,
            history: Arc::default(),
            trackers: Arc::default(),
            observer,
        }
    }

    /// Names the role in the advice about a missing permission, as the label that aggregates its permissions does.
    pub(crate) fn for_role(mut self, role: &'static str) -> Self {
        self.api.role = role;
        self
    }

    pub(crate) fn pauses(&self) -> Pauses<'_> {
        Pauses { cx: self }
    }

    pub(crate) fn history_writer(&self) -> HistoryWriter<'_> {
        HistoryWriter { cx: self }
    }

    pub(crate) fn notify(&self, notice: Notice<'_>) {
        (self.observer)(notice);
    }

    /// Tells the user of a failure, unless the work only waits, or it is only a race that the next attempt settles.
    pub(crate) fn report(&self, policy_version: &PolicyVersion, phase: Phase, trigger: Option<&Id>, error: &Error) {
        if error.is_race() || error.is_waiting() {
            return tracing::debug!(policy = %policy_version.id, %error, "trying again");
        }
        tracing::warn!(policy = %policy_version.id, %error, "background work failed");
        if let Some(policy) = &policy_version.policy {
            self.notify(Notice::Failed {
                policy,
                phase,
                trigger: trigger.map(Id::object).as_ref(),
                error,
            });
        }
    }
}
