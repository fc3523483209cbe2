//! Admission's decision about a request. The webhook and every command that predicts it call [`admit`].
//!
//! A request is refused by an enforced rule that fails. It is also refused by an enforced or mutating rule that cannot
//! be evaluated, unless the policy's errors are ignored. The caller has already left out the requests that the
//! installation's configuration keeps from all policies.

use pintle_policy::matcher::Operation;
use pintle_policy::{Actions, Entry, FailurePolicy, Phase, PolicySet, Reads};
use pintle_value::Value;

use crate::{Evaluation, Outcome, Request, Stage, Status, World, evaluate};

/// Kubernetes' own controllers, which must be able to delete what Pintle made.
const GARBAGE_COLLECTORS: [&str; 2] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
];

/// The settings of the installation that affect a decision.
#[derive(Clone, Copy, Debug, Default)]
pub struct AdmissionOptions<'a> {
    pub rules: Rules,
    /// The user as which background work writes.
    pub background_user: Option<&'a str>,
    /// Whether every policy's failure policy is taken to be `Ignore`.
    pub ignore_errors: bool,
    /// If generated objects are protected, the namespace whose service accounts alone may change them.
    pub manager_namespace: Option<&'a str>,
}

/// Which rules are evaluated. The decision is the same with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rules {
    /// Those that run at admission, but for audits that may wait for the network, which are deferred.
    Urgent,
    /// Those that run at admission.
    #[default]
    Admission,
    /// Also those of policies that run only in scans.
    All,
    /// Also those for other kinds, so that a trace can say why they do not match.
    Unfiltered,
}

/// Runs rules against a request. Any [`World`] does, and a caller that gives each policy a world of its own wraps
/// [`evaluate`].
pub trait Evaluator {
    fn evaluate(&self, rules: &[&Entry], request: &Request) -> Evaluation;
}

impl<W: World> Evaluator for W {
    fn evaluate(&self, rules: &[&Entry], request: &Request) -> Evaluation {
        evaluate(rules.iter().copied(), request, self)
    }
}

impl Evaluator for dyn World + '_ {
    fn evaluate(&self, rules: &[&Entry], request: &Request) -> Evaluation {
        evaluate(rules.iter().copied(), request, self)
    }
}

#[derive(Debug, Default)]
pub struct Decision<'a> {
    /// The request's object after all mutations.
    pub object: Value,
    /// The rules that were evaluated, of which those that matched have outcomes.
    pub rules: Vec<&'a Entry>,
    pub outcomes: Vec<Outcome>,
    /// The rules that [`Rules::Urgent`] leaves for after the answer.
    pub deferred: Vec<&'a Entry>,
    /// Whether the request is refused, before any rule runs, because only Pintle may change the object.
    pub is_protected: bool,
    /// Positions in `outcomes`.
    refusals: Vec<usize>,
    warnings: Vec<usize>,
}

impl Decision<'_> {
    /// The message of a refusal for [`Decision::is_protected`].
    pub const PROTECTED: &'static str = "A kyverno managed resource can only be modified by kyverno";

    pub fn is_allowed(&self) -> bool {
        !self.is_protected && self.refusals.is_empty()
    }

    /// The outcomes for which the request is refused.
    pub fn refusals(&self) -> impl Iterator<Item = &Outcome> {
        self.refusals.iter().filter_map(|position| self.outcomes.get(*position))
    }

    /// The outcomes that do not refuse the request.
    pub fn others(&self) -> impl Iterator<Item = &Outcome> {
        let numbered = self.outcomes.iter().enumerate();
        numbered
            .filter(|(position, _)| self.refusals.binary_search(position).is_err())
            .map(|(_, outcome)| outcome)
    }

    /// The outcomes that the client is warned of.
    pub fn warnings(&self) -> impl Iterator<Item = &Outcome> {
        self.warnings.iter().filter_map(|position| self.outcomes.get(*position))
    }
}

