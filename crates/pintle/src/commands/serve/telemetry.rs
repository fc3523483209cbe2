//! Starting the exporters of metrics and traces.

use anyhow::Context;
use base64::Engine;
use pintle_admission::{Certificates, Shutdown};
use pintle_cluster::metrics::names;
use pintle_cluster::otlp::{Collector, Tracer, export_metrics};
use pintle_cluster::{Cluster, Mirror, Query, types};
use tokio::task::JoinSet;

use super::flags::{Exporter, Flags};
use super::settings;

/// The exporters run until the tasks are dropped.
pub(super) async fn start(
    flags: &Flags,
    cluster: &Cluster,
    shutdown: &Shutdown,
) -> anyhow::Result<(JoinSet<()>, Option<Tracer>)> {
    let monitoring = &flags.monitoring;
    let metrics = cluster.metrics().clone();
    let mut tasks = JoinSet::new();
    if !monitoring.disable_metrics {
        metrics.set(
            &names::INFO,
            &[("version", concat!("v", env!("CARGO_PKG_VERSION")))],
            1.0,
        );
        tasks.spawn(follow_settings(
            cluster.clone(),
            flags.install.metrics_config_map.clone(),
        ));
        match monitoring.otel_config {
            Exporter::Prometheus => {
                let listener = super::listen(flags.bind_address, monitoring.metrics_port).await?;
                let start = |service| Certificates::start(cluster, settings::admission(flags).into(), service);
                let certificates = settings::metrics_service(flags).map(start);
                tasks.spawn(pintle_admission::serve_metrics(
                    listener,
                    metrics,
                    certificates,
                    shutdown.clone(),
                )?);
            }
            Exporter::Grpc => {
                let host = &monitoring.otel_collector;
                let port = monitoring.metrics_port;
                tasks.spawn(export_metrics(
                    metrics,
                    collector(flags, cluster, host, port, &monitoring.transport_creds).await?,
                ));
            }
        }
    }
    if !monitoring.enable_tracing {
        return Ok((tasks, None));
    }
    let collector = collector(
        flags,
        cluster,
        &monitoring.tracing_address,
        monitoring.tracing_port,
        &monitoring.tracing_creds,
    );
    Ok((tasks, Some(Tracer::start(collector.await?))))
}

async fn follow_settings(cluster: Cluster, name: String) {
    let stored = Mirror::start(
        cluster.client(),
        &types::config_maps(),
        cluster.namespace(),
        Query::named(&name),
    );
    let mut changes = stored.subscribe();
    while changes.changed().await.is_ok() {
        cluster
            .metrics()
            .configure(&stored.all().pop().unwrap_or_default()["data"]);
    }
}

async fn collector(
    flags: &Flags,
    cluster: &Cluster,
    host: &str,
    port: u16,
    secret: &Option<String>,
) -> anyhow::Result<Collector> {
    let address = format!("{host}:{port}");
    let Some(name) = secret.as_ref().filter(|name| !name.is_empty()) else {
        return Ok(Collector::new(&address, None, &flags.install.pod_name)?);
    };
    let secret = cluster
        .client()
        .get(&types::secrets(), cluster.namespace(), name)
        .await?
        .unwrap_or_default();
    let encoded = secret["data"]["ca.pem"]
        .as_str()
        .with_context(|| format!("no Secret {name} with the key ca.pem"))?;
    Ok(Collector::new(
        &address,
        Some(&base64::prelude::BASE64_STANDARD.decode(encoded)?),
        &flags.install.pod_name,
    )?)
}
