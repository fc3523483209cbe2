//! Starting the roles: what every replica does, and what only the holder of a role's Lease does.

use std::sync::Arc;

use anyhow::Context as _;
use futures::future::OptionFuture;
use pintle_admission::{
    Certificates, ClientAuthorities, Registrar, Report, Shutdown, WebhookMirror, WebhookRole, Webhooks,
};
use pintle_background::{Context, Handover, publisher, run_background, run_cleanup};
use pintle_cluster::otlp::Tracer;
use pintle_cluster::{Client, Cluster, lease};
use pintle_reports::Reporter;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::flags::{Flags, Role};
use super::{background, settings};

struct Roles<'a> {
    flags: &'a Flags,
    cluster: &'a Cluster,
    shutdown: &'a Shutdown,
    tasks: JoinSet<()>,
}

/// The tasks end after the shutdown.
pub(super) async fn start(
    flags: &Flags,
    cluster: &Cluster,
    tracer: Option<Tracer>,
    shutdown: &Shutdown,
) -> anyhow::Result<JoinSet<()>> {
    let mut roles = Roles {
        flags,
        cluster,
        shutdown,
        tasks: JoinSet::new(),
    };
    let options = Arc::new(settings::admission(flags));
    let client_authorities = flags.admission.client_ca_file.as_ref().map(|file| {
        ClientAuthorities::read(file).with_context(|| format!("cannot use --clientCAFile {}", file.display()))
    });
    let client_authorities = client_authorities.transpose()?;
    let reporter = roles.start_reports().await?;
    let mut certificates: Vec<Arc<Certificates>> = Vec::new();
    let mut mirror = None;
    for (role, webhook_role) in [
        (Role::Admission, WebhookRole::Admission),
        (Role::Cleanup, WebhookRole::Cleanup),
    ] {
        let Some(cluster) = roles.cluster_for(role).await? else {
            continue;
        };
        // A client that calls an address names no Service, so one certificate must do for both.
        let shared = if options.address.is_some() {
            certificates.first().cloned()
        } else {
            None
        };
        let renews = shared.is_none();
        let own = shared
            .unwrap_or_else(|| Certificates::start(&cluster, options.clone(), settings::service(flags, role)).into());
        certificates.push(own.clone());
        let mirror = mirror.get_or_insert_with(|| WebhookMirror::start(cluster.client(), webhook_role));
        let registrar = Registrar::new(
            cluster.clone(),
            options.clone(),
            webhook_role,
            mirror.clone(),
            own,
            renews,
        );
        let context = Context::new(
            cluster.clone(),
            background::options(flags),
            publisher(cluster.clone(), None),
        );
        roles.lead(role, &cluster, move |term| {
            let registrar = registrar.clone();
            let cleanup = (role == Role::Cleanup).then(|| run_cleanup(context.clone()));
            let work = async move { futures::join!(registrar.lead(), OptionFuture::from(cleanup)) };
            async move { _ = term.run_until_cancelled(work).await }
        });
    }
    let handover = Handover::default();
    roles.background(&handover, reporter.clone()).await?;
    if let Some(mirror) = mirror {
        let mut record = None;
        if settings::runs(flags, Role::Admission) && !flags.shadow {
            record = Some(background::record(cluster, background::options(flags), handover));
        }
        let listener = super::listen(flags.bind_address, flags.admission.webhook_server_port).await?;
        let webhooks = Webhooks {
            cluster: cluster.clone(),
            options,
            certificates,
            mirror,
            client_authorities,
            report: reporter.map(|reporter| -> Report {
                Box::new(move |request, rules, outcomes| reporter.admitted(request, rules, outcomes))
            }),
            record,
            check_ttl: background::check_ttl,
            tracer,
            shutdown: shutdown.clone(),
        };
        roles.tasks.spawn(webhooks.serve(listener)?);
    }
    Ok(roles.tasks)
}

/// Waits for every task. One that crashes ends the process, so that a healthy replica takes over its work.
pub(super) async fn finish(mut tasks: JoinSet<()>) -> anyhow::Result<()> {
    while let Some(ended) = tasks.join_next().await {
        ended.context("a controller crashed")?;
    }
    Ok(())
}

impl Roles<'_> {
    /// Gives the reporter for the other roles' results, unless reports are off.
    async fn start_reports(&mut self) -> anyhow::Result<Option<Reporter>> {
        let Some(options) = self.flags.reporting.options() else {
            return Ok(None);
        };
        if self.flags.shadow {
            return Ok(None);
        }
        let view = self.cluster_for(Role::Reports).await?;
        let reporter = Reporter::new(view.as_ref().unwrap_or(self.cluster), options.clone());
        if let Some(cluster) = view {
            self.lead(Role::Reports, &cluster.clone(), move |term| {
                pintle_reports::run(cluster.clone(), options.clone(), term)
            });
        }
        let queued = reporter.clone();
        let stop = self.shutdown.closing.clone();
        self.tasks.spawn(async move {
            stop.cancelled().await;
            queued.flush().await;
        });
        Ok(Some(reporter))
    }

    /// The cluster with a role's own client, if the role runs in this process.
    async fn cluster_for(&self, role: Role) -> anyhow::Result<Option<Cluster>> {
        if !settings::runs(self.flags, role) {
            return Ok(None);
        }
        let client = Client::connect(&settings::connection(self.flags, Some(role))).await?;
        Ok(Some(self.cluster.with_client(client.counted(self.cluster.metrics()))))
    }

    async fn background(&mut self, handover: &Handover, reporter: Option<Reporter>) -> anyhow::Result<()> {
        let Some(cluster) = self.cluster_for(Role::Background).await? else {
            return Ok(());
        };
        let report = reporter.map(|reporter| -> pintle_background::Report {
            Box::new(move |request, outcomes| reporter.processed(request, outcomes))
        });
        let context = Context::new(
            cluster.clone(),
            background::options(self.flags),
            publisher(cluster.clone(), report),
        );
        let handover = handover.clone();
        let stopping = self.shutdown.announced.clone();
        self.lead(Role::Background, &cluster, move |term| {
            let work = run_background(context.clone(), handover.clone());
            let context = context.clone();
            let stopping = stopping.clone();
            async move {
                let end = async {
                    term.cancelled().await;
                    // Work is finished only at a shutdown. If the Lease was lost, another replica may already hold it.
                    if stopping.is_cancelled() {
                        pintle_background::drained(context).await;
                    }
                };
                tokio::select! {
                    () = work => {}
                    () = end => {}
                }
            }
        });
        Ok(())
    }

    /// Runs `work` whenever this replica is ready and holds the role's Lease, which it gives up once it is told to stop.
    fn lead<F>(&mut self, role: Role, cluster: &Cluster, work: impl FnMut(CancellationToken) -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let cluster = cluster.clone();
        let identity = self.flags.install.pod_name.clone();
        let stop = self.shutdown.announced.clone();
        let name = settings::lease(self.flags, role);
        self.tasks.spawn(async move {
            stop.run_until_cancelled(cluster.ready()).await;
            lease::lead(cluster.client(), cluster.namespace(), name, &identity, &stop, work).await;
        });
    }
}
