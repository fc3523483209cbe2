//! The progress of a fan-out, in the policy's status.

use std::time::Duration;

use pintle_value::{Value, json};
use tokio::time::sleep;

use super::Context;
use super::queue::Spread;
use crate::api::{log, persist};
use crate::plan::{self, Plan};

const PERIOD: Duration = Duration::from_secs(5);
/// A changed source with fewer triggers is not shown, since that would add noticeably to the writes for the copies.
const WORTH_SHOWING: usize = 100;

/// Merges `status` into the policy's whenever it has changed, at most once in a period. Never returns.
pub(super) async fn show(cx: &Context, mut shown: Value, status: impl Fn() -> Value) {
    let id = plan::locate(&cx.policy);
    loop {
        sleep(PERIOD).await;
        let now = status();
        if now != shown && cx.api().patch_status(&id, now.clone()).await.inspect_err(log).is_ok() {
            shown = now;
        }
    }
}

/// Keeps `sourceChange` for as long as a changed source is being copied, and removes one that another leader left.
pub(super) async fn show_spread(cx: &Context, plan: &Plan) {
    if plan.rules.is_empty() {
        return;
    }
    let (id, status) = (plan::locate(&cx.policy), |change: Value| json!({"background": {"sourceChange": change}}));
    let live = persist(|| cx.api().get(&id), log).await.unwrap_or_default();
    let now = || match *cx.spread.lock() {
        Spread { done, remaining } if done + remaining >= WORTH_SHOWING => {
            status(json!({"done": done, "remaining": remaining}))
        }
        _ => status(Value::Null),
    };
    show(cx, status(live["status"]["background"]["sourceChange"].clone()), now).await;
}
