//! Counting rules' results without building their labels for each request.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use pintle_engine::{Outcome, Request, Status};
use pintle_policy::matcher::Operation;
use pintle_policy::{Family, Phase, Policy, Rule};
use pintle_value::Str;

use super::names;
use super::policies::{flag, identity, rule_type, validation_mode};
use super::registry::Registry;

const MAX_COUNTS: usize = 4096;

/// Why policies were evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    AdmissionRequest,
    BackgroundScan,
}

/// What the results of one request have in common.
#[derive(PartialEq, Eq, Hash)]
struct RequestLabels {
    cause: Cause,
    kind: Str,
    namespace: Str,
    operation: Operation,
    dry_run: bool,
}

struct Count {
    policy: Arc<Policy>,
    rule: Arc<Rule>,
    count: u64,
    seconds: f64,
}

/// Results that are not in the registry yet, by the address of their rule, which the [`Count`] keeps alive. It holds
/// only results that fall in every histogram's first bucket, so a count and a sum describe them exactly.
#[derive(Default)]
pub(super) struct PendingResults {
    by_request: HashMap<RequestLabels, HashMap<(usize, Status), Count>>,
    counts: usize,
}

impl PendingResults {
    pub(super) fn count(
        &mut self,
        registry: &mut Registry,
        cause: Cause,
        request: &Request,
        outcomes: &[Outcome],
        elapsed: Duration,
    ) {
        let kind = request.api().kind.clone();
        let namespace = request.namespace().into();
        let request_labels = RequestLabels {
            cause,
            kind,
            namespace,
            operation: request.operation(),
            dry_run: request.is_dry_run(),
        };
        let seconds = elapsed.as_secs_f64() / outcomes.len() as f64;
        let empty = |it: &Outcome| Count {
            policy: it.policy.clone(),
            rule: it.rule.clone(),
            count: 0,
            seconds: 0.0,
        };
        if seconds > registry.exposure().lowest_bound() {
            for outcome in outcomes {
                record(
                    registry,
                    &request_labels,
                    outcome.status(),
                    &Count {
                        count: 1,
                        seconds,
                        ..empty(outcome)
                    },
                );
            }
            return;
        }
        let counts = self.by_request.entry(request_labels).or_default();
        for outcome in outcomes {
            let pending = counts
                .entry((Arc::as_ptr(&outcome.rule).addr(), outcome.status()))
                .or_insert_with(|| empty(outcome));
            self.counts += usize::from(pending.count == 0);
            pending.count += 1;
            pending.seconds += seconds;
        }
        if self.counts > MAX_COUNTS {
            self.flush(registry);
        }
    }

    pub(super) fn flush(&mut self, registry: &mut Registry) {
        for (request_labels, counts) in std::mem::take(self).by_request {
            counts
                .iter()
                .for_each(|((_, status), pending)| record(registry, &request_labels, *status, pending));
        }
    }
}

/// The counter and the histogram of each kind's results. Kyverno has none for the other kinds.
static RESULT_METRICS: [(Family, &super::Metric, &super::Metric); 5] = [
    (Family::Classic, &names::POLICY_RESULTS, &names::POLICY_DURATION),
    (
        Family::Validating,
        &names::VALIDATING_RESULTS,
        &names::VALIDATING_DURATION,
    ),
    (Family::Mutating, &names::MUTATING_RESULTS, &names::MUTATING_DURATION),
    (
        Family::Generating,
        &names::GENERATING_RESULTS,
        &names::GENERATING_DURATION,
    ),
    (
        Family::ImageValidating,
        &names::IMAGE_VALIDATING_RESULTS,
        &names::IMAGE_VALIDATING_DURATION,
    ),
];

fn record(registry: &mut Registry, request_labels: &RequestLabels, status: Status, pending: &Count) {
    let Count {
        policy,
        rule,
        count,
        seconds,
    } = pending;
    let Some((_, results, duration)) = RESULT_METRICS
        .iter()
        .find(|(family, ..)| *family == policy.id.kind.family)
    else {
        return;
    };
    let cause = if request_labels.cause == Cause::AdmissionRequest {
        "admission_request"
    } else {
        "background_scan"
    };
    let operation = request_labels.operation.as_str().to_ascii_lowercase();
    let mut labels = vec![
        ("resource_kind", request_labels.kind.as_str()),
        ("resource_namespace", &request_labels.namespace),
        ("resource_request_operation", &operation),
    ];
    if policy.id.kind.has_named_rules() {
        labels.extend(identity(policy));
        labels.extend([
            ("dry_run", flag(request_labels.dry_run)),
            ("rule_execution_cause", cause),
        ]);
        labels.extend([
            ("rule_name", &*rule.name),
            ("rule_result", status.as_str()),
            ("rule_type", rule_type(rule)),
        ]);
    } else {
        labels.extend([
            ("policy_name", &*policy.id.name),
            ("policy_namespace", &policy.id.namespace),
        ]);
        labels.extend([("execution_cause", cause), ("result", status.as_str())]);
        if rule.action.phase() != Phase::Generate {
            labels.push(("policy_background_mode", flag(policy.settings.background)));
        }
        if rule.action.enforcement().is_some() {
            labels.push(("policy_validation_mode", validation_mode(policy)));
        }
    }
    registry.record(results, &labels, 1.0, *count);
    registry.record(duration, &labels, seconds / *count as f64, *count);
}
