//! Turns notices into events, metrics and reports.

use std::sync::Arc;
use std::time::Duration;

use pintle_cluster::Cluster;
use pintle_cluster::events::{Action, Event, Reason, Reference, Source};
use pintle_cluster::metrics::{Cause, names};
use pintle_engine::{Origin, Outcome, Request};
use pintle_policy::{Entry, Phase, Policy};
use pintle_value::Value;

use crate::history::{self, Verb};
use crate::status::{Health, Problem, Summary};
use crate::{Actor, Attempt, Controller, Error, Id, Notice, Observer};

const CONTROLLER: &str = "background";

/// Takes the outcomes of a rule that ran in the background. It must not block.
pub type Report = Box<dyn Fn(&Request, &[Outcome]) + Send + Sync>;

/// The observer that `serve` uses.
pub fn publisher(cluster: Cluster, report: Option<Report>) -> Observer {
    Arc::new(move |notice| publish(&cluster, report.as_ref(), notice))
}

fn publish(cluster: &Cluster, report: Option<&Report>, notice: Notice<'_>) {
    let metrics = cluster.metrics();
    match notice {
        Notice::Ran {
            request,
            outcomes,
            elapsed,
        } => {
            metrics.outcomes(Cause::BackgroundScan, request, outcomes, elapsed);
            // A report for each copy would double the writes of a fan-out, whose results are in the policy's status.
            let generates = outcomes
                .iter()
                .any(|outcome| outcome.rule.action.phase() == Phase::Generate);
            let is_fan_out = generates && request.origin == Origin::Existing;
            if !is_fan_out && let Some(report) = report {
                report(request, outcomes);
            }
        }
        Notice::Wrote { entry, object, .. } => publish_write(cluster, entry, object),
        Notice::Failed {
            policy,
            phase,
            trigger,
            error,
        } => publish_failure(cluster, policy, phase, trigger, error),
        Notice::Deleted {
            policy,
            object,
            propagation,
            error,
        } => publish_deletion(cluster, policy, object, propagation, error),
        Notice::Acted(action) => publish_action(cluster, action),
        Notice::Status { actor, summary, oldest } => publish_status(cluster, actor, summary, oldest),
        // The name may come from a Secret, and an event would show it. The policy has an event about the failure.
        Notice::Problem { problem, .. } if problem.shown != problem.object => {}
        // A failed watch has no object to put an event on.
        Notice::Problem { problem, .. } if problem.object.name.is_empty() => {}
        Notice::Problem { actor, problem } => publish_problem(cluster, actor, problem),
        // The status shows what is held.
        Notice::Scheduled { .. } => {}
        Notice::Halted { actor, workload } => cluster.events().emit(Event {
            source: Source::MutateExisting,
            reason: Reason::RolloutHalted,
            action: Action::None,
            regarding: Reference::of(workload),
            related: policy_reference(cluster, actor),
            message: format!(
                "{} did not become available after its restart, so {actor} holds the rest",
                Id::of(workload)
            ),
        }),
        Notice::Released {
            policy, object, reason, ..
        } => cluster.events().emit(Event {
            source: Source::Generate,
            reason: Reason::PolicyError,
            action: Action::None,
            regarding: Reference::of(object),
            related: None,
            message: format!("{policy} keeps {} and no longer manages it: {reason}", Id::of(object)),
        }),
        Notice::Expiring { resource, searched } => {
            let labels = [
                ("resource_group", &*resource.group),
                ("resource_version", &resource.version),
                ("resource_resource", &resource.resource),
            ];
            metrics.set(&names::TTL_INFO, &labels, f64::from(searched));
        }
        Notice::Processed(attempt) => {
            metrics.reconciled(CONTROLLER, attempt != Attempt::Requeued);
            metrics.add(
                &names::DROPS,
                &[("controller_name", CONTROLLER)],
                u64::from(attempt == Attempt::Dropped),
            );
        }
        Notice::Backlog { policy, depth, age } => {
            let actor = Actor::from(policy);
            let labels = actor.metric_labels();
            metrics.set(&names::QUEUE_DEPTH, &labels, depth as f64);
            metrics.set(&names::QUEUE_AGE, &labels, age.as_secs_f64());
        }
        Notice::Requests(count) => {
            metrics.set(
                &names::UPDATE_REQUESTS,
                &[("resource_namespace", cluster.namespace())],
                count as f64,
            );
        }
        Notice::Unrecorded { lost } => {
            metrics.add(
                &names::UNRECORDED,
                &[("outcome", if lost { "lost" } else { "delayed" })],
                1,
            );
        }
    }
}