/// Decides a request in its [`Stage`]. For [`Stage::Whole`], the object is validated even if a mutation has refused it.
pub fn admit<'a>(
    policies: &'a PolicySet,
    request: &Request,
    admission_options: &AdmissionOptions<'_>,
    evaluator: &(impl Evaluator + ?Sized),
) -> Decision<'a> {
    if admission_options.protects(request) {
        return Decision {
            object: request.object().clone(),
            is_protected: true,
            ..Decision::default()
        };
    }
    let phases = match request.stage {
        Stage::Mutating | Stage::Whole => [Phase::Mutate, Phase::VerifyImages],
        Stage::Validating => [Phase::VerifyImages, Phase::Validate],
    };
    let (mut rules, mut deferred) = admission_options.select(policies, request, &phases);
    let Evaluation {
        mut object,
        mut outcomes,
    } = evaluator.evaluate(&rules, request);
    if request.stage == Stage::Whole {
        let mutated = request.clone().mutated(object, &outcomes);
        let (checks, audits) = admission_options.select(policies, &mutated, &[Phase::Validate]);
        outcomes.extend(evaluator.evaluate(&checks, &mutated).outcomes);
        rules.extend(checks);
        deferred.extend(audits);
        object = mutated.object().clone();
    }
    let mut refusals = Vec::new();
    let mut warnings = Vec::new();
    for (position, outcome) in outcomes.iter().enumerate() {
        if !outcome.policy.settings.admission {
            continue;
        }
        if admission_options.refuses(outcome, request.stage) {
            refusals.push(position);
        } else if warns(outcome, request.stage) {
            warnings.push(position);
        }
    }
    Decision {
        object,
        rules,
        outcomes,
        deferred,
        is_protected: false,
        refusals,
        warnings,
    }
}

impl AdmissionOptions<'_> {
    /// The rules of these phases to evaluate now, and those to defer.
    pub fn select<'a>(
        &self,
        policies: &'a PolicySet,
        request: &Request,
        phases: &[Phase],
    ) -> (Vec<&'a Entry>, Vec<&'a Entry>) {
        let mut now = Vec::with_capacity(policies.entries().len().min(64));
        let mut deferred = Vec::new();
        let is_background = self.background_user == Some(request.username());
        let mut take = |entry: &'a Entry| match (self.rules, &entry.policy.settings) {
            (_, settings) if is_background && settings.skip_background_requests => {}
            (Rules::Urgent | Rules::Admission, settings) if !settings.admission => {}
            (Rules::Urgent, _) if request.stage == Stage::Validating && can_be_deferred(entry) => deferred.push(entry),
            _ => now.push(entry),
        };
        for phase in phases.iter().copied().filter(|phase| policies.has_rules_in(*phase)) {
            if self.rules == Rules::Unfiltered {
                policies
                    .entries()
                    .iter()
                    .filter(|entry| entry.rule.action.phase() == phase)
                    .for_each(&mut take);
            } else {
                request.candidates(policies, phase).for_each(&mut take);
            }
        }
        (now, deferred)
    }

    fn protects(&self, request: &Request) -> bool {
        let Some(manager) = self.manager_namespace else {
            return false;
        };
        let objects = [request.object(), request.old_object()];
        let account = request
            .username()
            .strip_prefix("system:serviceaccount:")
            .and_then(|rest| rest.split_once(':'));
        objects
            .iter()
            .any(|object| object.labels()["app.kubernetes.io/managed-by"] == "kyverno")
            && account.is_none_or(|(namespace, _)| namespace != manager)
            && !(request.operation() == Operation::Delete && GARBAGE_COLLECTORS.contains(&request.username()))
    }

    fn refuses(&self, outcome: &Outcome, stage: Stage) -> bool {
        let is_enforced = outcome.actions.contains(Actions::DENY) && counts_in_stage(outcome, stage);
        let fails_closed = !self.ignore_errors && outcome.policy.settings.failure_policy == FailurePolicy::Fail;
        match outcome.status() {
            Status::Fail => is_enforced,
            Status::Error => fails_closed && (is_enforced || outcome.rule.action.phase() == Phase::Mutate),
            Status::Pass | Status::Warn | Status::Skip => false,
        }
    }
}

/// Whether a failure counts in this stage. Some policies are judged only on the final object.
fn counts_in_stage(outcome: &Outcome, stage: Stage) -> bool {
    stage != Stage::Mutating || !outcome.policy.settings.decides_on_final_object
}

fn warns(outcome: &Outcome, stage: Stage) -> bool {
    let has_failed = matches!(outcome.status(), Status::Fail | Status::Error);
    let has_mutated = outcome.status() == Status::Pass && outcome.rule.action.phase() == Phase::Mutate;
    (has_failed && outcome.actions.contains(Actions::WARN) && counts_in_stage(outcome, stage))
        || (outcome.policy.settings.emit_warning && (has_failed || has_mutated))
}

/// Whether a rule can run after the answer is sent: it may wait for the network, and it can neither deny nor warn.
fn can_be_deferred(entry: &Entry) -> bool {
    let Some(enforcement) = entry.rule.action.enforcement() else {
        return false;
    };
    let settings = &entry.policy.settings;
    let is_quiet = |actions: Actions| !actions.intersects(Actions::DENY | Actions::WARN);
    entry.reads.contains(Reads::OUTSIDE)
        && !(settings.emit_warning || settings.first_rule_only)
        && is_quiet(enforcement.actions)
        && enforcement.overrides.iter().all(|(_, actions)| is_quiet(*actions))
}
