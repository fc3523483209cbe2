//! Random histories of edits and faults, each checked against the model.
//!
//! `PINTLE_HISTORIES=FROM..TO` chooses the seeds. A failure prints its seed, its steps and every write.

mod model;

use std::sync::Arc;
use std::time::Duration;

use model::{BOARDS, Labelled, Model, POLICIES, Policy, SOURCES, TRIGGERS};
use pintle_background::Id;
use pintle_value::{Value, json, yaml};
use tokio::time::sleep;

use crate::cluster::{BACKGROUND, Cluster, id, object, pass};

/// Rare races: a policy edited while a trigger is being stored, one recreated while its triggers may not be listed, and
/// a trigger replaced while its targets are being written.
const RARE: [u64; 3] = [994, 4004, 27673];
const ROUNDS: usize = 3;
const STEPS: usize = 20;
/// Longer than the longest backoff, and than a refused write's request takes to go.
const SETTLE_SECONDS: u64 = 170;
const RESYNC_SECONDS: u64 = 100;
const RIGHTS: [(&str, &str); 9] = [
    ("get", "Secret"),
    ("list", "Secret"),
    ("watch", "Secret"),
    ("create", "Secret"),
    ("update", "Secret"),
    ("delete", "Secret"),
    ("list", "ConfigMap"),
    ("list", "Board"),
    ("update", "Board"),
];

#[test]
fn every_history_ends_as_the_model_says() {
    let seeds = std::env::var("PINTLE_HISTORIES").unwrap_or_else(|_| "0..200".into());
    let (from, to) = seeds.split_once("..").unwrap();
    for seed in (from.parse::<u64>().unwrap()..to.parse().unwrap()).chain(RARE) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut history = History::new(seed);
            let result = history.run().await;
            assert!(result.is_ok(), "{}\nseed {seed}: {}", history.story(), result.unwrap_err());
            history.cluster.kill_leader();
            history.cluster.kill_webhook();
        });
    }
}