fn count(cluster: &Cluster, actor: &Actor, verb: Verb, count: usize) {
    let labels = [&actor.metric_labels()[..], &[("action", verb.as_str())]].concat();
    cluster.metrics().add(&names::ACTIONS, &labels, count as u64);
}

fn policy_reference(cluster: &Cluster, actor: &Actor) -> Option<Reference> {
    let Actor::Policy(id) = actor else { return None };
    cluster
        .policies()
        .current()
        .policy(id)
        .map(|policy| Reference::of(&policy.source))
}

/// A restart, deletion, takeover or repair gives an event on its object. A fan-out gives one on its policy, and a single
/// routine write gives none.
fn publish_action(cluster: &Cluster, done: &history::Action) {
    let actor = &done.attribution.actor;
    count(cluster, actor, done.verb, done.count);
    let policy = policy_reference(cluster, actor);
    let (source, reason, action) = match done.verb {
        Verb::Restarted if *actor == Actor::Controller(Controller::Reload) => {
            (Source::MutateExisting, Reason::Reloaded, Action::Mutated)
        }
        Verb::Restarted => (Source::MutateExisting, Reason::Restarted, Action::Mutated),
        Verb::Deleted if actor.is_cleanup() => (Source::Cleanup, Reason::Deleted, Action::CleanedUp),
        Verb::Deleted => (Source::Generate, Reason::Deleted, Action::CleanedUp),
        Verb::TookOver => (Source::Generate, Reason::TookOver, Action::Generated),
        Verb::Repaired => (Source::Generate, Reason::Repaired, Action::Generated),
        Verb::Mutated => (Source::MutateExisting, Reason::FanOut, Action::Mutated),
        Verb::Created | Verb::Updated | Verb::Released => (Source::Generate, Reason::FanOut, Action::None),
    };
    let (regarding, related) = match policy {
        policy if !done.verb.is_routine() => {
            let mut object = Reference::of(&done.object.object());
            object.0.uid.clone_from(&done.uid);
            (object, policy)
        }
        Some(policy) if done.count > 1 => (policy, None),
        _ => return,
    };
    let message = format!("{} {} {}", done.verb.as_str(), done.subject(), done.attribution);
    cluster.events().emit(Event {
        source,
        reason,
        action,
        regarding,
        related,
        message,
    });
}

fn publish_status(cluster: &Cluster, actor: &Actor, summary: Option<&Summary>, oldest: Duration) {
    let metrics = cluster.metrics();
    let labels = actor.metric_labels();
    let Some(summary) = summary else {
        for gauge in [&names::OBJECTS, &names::PAUSED, &names::OLDEST_PENDING] {
            metrics.remove(gauge, &labels);
        }
        return;
    };
    let Summary {
        in_sync,
        pending,
        failing,
        conflicts,
        ..
    } = *summary;
    for (state, count) in [
        ("in_sync", in_sync),
        ("pending", pending),
        ("failing", failing),
        ("conflict", conflicts),
    ] {
        metrics.set(
            &names::OBJECTS,
            &[&labels[..], &[("state", state)]].concat(),
            count as f64,
        );
    }
    metrics.set(&names::PAUSED, &labels, f64::from(summary.state == Health::Paused));
    metrics.set(&names::OLDEST_PENDING, &labels, oldest.as_secs_f64());
    // Prometheus sees no increase in a counter that begins at one.
    for verb in [Verb::Restarted, Verb::Deleted] {
        count(cluster, actor, verb, 0);
    }
}

