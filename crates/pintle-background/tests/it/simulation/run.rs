//! Running one history, and telling its story.

use std::sync::Arc;
use std::time::Duration;

use pintle_background::Id;
use pintle_cluster::Client;
use pintle_value::{Value, json};
use tokio::time::Instant;

use super::audit::Audit;
use super::policies::{NAMESPACES, Spec, WORKLOADS};
use super::steps::Step;
use crate::cluster::{BACKGROUND, Cluster, HOME, Written, object, pass};

/// Longer than the longest backoff, and than a refused write's request takes to go.
const SETTLE_SECONDS: u64 = 200;
/// In periods of that length. A request that fails for good has five attempts, a minute apart.
const LONGEST_SETTLING: usize = 3;
/// It is waited for only after a round in which the webhook missed a write, so that it hides no other fault.
const RESYNC_SECONDS: u64 = 900;
const QUICK_LATENCY_MS: u64 = 2;

#[derive(Clone, Debug)]
pub(super) struct History {
    /// For the network's faults and the jitter of retries.
    pub(super) seed: u64,
    /// What each policy says when it is first applied.
    pub(super) policies: Vec<Spec>,
    /// Whether the webhook and the leader share a process.
    pub(super) one_process: bool,
    /// Whether the background role may watch Secrets and Deployments.
    pub(super) may_watch: bool,
    pub(super) rounds: Vec<Vec<Step>>,
}

/// How much was judged.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) histories: usize,
    pub(super) deletions: usize,
    /// Of those, the ones that were right only during the calls that led up to them.
    pub(super) overtaken_deletions: usize,
    pub(super) rollouts: usize,
    /// Settled objects that had to be there.
    pub(super) required: usize,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.histories += other.histories;
        self.deletions += other.deletions;
        self.overtaken_deletions += other.overtaken_deletions;
        self.rollouts += other.rollouts;
        self.required += other.required;
    }
}

pub(super) struct Run {
    pub(super) cluster: Arc<Cluster>,
    pub(super) user: Client,
    pub(super) one_process: bool,
    pub(super) specs: Vec<Spec>,
    /// How many values users have made up.
    pub(super) values: u32,
    pub(super) audit: Audit,
    pub(super) fault: Option<String>,
    pub(super) tally: Tally,
    pub(super) was_interrupted: bool,
    history: History,
    began: Instant,
    /// Each step with its time and the length of the log before it. `None` is the end of a round.
    taken: Vec<(usize, Instant, Option<Step>)>,
}

impl History {
    pub(super) fn len(&self) -> usize {
        self.rounds.iter().map(Vec::len).sum()
    }

    pub(super) fn run(&self) -> Run {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        #[cfg(tokio_unstable)]
        builder.rng_seed(tokio::runtime::RngSeed::from_bytes(&self.seed.to_be_bytes()));
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut run = Run::new(self);
            pass(1).await;
            for round in &self.rounds {
                if let Err(fault) = run.round(round).await {
                    run.fault = Some(fault);
                    break;
                }
            }
            run.tally = Tally {
                histories: 1,
                ..run.audit.tally
            };
            run.cluster.kill_leader();
            run.cluster.kill_webhook();
            run
        })
    }
}

impl Run {
    fn new(history: &History) -> Self {
        let cluster = Cluster::new(history.seed);
        cluster.server.limit_pages(4);
        NAMESPACES
            .into_iter()
            .for_each(|namespace| cluster.provide_namespace(namespace));
        if history
            .policies
            .iter()
            .flat_map(|spec| &spec.rules)
            .any(|rule| rule.restarts())
        {
            for path in ["a", "b", "c"]
                .into_iter()
                .flat_map(|trigger| WORKLOADS.map(|name| format!("{trigger}/{name}")))
            {
                cluster.insert(object(
                    "Deployment",
                    &path,
                    json!({"spec": {"template": {"metadata": {}}}}),
                ));
            }
        }
        {
            let mut options = cluster.options.lock();
            options.resync_period = Duration::from_secs(RESYNC_SECONDS);
            options.rerun_interval = Duration::from_secs(SETTLE_SECONDS * 2);
        }
        let mut run = Self {
            user: cluster.client("user"),
            cluster,
            one_process: history.one_process,
            specs: history.policies.clone(),
            values: 0,
            audit: Audit::new(),
            fault: None,
            tally: Tally::default(),
            was_interrupted: false,
            history: history.clone(),
            began: Instant::now(),
            taken: Vec::new(),
        };
        run.heal();
        run
    }

