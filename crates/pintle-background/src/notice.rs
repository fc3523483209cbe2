//! What background work reports to its observer, which turns that into events, metrics and policy reports.

use std::sync::Arc;
use std::time::Duration;

use pintle_engine::{Outcome, Request, Secrecy};
use pintle_policy::{Entry, Phase, Policy};
use pintle_value::{Gvr, Value};

use crate::history::Action;
use crate::status::{Problem, Summary};
use crate::{Actor, Error, Hold};

/// It is called on the task that does the work, so it must not block.
pub type Observer = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// A rule was run on a trigger. Where a write failed, its outcome is an error.
    Ran {
        request: &'a Request,
        outcomes: &'a [Outcome],
        elapsed: Duration,
    },
    /// A rule created or changed an object.
    Wrote {
        entry: &'a Entry,
        object: &'a Value,
        secrecy: &'a Secrecy,
    },
    /// A policy's work failed, for this trigger if there is one.
    Failed {
        policy: &'a Policy,
        phase: Phase,
        trigger: Option<&'a Value>,
        error: &'a Error,
    },
    /// An object was due for deletion, by a policy or else by its TTL label.
    Deleted {
        policy: Option<&'a Policy>,
        object: &'a Value,
        propagation: Option<&'a str>,
        error: Option<&'a Error>,
    },
    /// An entry was added to the history.
    Acted(&'a Action),
    /// An actor's objects were counted. `summary` is `None` once the actor has no work in this process.
    Status {
        actor: &'a Actor,
        summary: Option<&'a Summary>,
        oldest: Duration,
    },
    /// An object is failing or in conflict, and has no recent event that says so.
    Problem { actor: &'a Actor, problem: &'a Problem },
    /// The scheduler has admitted a restart, or holds it.
    Scheduled {
        workload: &'a Value,
        hold: Option<&'a Hold>,
    },
    /// A workload of a staged rollout has not become available.
    Halted { actor: &'a Actor, workload: &'a Value },
    /// Sync kept an object that it might have been expected to delete, and no longer manages it.
    Released {
        policy: &'a pintle_policy::Id,
        rule: &'a str,
        object: &'a Value,
        reason: &'a str,
    },
    /// A resource is, or is no longer, searched for the TTL label.
    Expiring { resource: &'a Gvr, searched: bool },
    /// A work queue has processed an item.
    Processed(Attempt),
    /// How much work of a policy waits, and how long the oldest has.
    Backlog {
        policy: &'a pintle_policy::Id,
        depth: usize,
        age: Duration,
    },
    /// The number of stored UpdateRequests.
    Requests(usize),
    /// A request was admitted before it could be recorded. It is `lost` if it will not be recorded later either.
    Unrecorded { lost: bool },
}

/// How one attempt at an item of a work queue ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    Done,
    Requeued,
    Dropped,
}
