//! The only place where the tests start the code under test.

pub(super) use pintle_background::Observer;
use pintle_background::{Context, Handover, Options, Recorder, run_background, run_cleanup};
use pintle_cluster::Cluster;

pub(super) fn recorder(cluster: Cluster, options: Options, observer: Observer, handover: Handover) -> Recorder {
    Recorder::new(Context::new(cluster, options, observer), handover)
}

pub(super) async fn background(cluster: Cluster, options: Options, observer: Observer, handover: Handover) {
    cluster.ready().await;
    run_background(Context::new(cluster, options, observer), handover).await;
}

pub(super) async fn cleanup(cluster: Cluster, options: Options, observer: Observer) {
    cluster.ready().await;
    run_cleanup(Context::new(cluster, options, observer)).await;
}
