//! The control plane: permissions, faults, the webhook and the log of writes.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use pintle_background::Id;
use pintle_cluster::Error;
use pintle_memory_server::{CallEffects, ControlPlane, Request, Server, Write, status};
use pintle_policy::PolicySet;
use pintle_policy::matcher::Operation;
use pintle_value::{Str, Value, json};
use tokio::time::{Instant, sleep};

use super::{Cluster, HOME, KEY, api, is_pintle};

const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);

/// A write that was stored.
#[derive(Clone)]
pub(crate) struct Written {
    pub(crate) user: Str,
    pub(crate) id: Id,
    /// Null for a creation.
    pub(crate) old: Value,
    /// Null if the object is gone.
    pub(crate) new: Value,
    pub(crate) sent: Instant,
    pub(crate) stored: Instant,
    /// The policies that the webhook knew, if it saw the write and recorded its work without a warning.
    pub(crate) recorded: Option<Arc<PolicySet>>,
}

/// What the webhook made of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    Recorded,
    Delayed,
    Unseen,
}

impl ControlPlane for Cluster {
    fn server(&self) -> &Server {
        &self.server
    }

    fn allows(&self, request: &Request) -> bool {
        !is_pintle(&request.user) || self.faults.lock().allows(request)
    }

    fn call_effects(&self, request: &Request) -> CallEffects {
        if !is_pintle(&request.user) {
            return CallEffects::default();
        }
        let crash = self.faults.lock().crash_at(request);
        let Some(crash) = crash else {
            return self.faults.lock().call_effects(request);
        };
        self.kill_leader();
        if crash.with_webhook {
            self.kill_webhook();
        }
        CallEffects {
            request_delay: crash.lands_after,
            ..CallEffects::default()
        }
    }

    fn watch_lag(&self, request: &Request) -> Option<Duration> {
        self.faults.lock().lag(request)
    }

    fn admit<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Value, Error>> {
        async move {
            let admitted = self.call_webhook(write).await?;
            if !is_pintle(&write.user) {
                *self.admitted.lock() = admitted;
                if self.faults.lock().refusing {
                    return Err(status::plain(400, "another webhook denied the request"));
                }
            }
            Ok(self.with_repeatable_key(write.new.clone()))
        }
        .boxed()
    }

    fn stored(&self, request: &Request, write: &Write, stored: &Value) {
        self.log.lock().push(Written {
            user: write.user.clone(),
            id: Id::of(write.subject()),
            old: write.old.clone(),
            new: stored.clone(),
            sent: request.sent,
            stored: Instant::now(),
            recorded: if is_pintle(&write.user) {
                None
            } else {
                self.admitted.lock().1.clone()
            },
        });
    }
}

impl Cluster {
    /// Removes a Namespace, as its controller does once it is empty.
    pub(crate) fn finalize(&self, object: &Value) {
        self.server.finalize(api(object.kind()), object);
        let now = Instant::now();
        let id = Id::of(object);
        let old = object.clone();
        let written = Written {
            user: "user".into(),
            id,
            old,
            new: Value::Null,
            sent: now,
            stored: now,
            recorded: None,
        };
        self.log.lock().push(written);
    }

    /// A process that finds no key makes one at random. Names, and so the order of lists, must depend on the seed
    /// alone.
    fn with_repeatable_key(&self, mut object: Value) -> Value {
        if object.name() == KEY && !object["data"]["key"].text().starts_with("AAAAAAAA") {
            object.set(&["data", "key"], format!("AAAAAAAA{:034}A=", self.server.revision()));
        }
        object
    }

    /// While no webhook runs, writes pass unseen. One that dies before it has answered fails the write.
    async fn call_webhook(&self, write: &Write) -> Result<(Admission, Option<Arc<PolicySet>>), Error> {
        let api = &write.api;
        let subject = write.subject();
        let is_hooked = !api.group.ends_with("kyverno.io") && subject.namespace() != HOME;
        let webhook = self
            .webhook
            .lock()
            .as_ref()
            .map(|it| (it.recorder.clone(), it.view.clone()));
        let (true, Some((recorder, view))) = (is_hooked, webhook) else {
            return Ok((Admission::Unseen, None));
        };
        let failed = || status::plain(500, "failed calling webhook");
        tokio::time::timeout(WEBHOOK_TIMEOUT, view.ready())
            .await
            .map_err(|_| failed())?;
        if view.config().filters(api, subject.namespace(), subject.name()) {
            return Ok((Admission::Unseen, None));
        }
        let policies = view.policies().current();
        let work = recorder.select(&policies, &self.review_of(write), &view.world(WEBHOOK_TIMEOUT));
        let warning = match work {
            Some(work) => recorder.record(work).await,
            None => None,
        };
        if !self
            .webhook
            .lock()
            .as_ref()
            .is_some_and(|it| std::ptr::eq(it.view.options(), view.options()))
        {
            return Err(failed());
        }
        let latency = self.faults.lock().latency();
        sleep(latency).await;
        Ok(if warning.is_some() {
            (Admission::Delayed, None)
        } else {
            (Admission::Recorded, Some(policies))
        })
    }

    fn review_of(&self, write: &Write) -> pintle_engine::Request {
        use pintle_engine::Request;
        let api = write.api.clone();
        let subject = write.subject().clone();
        let request = match (&write.old, &write.new) {
            (Value::Null, _) => Request::new(Operation::Create, api, subject),
            (_, Value::Null) => Request::new(Operation::Delete, api, subject),
            (old, _) => Request::new(Operation::Update, api, subject).with_old_object(old.clone()),
        };
        let mut review = request.with_user(json!({"username": write.user})).review().clone();
        review.set(
            &["uid"],
            format!(
                "review-{}",
                self.reviews.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
            ),
        );
        review.set(&["dryRun"], write.dry_run);
        if write.api.is_namespace() {
            review.set(&["namespace"], write.subject().name());
        }
        Request::from_review(review).unwrap()
    }
}
