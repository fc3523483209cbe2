//! Runs rules in order: matches each, hands it to its front end, and masks its results.

use std::borrow::Cow;
use std::sync::Arc;

use pintle_policy::{Actions, Entry, Phase, Policy, Program};
use pintle_value::Value;
use smallvec::smallvec;

use crate::context::{Context, Verdicts};
use crate::secrecy::Tracker;
use crate::trace::Tracer;
use crate::world::{Error, EvaluationCache, PolicyAccess, World};
use crate::{Effect, Outcome, Reason, Request, Status, Verdict, cel, classic, images, matches, writes};

/// What a run of rules came to.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The request's object after all mutations.
    pub object: Value,
    /// In the order of the rules. A rule that does not match has none, nor has a mutation that comes after an
    /// ignored error in its policy.
    pub outcomes: Vec<Outcome>,
}

/// Runs rules against a request, in order, each seeing the mutations of those before it.
///
/// The caller chooses the rules, usually from [`Request::candidates`], and so decides which policies run at admission
/// and which in scans. This blocks if `world` does, which it may for a rule that has
/// [`Reads::OUTSIDE`](pintle_policy::Reads::OUTSIDE).
pub fn evaluate<'a>(rules: impl IntoIterator<Item = &'a Entry>, request: &Request, world: &dyn World) -> Evaluation {
    run(&mut rules.into_iter(), request, world, false)
}

/// Like [`evaluate`], but only finds out which rules apply: one that matches, meets its conditions and is not exempted
/// gives `pass`, with no effect.
pub fn probe<'a>(rules: impl IntoIterator<Item = &'a Entry>, request: &Request, world: &dyn World) -> Vec<Outcome> {
    run(&mut rules.into_iter(), request, world, true).outcomes
}

fn run(rules: &mut dyn Iterator<Item = &Entry>, request: &Request, world: &dyn World, probing: bool) -> Evaluation {
    let cache = EvaluationCache::default();
    let trace = Tracer(world.trace());
    let mut tracker = Tracker::new(request);
    let given = request.object();
    let mut request = Cow::Borrowed(request);
    let mut outcomes = Vec::with_capacity(rules.size_hint().1.unwrap_or_default().min(64));
    let mut finished: Option<&Arc<Policy>> = None;
    let mut undone: Option<&Arc<Policy>> = None;
    for entry in rules {
        let is_own = |policy| Arc::ptr_eq(policy, &entry.policy);
        if finished.is_some_and(is_own) || (undone.is_some_and(is_own) && entry.rule.action.phase() == Phase::Mutate) {
            continue;
        }
        let policy_access = PolicyAccess::new(world, &cache, entry);
        let cx = Context {
            entry,
            request: &request,
            policy_access,
            probing,
            trace,
        };
        let (actions, verdicts) = trace.rule(cx, || run_rule(cx));
        let undoes_on_error = mutates_wholly_or_not_at_all(cx);
        let secrecy = tracker.after_rule(entry, cache.reads.take(), &verdicts);
        trace.with(|trace| trace.set_secrecy(&secrecy));
        for mut verdict in verdicts {
            verdict.refuse_renamed_target();
            secrecy.mask_verdict(&mut verdict);
            if entry.policy.settings.first_rule_only && matches!(verdict.status, Status::Pass | Status::Fail) {
                finished = Some(&entry.policy);
            }
            if let Effect::Patched(object) = &verdict.effect {
                request = Cow::Owned(request.into_owned().with_object(object.clone()));
            }
            if verdict.status == Status::Error && undoes_on_error {
                undone = Some(&entry.policy);
                let object = undo_mutations(&entry.policy, &mut outcomes, trace).unwrap_or(given);
                request = Cow::Owned(request.into_owned().with_object(object.clone()));
            }
            outcomes.push(Outcome {
                policy: Arc::clone(&entry.policy),
                rule: Arc::clone(&entry.rule),
                actions,
                verdict,
                secrecy: secrecy.clone(),
            });
        }
    }
    let object = images::annotate(&request, world, &cache);
    Evaluation { object, outcomes }
}

/// Under `failurePolicy: Ignore` a request goes on after an error. Half of a policy's mutations could make its object
/// invalid, as when one rule adds a volume and another mounts it. The bindings of an admission policy stay independent.
fn mutates_wholly_or_not_at_all(cx: Context<'_>) -> bool {
    cx.entry.rule.action.phase() == Phase::Mutate && cx.entry.policy.id.kind.has_named_rules() && cx.ignores_errors()
}

/// Turns a policy's mutations into skips. Gives the object as the policies before it left it, if any changed it.
fn undo_mutations<'a>(policy: &Arc<Policy>, outcomes: &'a mut [Outcome], trace: Tracer<'_>) -> Option<&'a Value> {
    for outcome in outcomes.iter_mut() {
        if Arc::ptr_eq(&outcome.policy, policy) {
            outcome.verdict.undo_mutation();
        }
    }
    trace.with(|trace| trace.undo_mutations(policy));
    outcomes.iter().rev().find_map(|outcome| match &outcome.verdict.effect {
        Effect::Patched(object) => Some(object),
        _ => None,
    })
}

pub(crate) fn run_rule(cx: Context<'_>) -> (Actions, Verdicts) {
    let declared = cx
        .entry
        .rule
        .action
        .enforcement()
        .map(|enforcement| enforcement.actions)
        .unwrap_or_default();
    match select(cx, declared) {
        Ok(None) => (declared, Verdicts::new()),
        Ok(Some(actions)) => {
            let mut verdicts = match &cx.entry.rule.program {
                Program::Classic(program) => classic::run(program, cx),
                Program::Cel(program) => cel::run(program, cx),
                Program::Broken(cause) => smallvec![Verdict::error(cause).because(Reason::InvalidPolicy)],
            };
            verdicts
                .iter_mut()
                .for_each(|verdict| writes::hold_to_permissions(cx, verdict));
            (actions, verdicts)
        }
        Err(error) => (
            declared,
            smallvec![Verdict::error(&error).because(Reason::from(&error))],
        ),
    }
}

/// The rule's failure actions for this request, after overrides. `None` if the rule does not match.
pub(crate) fn select(cx: Context<'_>, declared: Actions) -> Result<Option<Actions>, Error> {
    let Entry { policy, rule, .. } = cx.entry;
    let world = cx.policy_access.world();
    let is_in_scope = policy.id.namespace.is_empty() || policy.id.namespace == cx.request.namespace();
    if !is_in_scope || !matches(&rule.matcher, cx.request, world)? {
        return Ok(None);
    }
    world.check_deadline()?;
    for (matcher, actions) in rule
        .action
        .enforcement()
        .iter()
        .flat_map(|enforcement| &enforcement.overrides)
    {
        if matches(matcher, cx.request, world)? {
            return Ok(Some(*actions));
        }
    }
    Ok(Some(declared))
}