    async fn round(&mut self, steps: &[Step]) -> Result<(), String> {
        self.audit.begin_round(steps);
        for step in steps {
            self.note(Some(step.clone()));
            self.take(step).await;
        }
        if steps.iter().any(|step| matches!(step, Step::Crash(_) | Step::Stall(_))) {
            pass(2).await;
            let faults = self.cluster.faults.lock();
            self.was_interrupted = faults.crash.is_none() && faults.stall.is_none();
        }
        self.note(None);
        self.heal();
        self.finish_namespace().await;
        self.settle().await?;
        if self.audit.model.needs_resync {
            pass(RESYNC_SECONDS).await;
            self.settle().await?;
        }
        self.audit.check_settled(&self.cluster)
    }

    /// Lets terminating copies go, and waits for as long as that or a failing request leaves something to do.
    async fn settle(&mut self) -> Result<(), String> {
        for _ in 0..LONGEST_SETTLING {
            pass(SETTLE_SECONDS).await;
            let mut terminating = self.cluster.all("Secret");
            terminating.retain(|secret| secret.is_terminating() && secret.namespace() != "sources");
            for secret in &terminating {
                self.remove_finalizers(&Id::of(secret)).await;
            }
            if terminating.is_empty() && self.cluster.all("UpdateRequest").is_empty() {
                break;
            }
        }
        self.audit.read(&self.cluster)
    }

    fn heal(&mut self) {
        {
            let mut faults = self.cluster.faults.lock();
            (faults.chance, faults.longest_latency_ms, faults.crash, faults.stall) = (0, QUICK_LATENCY_MS, None, None);
            faults.watch_lag.clear();
            faults.denied = if self.history.may_watch {
                vec![]
            } else {
                vec![("watch", "Secret"), ("watch", "Deployment")]
            };
        }
        self.revive();
    }

    /// Starts whatever is not running.
    pub(super) fn revive(&mut self) {
        self.cluster.revive(self.one_process);
        self.audit.note_leader(true);
    }

    fn note(&mut self, step: Option<Step>) {
        self.taken.push((self.cluster.log.lock().len(), Instant::now(), step));
    }

    /// The steps, with the writes that followed each.
    pub(super) fn story(&self) -> String {
        let History {
            policies,
            one_process,
            may_watch,
            ..
        } = &self.history;
        let steps = self.taken.iter().map(|(position, at, step)| {
            (
                *position,
                *at,
                step.as_ref()
                    .map_or("--- the faults end".into(), |step| format!("{step:?}")),
            )
        });
        let log = self.cluster.log.lock();
        let writes = log
            .iter()
            .enumerate()
            .map(|(position, it)| (position, it.stored, format!("    {}", describe(it))));
        let mut lines: Vec<_> = steps.chain(writes).collect();
        lines.sort_by_key(|(position, ..)| *position);
        let lines = lines
            .iter()
            .map(|(_, at, line)| format!("{:9.3} {line}\n", (*at - self.began).as_secs_f64()));
        format!(
            "{policies:?}, one process: {one_process}, may watch: {may_watch}\n{}",
            lines.collect::<String>()
        )
    }
}

fn describe(Written { user, id, old, new, .. }: &Written) -> String {
    let user = if user == BACKGROUND {
        "LEADER"
    } else if user == "user" {
        "user"
    } else {
        "webhook"
    };
    let verb = match (old, new) {
        (Value::Null, _) => "creates",
        (_, Value::Null) => "deletes",
        _ if new.is_terminating() && !old.is_terminating() => "marks for deletion",
        _ => "updates",
    };
    let object = if new.is_null() { old } else { new };
    let shown = match id.kind.as_str() {
        "UpdateRequest" => vec![
            &new["spec"]["rule"],
            &new["spec"]["resource"]["name"],
            &new["status"]["state"],
        ],
        _ if id.namespace == HOME => Vec::new(),
        _ => vec![&new["data"], &new["spec"]["template"]["metadata"]["annotations"]],
    };
    let shown: String = shown
        .iter()
        .filter(|it| !it.is_null())
        .map(|it| format!(" {it}"))
        .collect();
    let uid = object
        .uid()
        .trim_start_matches("00000000-0000-4000-8000-")
        .trim_start_matches('0');
    format!(
        "{user} {verb} {} #{uid}{shown}",
        format!("{id}").chars().take(40).collect::<String>()
    )
}
