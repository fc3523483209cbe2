//! All that `status` says, as data. Its JSON is the command's.

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use pintle_background::pause::{self, Setting};
use pintle_background::status::{self, Details, Health, Objects, Released, Summary};
use pintle_background::{Actor, Controller};
use pintle_cluster::{Client, types};
use pintle_policy::{Kind, Policy};
use pintle_value::{Value, json};
use serde::Serialize;

use super::Args;
use crate::commands::actors::{self, Installation};

#[derive(Serialize)]
pub(super) struct Overview {
    /// Whether all that was asked about is in sync, and is being kept so.
    pub(super) synced: bool,
    /// The roles that have work here and no leader. What they last stored may be out of date.
    pub(super) down: Vec<Down>,
    pub(super) policies: Vec<Row>,
    pub(super) released: Vec<Released>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Down {
    pub(super) role: &'static str,
    pub(super) last_seen: Option<Timestamp>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) policy: Actor,
    /// The counts are of all namespaces, and the causes of the one that was asked about.
    #[serde(flatten)]
    pub(super) summary: Summary,
    /// For a policy that deletes on a schedule.
    #[serde(flatten)]
    pub(super) runs: Option<Runs>,
    #[serde(skip)]
    is_synced: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Runs {
    pub(super) last_execution_time: Value,
    pub(super) next_execution_time: Value,
    pub(super) last_deleted: Value,
}

impl Overview {
    pub(super) async fn read(
        client: &Client,
        Args {
            policy,
            namespace,
            installation,
            ..
        }: &Args,
    ) -> anyhow::Result<Self> {
        let (settings, policies) = futures::try_join!(installation.settings(client), actors::policies(client))?;
        let (mut details, setting) = (details(client, installation).await?, Setting::read(&settings["data"]));
        let is_named = |actor: &Actor| policy.iter().all(|name| actors::is_named(actor, name));

        let mut rows: Vec<_> = policies
            .iter()
            .map(|policy| Row::of_policy(policy, &mut details))
            .collect();
        // Controllers, and deleted policies whose copies are still being dealt with.
        for controller in Controller::ALL.map(Actor::Controller) {
            if (policy.is_some() && is_named(&controller)) || (setting != Setting::All && setting.covers(&controller)) {
                details.summaries.entry(controller).or_insert(Summary {
                    state: Health::Synced,
                    ..Summary::default()
                });
            }
        }
        rows.extend(
            details
                .summaries
                .into_iter()
                .map(|(actor, summary)| Row::new(actor, summary)),
        );
        rows.retain(|row| is_named(&row.policy));
        let mut released = details.released;
        released.retain(|released| is_named(&released.by));
        if let (Some(name), true) = (policy, rows.is_empty() && released.is_empty()) {
            return Err(actors::unknown(name));
        }
        for row in &mut rows {
            row.judge(&setting, namespace.as_deref());
        }
        if let Some(namespace) = namespace {
            rows.retain(
                |row| !matches!(&row.policy, Actor::Policy(id) if id.kind.namespaced && id.namespace != **namespace),
            );
            released.retain_mut(|released| narrow(&mut released.objects, namespace));
        }

        let mut down = Vec::new();
        for role in ROLES
            .into_iter()
            .filter(|role| rows.iter().any(|row| role_of(&row.policy) == *role))
        {
            down.extend(check_leader(client, &installation.install_namespace, role).await?);
        }
        let synced = down.is_empty() && rows.iter().all(|row| row.is_synced);
        Ok(Self {
            synced,
            down,
            policies: rows,
            released,
        })
    }

    pub(super) fn totals(&self) -> Summary {
        let mut totals = Summary::default();
        for Row { summary, .. } in &self.policies {
            totals.wanted += summary.wanted;
            totals.in_sync += summary.in_sync;
            totals.pending += summary.pending;
            totals.failing += summary.failing;
            totals.conflicts += summary.conflicts;
        }
        totals
    }
}

impl Row {
    fn new(policy: Actor, summary: Summary) -> Self {
        Self {
            policy,
            summary,
            runs: None,
            is_synced: false,
        }
    }

    fn of_policy(policy: &Policy, details: &mut Details) -> Self {
        let (actor, status) = (Actor::from(&policy.id), &policy.source["status"]);
        let mut summary: Summary = json::from_value(&status["sync"]).unwrap_or_default();
        // The two are written one after the other, and only the ConfigMap names every object.
        if let (Some(detailed), false) = (details.summaries.remove(&actor), summary.causes.is_empty()) {
            summary = detailed;
        }
        if pause::is_annotated(&policy.source) {
            summary.state = Health::Paused;
        } else if summary.observed_generation != policy.source.generation() || summary.state == Health::Paused {
            summary.state = Health::Pending;
        }
        let runs = policy.id.kind.deletes().then(|| Runs {
            last_execution_time: status["lastExecutionTime"].clone(),
            next_execution_time: status["nextExecutionTime"].clone(),
            last_deleted: status["lastDeleted"].clone(),
        });
        Self {
            runs,
            ..Self::new(actor, summary)
        }
    }

    /// Trouble in other namespaces does not count against one that was asked about.
    fn judge(&mut self, setting: &Setting, namespace: Option<&str>) {
        let summary = &mut self.summary;
        if setting.covers(&self.policy) {
            summary.state = Health::Paused;
        }
        self.is_synced = summary.state == Health::Synced;
        if let (Some(namespace), false) = (namespace, summary.causes.is_empty()) {
            summary.causes.retain_mut(|cause| narrow(&mut cause.objects, namespace));
            self.is_synced = summary.causes.is_empty() && summary.state != Health::Paused;
        }
    }
}

/// Leaves what is or may be in the namespace, and says whether there is any. A policy stands for all of its objects.
fn narrow(objects: &mut Objects, namespace: &str) -> bool {
    let (is_namespace, is_policy) = (objects.kind == "Namespace", Kind::named(&objects.kind).is_some());
    let before = objects.names.len();
    objects.names.retain(|name| match name.split_once('/') {
        Some((within, _)) => within == namespace,
        None => is_policy || (is_namespace && name == namespace),
    });
    objects.count = objects.count.saturating_sub(before - objects.names.len());
    objects.count > 0
}

const ROLES: [&str; 2] = ["background", "cleanup"];

fn role_of(actor: &Actor) -> &'static str {
    if actor.is_cleanup() { "cleanup" } else { "background" }
}

async fn details(client: &Client, installation: &Installation) -> anyhow::Result<Details> {
    let mut all = Details::default();
    for name in ROLES.map(|role| format!("{}{role}", status::PREFIX)) {
        let stored = installation.config_map(client, &name).await?.unwrap_or_default();
        let details = Details::read(&stored).with_context(|| format!("cannot understand the ConfigMap {name}"))?;
        all.summaries.extend(details.summaries);
        all.released.extend(details.released);
    }
    Ok(all)
}

async fn check_leader(client: &Client, home: &str, role: &'static str) -> anyhow::Result<Option<Down>> {
    let name = format!("kyverno-{role}-controller");
    let lease = client.get(&types::leases(), home, &name).await;
    let lease = lease
        .with_context(|| format!("cannot read the Lease {home}/{name}"))?
        .unwrap_or_default();
    let (spec, now) = (&lease["spec"], client.now());
    let last_seen: Option<Timestamp> = spec["renewTime"].text().parse().ok();
    let duration = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64().unwrap_or_default());
    let is_led =
        !spec["holderIdentity"].text().is_empty() && last_seen.is_some_and(|at| now.duration_since(at) < duration);
    Ok((!is_led).then_some(Down { role, last_seen }))
}