struct History {
    cluster: Arc<Cluster>,
    model: Model,
    rng: fastrand::Rng,
    policies: Vec<Policy>,
    one_process: bool,
    may_watch: bool,
    /// Whether writes are admitted unseen and rights are revoked. Only then may the periodic resync be needed.
    lossy: bool,
    /// Each with the revision at which it was taken.
    steps: Vec<(usize, String)>,
    audited: usize,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (cluster, mut model) = (Cluster::new(rng.u64(..)), Model::default());
        (model.existing, model.orphan) = (rng.u8(..3) == 0, rng.u8(..4) == 0);
        let (one_process, may_watch, lossy) = (rng.bool(), rng.u8(..4) > 0, rng.bool());
        cluster.options.lock().resync_period = if lossy { Duration::from_secs(RESYNC_SECONDS) } else { Duration::MAX };
        cluster.options.lock().workers = rng.usize(1..4);
        let policies = rng.choose_multiple(POLICIES, 2);
        let steps =
            vec![(0, format!("{policies:?}, one process {one_process}, watch {may_watch}, lossy {lossy}, {model:?}"))];
        Self { cluster, model, rng, policies, one_process, may_watch, lossy, steps, audited: 0 }
    }

    async fn run(&mut self) -> Result<(), String> {
        self.furnish().await;
        self.heal();
        self.start();
        for _ in 0..ROUNDS {
            self.cluster.weather.lock().faults = self.rng.choice([0, 3, 15]).unwrap();
            self.cluster.weather.lock().longest_latency_ms = self.rng.choice([1, 10, 60]).unwrap();
            for _ in 0..STEPS {
                self.step().await;
                sleep(Duration::from_millis(self.pick(&[0, 0, 0, 2, 10, 50, 300, 6000]))).await;
            }
            self.heal();
            pass(SETTLE_SECONDS + if self.lossy { RESYNC_SECONDS } else { 0 }).await;
            self.note("check".into());
            self.audit()?;
            self.model.check(&self.cluster)?;
        }
        let settled = self.cluster.server.lock().log.len();
        self.cluster.start_leader();
        pass(15).await;
        let server = self.cluster.server.lock();
        let write = server.log.get(settled).filter(|_| !self.model.has_lapsed());
        let waiting =
            |request: &&Value| request.kind() == "UpdateRequest" && request["spec"]["requestType"] == "mutate";
        match (write, server.objects.values().find(waiting)) {
            (Some(write), _) => Err(format!("a restart wrote to a settled cluster: {write:?}")),
            (_, Some(request)) => Err(format!("a request is left: {request}")),
            _ => Ok(()),
        }
    }

    /// Targets, and bystanders that look like copies.
    async fn furnish(&mut self) {
        for trigger in TRIGGERS {
            for board in BOARDS {
                self.cluster
                    .apply(&object("Board", &format!("{trigger}/{board}"), json!({"data": {"note": "new"}})))
                    .await;
            }
            let labels =
                json!({"generate.kyverno.io/policy-name": "data", "generate.kyverno.io/trigger-uid": "unknown"});
            self.cluster
                .apply(&object("Secret", &format!("{trigger}/foreign"), json!({"metadata": {"labels": labels}})))
                .await;
        }
        for policy in self.policies.clone() {
            self.write_policy(policy, true).await;
        }
    }

    fn start(&self) {
        self.cluster.start_webhook(self.one_process);
        self.cluster.start_leader();
    }

    fn heal(&self) {
        let mut weather = self.cluster.weather.lock();
        (weather.faults, weather.longest_latency_ms) = (0, 1);
        weather.denied = if self.may_watch { vec![] } else { vec![("watch", "Secret"), ("watch", "Board")] };
    }

    async fn step(&mut self) {
        match self.rng.u8(..20) {
            0..=1 => self.crash().await,
            2 if self.lossy => {
                let right = self.pick(&RIGHTS);
                self.note(format!("toggle {right:?}"));
                let denied = &mut self.cluster.weather.lock().denied;
                if denied.contains(&right) { denied.retain(|it| *it != right) } else { denied.push(right) }
            }
            3 => {
                self.note("compact".into());
                let server = &mut *self.cluster.server.lock();
                server.compacted = server.log.len();
            }
            4 => {
                let trigger = format!("triggers/{}", self.pick(&TRIGGERS));
                self.note(format!("refuse a write of {trigger}"));
                let state = self.state();
                self.cluster.weather.lock().refusing = true;
                match self.rng.bool() {
                    true => self.cluster.delete(&id("ConfigMap", &trigger)).await,
                    false => self.cluster.apply(&labelled("ConfigMap", &trigger, "active", &state)).await,
                };
                self.cluster.weather.lock().refusing = false;
            }
            _ => self.edit(true).await,
        }
    }

    async fn crash(&mut self) {
        let whole = self.one_process || self.rng.bool();
        self.note(format!("kill the leader, and the webhook: {whole}"));
        self.cluster.kill_leader();
        if whole {
            self.cluster.kill_webhook();
        }
        self.model.crashed();
        for _ in 0..self.rng.u8(..4) {
            self.edit(!whole || self.lossy).await;
        }
        sleep(Duration::from_millis(self.pick(&[100, 2000, 40_000]))).await;
        self.note("start".into());
        self.model.crashed();
        if whole { self.start() } else { self.cluster.start_leader() }
    }

    /// With the webhook down and failing closed, triggers are not `writable`.
    async fn edit(&mut self, writable: bool) {
        let (policy, trigger, exists) =
            (self.rng.choice(&self.policies).copied().unwrap(), self.pick(&TRIGGERS), self.rng.u8(..4) > 0);
        let state = exists.then(|| self.state());
        match self.rng.u8(..10) {
            0 => self.write_policy(policy, exists).await,
            1..=2 => {
                let source = self.pick(&SOURCES);
                self.write("Secret", &format!("sources/{source}"), "shared", state.as_ref()).await;
                self.model.source_written(source, state);
            }
            3..=6 if writable => {
                let admission = self.write("ConfigMap", &format!("triggers/{trigger}"), "active", state.as_ref()).await;
                self.model.trigger_written(trigger, state, admission);
            }
            _ => {
                let product = self.rng.choice(policy.products(trigger)).unwrap();
                self.tamper(policy, trigger, &product, state).await;
            }
        }
    }

    async fn write(
        &mut self,
        kind: &str,
        path: &str,
        label: &str,
        state: Option<&Labelled>,
    ) -> crate::cluster::Admission {
        self.note(format!("{path} = {state:?}"));
        match state {
            Some(state) => self.cluster.apply(&labelled(kind, path, label, state)).await,
            None => self.cluster.delete(&id(kind, path)).await,
        }
    }

    async fn write_policy(&mut self, policy: Policy, exists: bool) {
        let value = self.state().value;
        self.note(format!("{policy:?} = {exists} {value}"));
        let text = include_str!("policies.yaml").split("---\n").nth(policy as usize).unwrap().replace("VALUE", &value);
        let text = text
            .replace("EXISTING", &self.model.existing.to_string())
            .replace("ORPHAN", &self.model.orphan.to_string());
        let document = yaml::parse(&text).unwrap();
        if exists {
            self.cluster.apply(&document).await
        } else {
            self.cluster.delete(&Id::of(&document)).await
        };
        self.model.policy_written(policy, exists.then_some(value));
    }

    async fn tamper(&mut self, policy: Policy, trigger: &'static str, product: &Id, state: Option<Labelled>) {
        self.note(format!("tamper with {product}: {state:?}"));
        if state.is_none() && policy != Policy::Mutate {
            let admission = self.cluster.delete(product).await;
            return self.model.copy_removed(policy, trigger, admission);
        }
        let key = if policy == Policy::Mutate { "note" } else { self.pick(&["value", "trigger", "extra"]) };
        let value = self.state().value;
        let edit = |old: Option<Value>| {
            old.map(|mut copy| {
                copy.set(&["data", key], &value);
                copy
            })
        };
        self.cluster.edit("user", product, edit).await;
    }

    fn state(&mut self) -> Labelled {
        Labelled { value: format!("v{}", self.rng.u32(..)), selected: self.rng.u8(..4) > 0 }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn note(&mut self, step: String) {
        self.steps.push((self.cluster.server.lock().log.len(), step));
    }

    fn audit(&mut self) -> Result<(), String> {
        let server = self.cluster.server.lock();
        let unaudited = &server.log[std::mem::replace(&mut self.audited, server.log.len())..];
        unaudited.iter().try_for_each(|written| self.model.audit(written))
    }

    fn story(&self) -> String {
        let server = self.cluster.server.lock();
        let writes = server.log.iter().enumerate().map(|(revision, written)| {
            let user = if written.user == BACKGROUND { "background" } else { written.user };
            let new = written.new.clone().unwrap_or_default();
            let shown = [&new["data"], &new["spec"]["policy"], &new["spec"]["resource"]["name"], &new["status"]];
            let shown: Vec<_> = shown.iter().filter(|it| !it.is_null()).collect();
            (revision, 1, format!("    {} {user}: {} {shown:?}", revision + 1, written.id))
        });
        let mut lines: Vec<_> =
            self.steps.iter().map(|(revision, step)| (*revision, 0, step.clone())).chain(writes).collect();
        lines.sort_by_key(|(revision, order, _)| (*revision, *order));
        lines.into_iter().map(|(.., line)| line + "\n").collect()
    }
}

fn labelled(kind: &str, path: &str, label: &str, Labelled { value, selected }: &Labelled) -> Value {
    object(kind, path, json!({"metadata": {"labels": {label: selected.to_string()}}, "data": {"value": value}}))
}
