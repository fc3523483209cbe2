//! Finds the policies and controllers that do background work in a cluster.

use anyhow::Context;
use pintle_background::{Actor, Controller};
use pintle_cluster::{Client, Query, types};
use pintle_policy::{Kind, Phase, Policy};
use pintle_value::Value;

use super::flags::Connection;
use super::installation;

#[derive(clap::Args)]
pub(super) struct Installation {
    /// The namespace that Pintle runs in
    #[arg(long, default_value = "kyverno", value_name = "NAME")]
    pub(super) install_namespace: String,
    #[command(flatten)]
    pub(super) connection: Connection,
}

impl Installation {
    /// The main ConfigMap.
    pub(super) async fn settings(&self, client: &Client) -> anyhow::Result<Value> {
        let install_namespace = &self.install_namespace;
        // Whoever may not list them most likely has the usual name.
        let deployments = installation::deployments(client, install_namespace)
            .await
            .unwrap_or_default();
        let name = installation::config_map(&deployments).unwrap_or("kyverno");
        let found = self.config_map(client, name).await?;
        found.with_context(|| {
            format!("there is no ConfigMap {install_namespace}/{name}: is Pintle in another --install-namespace?")
        })
    }

    pub(super) async fn config_map(&self, client: &Client, name: &str) -> anyhow::Result<Option<Value>> {
        let read = client.get(&types::config_maps(), &self.install_namespace, name).await;
        read.with_context(|| format!("cannot read the ConfigMap {}/{name}", self.install_namespace))
    }
}

/// The policies that do background work, or did until they were last edited.
pub(super) async fn policies(client: &Client) -> anyhow::Result<Vec<Policy>> {
    let lists = Kind::ALL
        .into_iter()
        .filter(|kind| kind.may_do_background_work())
        .map(
            async |kind| match client.list(&kind.into(), "", &Query::default()).await {
                Err(error) if error.is_not_found() => Ok(Vec::new()),
                listed => listed.with_context(|| format!("cannot list {}", kind.plural)),
            },
        );
    let documents = futures::future::try_join_all(lists).await?;
    let works = |policy: &Policy| {
        policy
            .rules
            .iter()
            .any(|rule| rule.action.phase() >= Phase::MutateExisting)
            || !policy.source["status"]["sync"].is_null()
    };
    Ok(documents
        .iter()
        .flatten()
        .filter_map(Policy::compile)
        .filter(works)
        .collect())
}

/// The policies, and the built-in controllers.
pub(super) fn all(policies: &[Policy]) -> impl Iterator<Item = Actor> {
    policies
        .iter()
        .map(|policy| Actor::from(&policy.id))
        .chain(Controller::ALL.map(Actor::Controller))
}

/// `KIND/NAME` or `KIND/NAMESPACE/NAME`, which names no other.
pub(super) fn full_name(actor: &Actor) -> String {
    match actor {
        Actor::Policy(id) => format!("{}/{}", id.kind.name, id.key()),
        Actor::Controller(controller) => format!("Controller/{}", controller.name()),
    }
}

/// Whether a user's `[KIND/][NAMESPACE/]NAME` may mean this actor.
pub(super) fn is_named(actor: &Actor, text: &str) -> bool {
    let (kind, key, name) = match actor {
        Actor::Policy(id) => (id.kind.name, id.key(), id.name.as_str()),
        Actor::Controller(controller) => ("Controller", controller.name().into(), controller.name()),
    };
    let is_key = |text: &str| text == key || text == name;
    is_key(text)
        || text
            .split_once('/')
            .is_some_and(|(first, rest)| first.eq_ignore_ascii_case(kind) && is_key(rest))
}

pub(super) fn unknown(text: &str) -> anyhow::Error {
    let controllers = Controller::ALL.map(Controller::name).join(", ");
    anyhow::anyhow!("{text:?} is neither a policy that does background work nor one of the controllers {controllers}")
}
