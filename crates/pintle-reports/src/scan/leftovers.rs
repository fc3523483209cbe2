//! Clearing the intermediate reports that Kyverno leaves behind. Nothing else would ever read or delete them.

use futures::TryStreamExt;
use pintle_cluster::client::Deletion;
use pintle_cluster::{Client, Query};
use pintle_policy::matcher::ApiType;

/// Deletions in flight at once. There may be a million, and none is urgent.
const CONCURRENCY: usize = 2;

pub(super) async fn clear(client: &Client) {
    let types = [
        ("EphemeralReport", "ephemeralreports", true),
        ("ClusterEphemeralReport", "clusterephemeralreports", false),
    ];
    for (kind, plural, namespaced) in types {
        let api = &ApiType::new("reports.kyverno.io/v1", kind, plural, namespaced);
        loop {
            let reports = client.stream(api, "", &Query::default().metadata());
            let cleared = reports.try_for_each_concurrent(CONCURRENCY, |report| async move {
                client
                    .delete(api, report.namespace(), report.name(), &Deletion::of(&report))
                    .await
                    .map(drop)
            });
            match cleared.await {
                // The list outlived its token.
                Err(error) if error.code() == Some(410) => continue,
                Err(error) if !error.is_not_found() => {
                    tracing::warn!(%api, %error, "cannot clear intermediate reports")
                }
                _ => {}
            }
            break;
        }
    }
}
