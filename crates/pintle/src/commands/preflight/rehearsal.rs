//! Runs the background and cleanup roles against the real cluster, noting each write in place of making it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use pintle_background::store::{Call, Changes, Error, Evaluation, Page, Query, Reason};
use pintle_background::{Handover, Id, Live, Notice, Store, run_background, run_cleanup};
use pintle_cluster::{Client, Cluster};
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::Value;

use super::findings::{Findings, Section, name};
use super::settings;
use crate::commands::serve;

/// The roles never finish, so they are taken to be done once they have asked for nothing new for this long.
const QUIET: Duration = Duration::from_secs(3);
const READY_WITHIN: Duration = Duration::from_secs(120);

pub(super) async fn run(
    client: &Client,
    namespace: &str,
    deployments: &[Value],
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let mut options = serve::cluster_options(deployments.iter().flat_map(settings::flags).collect());
    options.namespace = namespace.into();
    let variables = deployments.iter().flat_map(|it| it["spec"]["template"]["spec"]["containers"][0]["env"].items());
    if let Some(variable) = variables.into_iter().find(|variable| variable["name"] == "INIT_CONFIG") {
        options.config_map = variable["value"].text().into();
    }
    let cluster = Cluster::start(client.clone(), options);
    tokio::time::timeout(READY_WITHIN, cluster.ready()).await.context("cannot read the namespaces and policies")?;

    let rehearsal =
        Arc::new(Rehearsal { real: Live::shared(cluster.clone(), "background", None), notes: Mutex::default() });
    let options = pintle_background::Options { namespace: namespace.into(), ..Default::default() };
    let policies = || cluster.policies().subscribe();
    tokio::select! {
        () = run_background(rehearsal.clone(), policies(), options.clone(), Handover::default()) => {}
        () = run_cleanup(rehearsal.clone(), policies(), options.clone()) => {}
        () = rehearsal.quiet() => {}
    }
    for (section, line) in &rehearsal.notes().lines {
        findings.add(*section, line);
    }
    Ok(())
}

struct Rehearsal {
    real: Arc<dyn Store>,
    notes: Mutex<Notes>,
}

#[derive(Default)]
struct Notes {
    lines: BTreeSet<(Section, String)>,
    /// What each object would be by now; `None` if it would be gone.
    written: BTreeMap<Id, Option<Value>>,
    asked: BTreeSet<String>,
    under_way: usize,
    last_news: Option<Instant>,
}

/// Counts a read or an evaluation as under way until it is dropped.
struct UnderWay<'a>(&'a Rehearsal);

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        let mut notes = self.0.notes();
        (notes.under_way, notes.last_news) = (notes.under_way - 1, Some(Instant::now()));
    }
}

impl Rehearsal {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self) -> UnderWay<'_> {
        self.notes().under_way += 1;
        UnderWay(self)
    }

    /// A read that was made before is a retry or a poll, and no sign of progress.
    async fn read<T>(&self, what: String, read: impl Future<Output = T>) -> T {
        let is_new = self.notes().asked.insert(what);
        let _under_way = is_new.then(|| self.begin());
        read.await
    }

    async fn quiet(&self) {
        let is_quiet = |notes: &Notes| notes.under_way == 0 && notes.last_news.is_some_and(|it| it.elapsed() > QUIET);
        while !is_quiet(&self.notes()) {
            tokio::time::sleep(QUIET / 10).await;
        }
    }

    async fn get(&self, id: &Id) -> Result<Value, Error> {
        let written = self.notes().written.get(id).cloned();
        match written {
            Some(object) => object.ok_or_else(|| Error::new(Reason::NotFound, format!("{id} would be deleted"))),
            None => self.read(id.to_string(), self.real.call(Call::Get(id))).await,
        }
    }

    fn write(&self, verb: &str, id: Id, object: Option<&Value>) -> Value {
        let mut notes = self.notes();
        notes.lines.insert((Section::Write, format!("{verb} {}", name(&id.kind, &id.namespace, &id.name))));
        notes.written.insert(id, object.cloned());
        object.cloned().unwrap_or_default()
    }
}

impl Store for Rehearsal {
    fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move {
            let id = call.id();
            match call {
                Call::Get(_) | Call::PatchStatus { .. } => self.get(&id).await,
                Call::Replace { object, dry_run: true, .. } | Call::Apply { object, dry_run: true } => {
                    Ok(object.clone())
                }
                Call::Create(_) if self.get(&id).await.is_ok() => {
                    Err(Error::new(Reason::AlreadyExists, format!("{id} exists")))
                }
                Call::Create(object) => Ok(self.write("create", id, Some(object))),
                Call::Replace { object, .. } => Ok(self.write("update", id, Some(object))),
                Call::Apply { object, .. } => Ok(self.write("apply", id, Some(object))),
                Call::Delete { .. } => self.get(&id).await.map(|_| self.write("delete", id, None)),
            }
        })
    }

    fn list<'a>(&'a self, query: &'a Query, after: &'a str) -> BoxFuture<'a, Result<Page, Error>> {
        self.read(format!("{query:?} {after}"), self.real.list(query, after)).boxed()
    }

    fn evaluate(&self, evaluation: Evaluation) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _under_way = self.begin();
            self.real.evaluate(evaluation).await;
        })
    }

    fn tell(&self, notice: Notice<'_>) {
        if let Notice::Failed { policy, error, .. } = notice {
            self.notes()
                .lines
                .insert((Section::Difference, format!("{}: its background work fails: {error}", policy.id)));
        }
    }

    fn now(&self) -> Timestamp {
        self.real.now()
    }

    fn types<'a>(&'a self, pattern: &'a TypePattern) -> BoxFuture<'a, Result<Vec<ApiType>, Error>> {
        self.real.types(pattern)
    }

    fn watch<'a>(&'a self, query: &'a Query, version: &'a str) -> BoxFuture<'a, Result<Changes, Error>> {
        self.real.watch(query, version)
    }

    fn cached(&self, id: &Id) -> Option<Value> {
        self.real.cached(id)
    }

    fn is_filtered(&self, api: &ApiType, object: &Value) -> bool {
        self.real.is_filtered(api, object)
    }
}