fn publish_problem(cluster: &Cluster, actor: &Actor, problem: &Problem) {
    let Problem {
        object, cause, remedy, ..
    } = problem;
    let mut regarding = Reference::of(&object.object());
    // The event goes where those who own the namespace can read it.
    if object.gvk() == pintle_cluster::types::namespaces().gvk() {
        regarding.0.namespace.clone_from(&object.name);
    }
    let separator = if remedy.is_empty() { "" } else { "; " };
    cluster.events().emit(Event {
        source: Source::Generate,
        reason: if *actor == Actor::Controller(Controller::Reload) {
            Reason::ReloadFail
        } else {
            Reason::SyncFailed
        },
        action: Action::None,
        regarding,
        related: policy_reference(cluster, actor),
        message: format!("{actor} cannot do its work on {object}: {cause}{separator}{remedy}"),
    });
}

fn source(phase: Phase) -> Source {
    match phase {
        Phase::Generate => Source::Generate,
        Phase::Delete => Source::Cleanup,
        _ => Source::MutateExisting,
    }
}

fn publish_write(cluster: &Cluster, entry: &Entry, object: &Value) {
    let source = source(entry.rule.action.phase());
    let policy = &entry.policy;
    let object = Reference::of(object);
    let emit = |action, regarding, related, message| {
        cluster.events().emit(Event {
            source,
            reason: Reason::PolicyApplied,
            action,
            regarding,
            related,
            message,
        });
    };
    if source == Source::Generate {
        emit(
            Action::Generated,
            Reference::of(&policy.source),
            Some(object.clone()),
            "resource generated".into(),
        );
    }
    let action = if source == Source::Generate {
        Action::None
    } else {
        Action::Mutated
    };
    emit(
        action,
        object,
        Some(Reference::of(&policy.source)),
        format!("policy {}/{} applied", policy.id.name, entry.rule.name),
    );
}

fn publish_failure(cluster: &Cluster, policy: &Policy, phase: Phase, trigger: Option<&Value>, error: &Error) {
    let subject = trigger
        .map(|trigger| format!(" for {}", Id::of(trigger)))
        .unwrap_or_default();
    cluster.events().emit(Event {
        source: source(phase),
        reason: Reason::PolicyError,
        action: Action::None,
        regarding: Reference::of(&policy.source),
        related: trigger.map(Reference::of),
        message: format!("policy {} failed{subject}: {error}", policy.id.key()),
    });
}

fn publish_deletion(
    cluster: &Cluster,
    policy: Option<&Policy>,
    object: &Value,
    propagation: Option<&str>,
    error: Option<&Error>,
) {
    let gvk = object.gvk();
    let propagation = propagation.unwrap_or_default();
    let mut labels = vec![
        ("resource_kind", object.kind()),
        ("resource_namespace", object.namespace()),
        ("deletion_policy", propagation),
    ];
    labels.extend(match policy {
        Some(Policy { id, .. }) => {
            vec![
                ("policy_type", id.kind.name),
                ("policy_namespace", &id.namespace),
                ("policy_name", &id.name),
            ]
        }
        None => vec![("resource_group", &*gvk.group), ("resource_version", &gvk.version)],
    });
    let (done, errors) = match policy {
        Some(policy) if policy.id.kind.has_cleanup_metrics() => (&names::CLEANUP_DELETED, &names::CLEANUP_ERRORS),
        Some(_) => (&names::DELETING_DELETED, &names::DELETING_ERRORS),
        None => (&names::TTL_DELETED, &names::TTL_ERRORS),
    };
    cluster
        .metrics()
        .add(if error.is_some() { errors } else { done }, &labels, 1);
    let target = format!("{}/{}/{}", object.kind(), object.namespace(), object.name());
    let (reason, message) = match (error, policy) {
        (None, None) => return,
        (None, Some(_)) => (
            Reason::PolicyApplied,
            format!("successfully cleaned up the target resource {target}"),
        ),
        (Some(error), Some(_)) => (
            Reason::PolicyError,
            format!("failed to clean up the target resource {target}: {error}"),
        ),
        (Some(error), None) => (
            Reason::PolicyError,
            format!(
                "{} has run out, but deletion failed: {error}",
                pintle_policy::permissions::TTL_LABEL
            ),
        ),
    };
    let regarding = Reference::of(policy.map_or(object, |policy| &policy.source));
    let related = policy.map(|_| Reference::of(object));
    cluster.events().emit(Event {
        source: Source::Cleanup,
        reason,
        action: Action::CleanedUp,
        regarding,
        related,
        message,
    });
}
