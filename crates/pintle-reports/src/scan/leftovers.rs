//! Clearing the intermediate reports that Kyverno leaves behind. Nothing else would ever read or delete them.

use futures::TryStreamExt;
use pintle_cluster::backoff::Backoff;
use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Error, Query};
use pintle_policy::matcher::ApiType;
use pintle_value::Value;

/// Deletions in flight at once. There may be a million, and none is urgent.
const CONCURRENCY: usize = 2;

pub(super) async fn clear(client: &Client) {
    let types = [
        ("EphemeralReport", "ephemeralreports", true),
        ("ClusterEphemeralReport", "clusterephemeralreports", false),
    ];
    for (kind, plural, namespaced) in types {
        let api = &ApiType::new("reports.kyverno.io/v1", kind, plural, namespaced);
        let mut backoff = Backoff::RETRY;
        while let Err(error) = delete_all(client, api).await {
            if !error.is_transient() {
                if !error.is_not_found() {
                    tracing::warn!(%api, %error, "cannot clear intermediate reports");
                }
                break;
            }
            tokio::time::sleep(backoff.delay_after(&error)).await;
        }
    }
}

async fn delete_all(client: &Client, api: &ApiType) -> Result<(), Error> {
    let delete = |report: Value| async move {
        let deletion = Deletion::of(&report);
        client
            .delete(api, report.namespace(), report.name(), &deletion)
            .await
            .map(drop)
    };
    let reports = client.stream(api, "", &Query::default().metadata());
    reports.try_for_each_concurrent(CONCURRENCY, delete).await
}
