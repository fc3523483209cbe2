//! Finishing the stored requests before a clean stop, since what runs next may be Kyverno, which cannot read them all.

use std::sync::Arc;
use std::time::Duration;

use pintle_value::Value;
use tokio::time::{sleep, timeout};

use crate::api::Api;
use crate::{Id, Store, record};

/// With the second that a candidate may take to notice, another replica still leads within two of a clean stop.
const PATIENCE: Duration = Duration::from_millis(700);
const PAUSE: Duration = Duration::from_millis(50);

/// Returns when the requests that are stored now are done or have failed, or within a second. The background role
/// must go on running meanwhile.
pub async fn drained(store: Arc<dyn Store>, namespace: &str) {
    let (api, query) = (Api(store), record::query(namespace));
    let is_pending = |request: &Value| request["status"]["state"] != "Failed";
    let drain = async {
        let stored = api.0.list(&query, "").await.map(|page| page.items).unwrap_or_default();
        for id in stored.iter().filter(|request| is_pending(request)).map(Id::of) {
            while api.get(&id).await.ok().flatten().is_some_and(|request| is_pending(&request)) {
                sleep(PAUSE).await;
            }
        }
    };
    if timeout(PATIENCE, drain).await.is_err() {
        tracing::info!("some UpdateRequests are left for the next leader");
    }
}
