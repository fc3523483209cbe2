//! The status as data. `--output-format json` prints it as it is.

use anyhow::{Context, anyhow};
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
    /// Whether all that was asked about is in sync, and a leader is running.
    pub(super) synced: bool,
    /// The roles that have work here and no leader. What they last stored may be out of date.
    pub(super) down: Vec<UnavailableRole>,
    pub(super) policies: Vec<Row>,
    pub(super) released: Vec<Released>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct UnavailableRole {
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
    /// Whether the policy has a summary and no `Synced` condition.
    #[serde(skip)]
    pub(super) lacks_condition: bool,
    /// Whether the summary is of the policy's present generation.
    #[serde(skip)]
    is_current: bool,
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
    pub(super) async fn read(client: &Client, args: &Args) -> anyhow::Result<Self> {
        let installation = &args.installation;
        let (settings, policies) = futures::try_join!(installation.settings(client), actors::policies(client))?;
        let paused = Setting::read(&settings["data"]);
        let Details {
            mut summaries,
            mut released,
        } = details(client, installation).await?;

        let mut rows = Vec::new();
        for policy in &policies {
            rows.push(Row::of_policy(policy, summaries.remove(&Actor::from(&policy.id))));
        }
        // The TTL controller always runs, and stores no summary while it has no work.
        let ttl = Actor::Controller(Controller::Ttl);
        if args.policy.is_some() || (paused != Setting::All && paused.covers(&ttl)) {
            summaries.entry(ttl).or_insert(Summary {
                state: Health::Synced,
                ..Summary::default()
            });
        }
        // What is left are controllers, and deleted policies whose generated resources are still being removed.
        rows.extend(summaries.into_iter().map(|(actor, summary)| Row::new(actor, summary)));

        if let Some(name) = &args.policy {
            rows.retain(|row| actors::is_named(&row.policy, name));
            released.retain(|released| actors::is_named(&released.by, name));
            if rows.is_empty() && released.is_empty() {
                return Err(not_found(name));
            }
        }
        for row in &mut rows {
            row.finish(&paused, args.namespace.as_deref());
        }
        if let Some(namespace) = &args.namespace {
            rows.retain(|row| row.applies_in(namespace));
            released.retain_mut(|released| retain_namespace(&mut released.objects, namespace));
        }

        let mut down = Vec::new();
        for role in ROLES {
            if rows.iter().any(|row| role_of(&row.policy) == role) {
                down.extend(check_leader(client, &installation.install_namespace, role).await?);
            }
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
            lacks_condition: false,
            is_current: true,
            is_synced: false,
        }
    }

    /// `detailed` is the policy's summary from the ConfigMap, which unlike its status names every object.
    fn of_policy(policy: &Policy, detailed: Option<Summary>) -> Self {
        let status = &policy.source["status"];
        let summary: Summary = json::from_value(&status["sync"]).unwrap_or_default();
        let mut summary = match detailed {
            Some(detailed) if !summary.causes.is_empty() => detailed,
            _ => summary,
        };
        let is_current = summary.observed_generation == policy.source.generation();
        if pause::is_annotated(&policy.source) {
            summary.state = Health::Paused;
        } else if !is_current || summary.state == Health::Paused {
            summary.state = Health::Pending;
        }
        let has_condition = status["conditions"]
            .items()
            .iter()
            .any(|it| it["type"] == status::CONDITION);
        let runs = policy.id.kind.deletes().then(|| Runs {
            last_execution_time: status["lastExecutionTime"].clone(),
            next_execution_time: status["nextExecutionTime"].clone(),
            last_deleted: status["lastDeleted"].clone(),
        });
        Self {
            runs,
            lacks_condition: !status["sync"].is_null() && !has_condition,
            is_current,
            ..Self::new(Actor::from(&policy.id), summary)
        }
    }

    /// Applies the global pause, and decides `is_synced`. With a `namespace`, problems in other namespaces do not count.
    fn finish(&mut self, paused: &Setting, namespace: Option<&str>) {
        let summary = &mut self.summary;
        if paused.covers(&self.policy) {
            summary.state = Health::Paused;
        }
        self.is_synced = summary.state == Health::Synced;
        if let Some(namespace) = namespace
            && !summary.causes.is_empty()
        {
            summary
                .causes
                .retain_mut(|cause| retain_namespace(&mut cause.objects, namespace));
            self.is_synced = self.is_current && summary.causes.is_empty() && summary.state != Health::Paused;
        }
    }

    fn applies_in(&self, namespace: &str) -> bool {
        match &self.policy {
            Actor::Policy(id) if id.kind.namespaced => id.namespace == namespace,
            _ => true,
        }
    }
}

/// A controller without a summary has checked nothing, which must not pass for being in sync.
fn not_found(name: &str) -> anyhow::Error {
    match Controller::ALL
        .into_iter()
        .find(|it| actors::is_named(&Actor::Controller(*it), name))
        .map(Controller::name)
    {
        Some(name) => anyhow!("the controller {name} has not started: it needs the chart's pintle.{name}.enabled"),
        None => actors::unknown(name),
    }
}

/// Keeps the objects that are or may be in the namespace, and says whether there are any. A policy is listed in place of
/// objects that are not known, so it is kept too.
fn retain_namespace(objects: &mut Objects, namespace: &str) -> bool {
    let is_namespace = objects.kind == "Namespace";
    let is_policy = Kind::named(&objects.kind).is_some();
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

async fn check_leader(
    client: &Client,
    install_namespace: &str,
    role: &'static str,
) -> anyhow::Result<Option<UnavailableRole>> {
    let name = format!("kyverno-{role}-controller");
    let lease = client.get(&types::leases(), install_namespace, &name).await;
    let lease = lease
        .with_context(|| format!("cannot read the Lease {install_namespace}/{name}"))?
        .unwrap_or_default();
    let spec = &lease["spec"];
    let now = client.now();
    let last_seen: Option<Timestamp> = spec["renewTime"].text().parse().ok();
    let duration = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64().unwrap_or_default());
    let is_led =
        !spec["holderIdentity"].text().is_empty() && last_seen.is_some_and(|at| now.duration_since(at) < duration);
    Ok((!is_led).then_some(UnavailableRole { role, last_seen }))
}
