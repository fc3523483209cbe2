//! The only place where the tests start the code under test.

use std::sync::Arc;

use pintle_background::{Handover, Live, Notice, Options, Recorder, run_background, run_cleanup};
use pintle_cluster::Cluster;

pub(super) type Observer = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

pub(super) fn recorder(cluster: Cluster, options: Options, observer: Observer, handover: Handover) -> Recorder {
    Recorder::new(Live::observed(cluster, "admission", observer), options, handover)
}

pub(super) async fn background(cluster: Cluster, options: Options, observer: Observer, handover: Handover) {
    cluster.ready().await;
    let policies = cluster.policies().subscribe();
    run_background(Live::observed(cluster, "background", observer), policies, options, handover).await;
}

pub(super) async fn cleanup(cluster: Cluster, options: Options, observer: Observer) {
    cluster.ready().await;
    let policies = cluster.policies().subscribe();
    run_cleanup(Live::observed(cluster, "cleanup", observer), policies, options).await;
}
