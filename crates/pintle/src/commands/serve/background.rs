//! The background and cleanup roles, and their part in admission.

use std::time::Duration;

use clap::Args;
use pintle_background::{Context, Handover, Options, Recorder, publisher, ttl};
use pintle_cluster::Cluster;

use super::flags::{Flags, Role};
use super::settings;
use crate::commands::flags::duration;

/// How long the choice of the rules that a request triggers may wait for look-ups.
const SELECTION_TIMEOUT: Duration = Duration::from_secs(1);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Background {
    /// How many existing triggers one policy works on at once
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    gen_workers: u16,
    /// The time between two checks of all synchronized resources
    #[arg(long, value_parser = duration, default_value = "15m")]
    resync_period: Duration,
    /// The time between two runs of mutate-existing rules on all their triggers
    #[arg(long, env = "BACKGROUND_SCAN_INTERVAL", value_parser = duration, default_value = "1h")]
    mutate_existing_interval: Duration,
    /// The time between two checks of which resources may be deleted by their TTL label
    #[arg(long, value_parser = duration, default_value = "1m")]
    ttl_reconciliation_interval: Duration,
}

pub(super) fn options(flags: &Flags) -> Options {
    // Zero turns a periodic task off.
    let period = |given: Duration| {
        if given.is_zero() {
            Duration::MAX
        } else {
            given.max(SHORTEST_INTERVAL)
        }
    };
    Options {
        namespace: flags.install.namespace.as_str().into(),
        username: settings::account(flags, Role::Background)
            .unwrap_or_else(|| settings::user(flags, Role::Background.lease()))
            .into(),
        workers: flags.background.gen_workers.into(),
        resync_period: period(flags.background.resync_period),
        rerun_interval: period(flags.background.mutate_existing_interval),
        ttl_interval: flags.background.ttl_reconciliation_interval.max(SHORTEST_INTERVAL),
        ignore_errors: flags.admission.force_failure_policy_ignore,
        reload: flags.annotations.reload(),
        reflect: flags.annotations.reflect(),
        spare_managed: flags.admission.protect_managed_resources,
        is_rehearsal: false,
    }
}

/// `cluster` is the admission role's. Records do not wait for its rate limit, since a request waits for them.
pub(super) fn record(cluster: &Cluster, options: Options, handover: Handover) -> pintle_admission::Record {
    let cluster = cluster.with_client(cluster.client().unthrottled());
    let recorder = Recorder::new(
        Context::new(cluster.clone(), options, publisher(cluster.clone(), None)),
        handover,
    );
    Box::new(move |policies, request| {
        let work = recorder.select(policies, request, &cluster.world(SELECTION_TIMEOUT));
        let recorder = recorder.clone();
        // A task, so that the record is stored even if the answer can wait no longer.
        let recording = work.map(|work| tokio::spawn(async move { recorder.record(work).await }));
        Box::pin(async move { recording?.await.ok()? })
    })
}

pub(super) fn check_ttl(value: &str) -> Option<String> {
    value.parse::<ttl::Ttl>().err().map(|error| error.to_string())
}
