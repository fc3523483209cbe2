//! Finishing the stored requests before a clean stop, since what runs next may be Kyverno, which cannot read them all.

use std::time::Duration;

use futures::TryStreamExt;
use pintle_value::Value;
use tokio::time::{sleep, timeout};

use crate::{Context, Error, Id, record};

/// With the second that a candidate may take to notice, another replica still leads within two of a clean stop.
const PATIENCE: Duration = Duration::from_millis(700);
const PAUSE: Duration = Duration::from_millis(50);
const HISTORY_PATIENCE: Duration = Duration::from_millis(250);

/// Returns when the requests that are stored now are done or have failed, and the history is stored, or within a second.
/// The background role must go on running meanwhile.
pub async fn drained(cx: Context) {
    let is_pending = |request: &Value| request["status"]["state"] != "Failed";
    let drain = async {
        let stored = cx
            .api
            .pages(&record::selection(&cx.options.namespace))
            .await?
            .try_next()
            .await?;
        for id in stored
            .iter()
            .flatten()
            .filter(|request| is_pending(request))
            .map(Id::of)
        {
            while cx.api.get(&id).await?.is_some_and(|request| is_pending(&request)) {
                sleep(PAUSE).await;
            }
        }
        Ok::<_, Error>(())
    };
    if timeout(PATIENCE, drain).await != Ok(Ok(())) {
        tracing::info!("some UpdateRequests are left for the next leader");
    }
    if timeout(HISTORY_PATIENCE, cx.store_history(true)).await != Ok(Ok(())) {
        tracing::warn!("the last entries of the history are only in the log");
    }
}
