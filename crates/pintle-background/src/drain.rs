//! Finishing the stored requests before a clean stop, since what runs next may be Kyverno, which cannot read them all.

use std::time::Duration;

use futures::TryStreamExt;
use pintle_value::Value;
use tokio::time::{sleep, timeout};

use crate::{Context, Error, Id, record};

/// Another replica may take a second to notice a free Lease. With this limit it still leads within two seconds of a
/// stop.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(700);
const POLL: Duration = Duration::from_millis(50);
const HISTORY_TIMEOUT: Duration = Duration::from_millis(250);

/// Returns when the requests that are stored now are done or have failed, and the history is stored, or within a
/// second. The background role must go on running meanwhile.
pub async fn drained(cx: Context) {
    let is_pending = |request: &Value| request["status"]["state"] != "Failed";
    let drain = async {
        let mut pages = cx.api.pages(&record::selection(&cx.options.namespace)).await?;
        let mut stored = pages.try_next().await?.unwrap_or_default();
        stored.retain(is_pending);
        for id in stored.iter().map(Id::of) {
            while cx.api.get(&id).await?.is_some_and(|request| is_pending(&request)) {
                sleep(POLL).await;
            }
        }
        Ok::<_, Error>(())
    };
    if timeout(DRAIN_TIMEOUT, drain).await != Ok(Ok(())) {
        tracing::info!("some UpdateRequests are left for the next leader");
    }
    if timeout(HISTORY_TIMEOUT, cx.history_writer().store(true)).await != Ok(Ok(())) {
        tracing::warn!("the last entries of the history are only in the log");
    }
}
