//! Counting rules' results without building their labels for each request.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use pintle_engine::{Outcome, Request, Status};
use pintle_policy::matcher::Operation;
use pintle_policy::{Family, Policy, Rule};
use pintle_value::Str;

use super::names;
use super::policies::{flag, identity, rule_type, validation_mode};
use super::registry::Registry;

const MAX_CELLS: usize = 4096;

/// Why policies were evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    AdmissionRequest,
    BackgroundScan,
}

/// What the results of one request have in common.
#[derive(PartialEq, Eq, Hash)]
struct Occasion {
    cause: Cause,
    kind: Str,
    namespace: Str,
    operation: Operation,
    dry_run: bool,
}

struct Cell {
    policy: Arc<Policy>,
    rule: Arc<Rule>,
    count: u64,
    seconds: f64,
}

/// Results on their way to the registry, by the address of their rule, which the cell keeps alive. It holds only
/// those that fall in every histogram's first bucket, so their count and sum say all there is to say.
#[derive(Default)]
pub(super) struct Tally {
    occasions: HashMap<Occasion, HashMap<(usize, Status), Cell>>,
    cells: usize,
}

impl Tally {
    pub(super) fn count(
        &mut self,
        registry: &mut Registry,
        cause: Cause,
        request: &Request,
        outcomes: &[Outcome],
        elapsed: Duration,
    ) {
        let (kind, namespace) = (request.api().kind.clone(), request.namespace().into());
        let occasion = Occasion {
            cause,
            kind,
            namespace,
            operation: request.operation(),
            dry_run: request.is_dry_run(),
        };
        let seconds = elapsed.as_secs_f64() / outcomes.len() as f64;
        let empty = |it: &Outcome| Cell {
            policy: it.policy.clone(),
            rule: it.rule.clone(),
            count: 0,
            seconds: 0.0,
        };
        if seconds > registry.exposure().lowest_bound() {
            for outcome in outcomes {
                record(
                    registry,
                    &occasion,
                    outcome.status(),
                    &Cell {
                        count: 1,
                        seconds,
                        ..empty(outcome)
                    },
                );
            }
            return;
        }
        let cells = self.occasions.entry(occasion).or_default();
        for outcome in outcomes {
            let cell = cells
                .entry((Arc::as_ptr(&outcome.rule).addr(), outcome.status()))
                .or_insert_with(|| empty(outcome));
            self.cells += usize::from(cell.count == 0);
            cell.count += 1;
            cell.seconds += seconds;
        }
        if self.cells > MAX_CELLS {
            self.flush(registry);
        }
    }

    pub(super) fn flush(&mut self, registry: &mut Registry) {
        for (occasion, cells) in std::mem::take(self).occasions {
            cells
                .iter()
                .for_each(|((_, status), cell)| record(registry, &occasion, *status, cell));
        }
    }
}

fn record(registry: &mut Registry, occasion: &Occasion, status: Status, cell: &Cell) {
    let Cell {
        policy,
        rule,
        count,
        seconds,
    } = cell;
    let family = policy.id.kind.family;
    let (results, duration) = match family {
        Family::Classic => (&names::POLICY_RESULTS, &names::POLICY_DURATION),
        Family::Validating => (&names::VALIDATING_RESULTS, &names::VALIDATING_DURATION),
        Family::Mutating => (&names::MUTATING_RESULTS, &names::MUTATING_DURATION),
        Family::Generating => (&names::GENERATING_RESULTS, &names::GENERATING_DURATION),
        Family::ImageValidating => (&names::IMAGE_VALIDATING_RESULTS, &names::IMAGE_VALIDATING_DURATION),
        _ => return,
    };
    let cause = if occasion.cause == Cause::AdmissionRequest {
        "admission_request"
    } else {
        "background_scan"
    };
    let operation = occasion.operation.as_str().to_ascii_lowercase();
    let mut labels = vec![
        ("resource_kind", occasion.kind.as_str()),
        ("resource_namespace", &occasion.namespace),
        ("resource_request_operation", &operation),
    ];
    if family == Family::Classic {
        labels.extend(identity(policy));
        labels.extend([("dry_run", flag(occasion.dry_run)), ("rule_execution_cause", cause)]);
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
        labels.extend(
            (family != Family::Generating).then(|| ("policy_background_mode", flag(policy.settings.background))),
        );
        labels.extend(
            rule.action
                .enforcement()
                .map(|_| ("policy_validation_mode", validation_mode(policy))),
        );
    }
    registry.record(results, &labels, 1.0, *count);
    registry.record(duration, &labels, seconds / *count as f64, *count);
}
