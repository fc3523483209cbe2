//! Records how rules come to their verdicts.
//!
//! An evaluation is traced if its [`World`](crate::World) has a [`Trace`]. The evaluators then report what they do
//! through a [`Tracer`], and go on past a first violation to find the others; the verdicts stay the same. Without a
//! trace each report costs one branch, since steps are built only inside closures.

mod fields;
mod selection;
mod step;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pintle_policy::{Actions, Entry, Exception, Policy};
use pintle_value::{Path, Str, Value};

use self::fields::Fields;
pub(crate) use self::step::label;
pub use self::step::{Kind, Step};
use crate::context::{Context, Verdicts};
use crate::exemption::ExceptionError;
use crate::{Request, Secrecy, Verdict, pipeline};

/// Keeps the entry for one rule to some kilobytes.
const MAX_LOGGED_STEPS: usize = 50;

/// How many steps of one rule are recorded.
pub const MAX_STEPS: usize = 20_000;

/// Takes the steps of one evaluation at a time. They have places, and CEL has steps at all, only if the policies were
/// compiled with [`Detail::Traced`](pintle_policy::Detail::Traced). Nothing in them is masked.
#[derive(Default)]
pub struct Trace(Mutex<TraceState>);

#[derive(Default)]
struct TraceState {
    finished: Vec<RuleTrace>,
    /// The steps that have begun and not ended, outermost first. The first stands for the rule.
    open: Vec<Step>,
    /// How many steps this rule has taken, recorded or not.
    step_count: usize,
    fields: Fields,
}

/// How one rule ran.
#[derive(Debug)]
pub struct RuleTrace {
    pub entry: Entry,
    /// With the changes of the rules before it. [`Step::field`] is a path in its subject.
    pub request: Request,
    pub matched: bool,
    pub steps: Vec<Step>,
    /// Whether steps past [`MAX_STEPS`] were left out.
    pub is_cut: bool,
    pub actions: Actions,
    /// Empty if the rule did not match, or found nothing to work on.
    pub verdicts: Vec<Verdict>,
    /// Masks the steps and the verdicts.
    pub secrecy: Secrecy,
}

impl RuleTrace {
    /// The rule's steps and results, without the values that it read. Parts of expressions and the turns of loops are
    /// left out, since they say little without those values.
    pub fn log_entry(&self) -> Value {
        let is_logged = |step: &&Step| {
            !matches!(
                step.kind,
                Kind::Clause | Kind::Query | Kind::Element | Kind::Conjunction | Kind::Expression
            )
        };
        let mut logged = self.steps.iter().flat_map(Step::walk).filter(is_logged);
        let steps = Value::array(
            logged
                .by_ref()
                .take(MAX_LOGGED_STEPS)
                .map(|step| self.logged_step(step)),
        );
        Value::object([
            ("steps", steps),
            ("truncated", (self.is_cut || logged.next().is_some()).into()),
            ("results", Value::array(self.verdicts.iter().map(logged_result))),
        ])
    }

    fn logged_step(&self, step: &Step) -> Value {
        let mut entry = Value::object([("step", self.secrecy.mask(step.text.trim()).as_ref())]);
        if let Some(path) = &step.at {
            entry.set(&["at"], path.to_string());
        }
        // The text of an error may quote a value.
        if step.error.is_some() {
            entry.set(&["result"], "error");
        } else if let Some(holds) = step.holds {
            entry.set(&["result"], holds);
        }
        entry
    }
}

impl Trace {
    /// The rules that have run since the last call, in order.
    pub fn take(&self) -> Vec<RuleTrace> {
        std::mem::take(&mut self.state().finished)
    }

    fn state(&self) -> MutexGuard<'_, TraceState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// [`Trace::end`] must follow if this gives true.
    #[cold]
    pub(crate) fn begin(&self, step: Step) -> bool {
        let mut state = self.state();
        state.step_count += 1;
        let has_room = state.step_count <= MAX_STEPS;
        state.open.extend(has_room.then_some(step));
        has_room
    }

    #[cold]
    pub(crate) fn end(&self, complete: impl FnOnce(&mut Step)) {
        let Some(mut step) = self.state().open.pop() else {
            return;
        };
        complete(&mut step);
        self.amend(|parent| parent.steps.push(step));
    }

    /// Adds a step that has no steps within it.
    pub(crate) fn note(&self, step: Step) {
        if self.begin(step) {
            self.end(|_| {});
        }
    }

    /// Changes the innermost step that is still open. `change` must not use the trace.
    pub(crate) fn amend(&self, change: impl FnOnce(&mut Step)) {
        self.state().open.last_mut().map(change);
    }

    /// The place of the innermost loop that is running.
    pub(crate) fn current_loop(&self) -> Option<Path> {
        self.state()
            .open
            .iter()
            .rfind(|step| matches!(step.kind, Kind::Element))?
            .at
            .clone()
    }

    /// Where the object has what `keys` select from `variable`, if that is a part of it or holds one.
    pub(crate) fn field(&self, variable: &Value, keys: &Path) -> Option<Path> {
        self.state().fields.find(variable, keys)
    }

    /// For the rule that has just finished.
    pub(crate) fn set_secrecy(&self, secrecy: &Secrecy) {
        if let Some(rule_trace) = self.state().finished.last_mut() {
            rule_trace.secrecy = secrecy.clone();
        }
    }

    pub(crate) fn undo_mutations(&self, policy: &Arc<Policy>) {
        let mut state = self.state();
        let own = state.finished.iter_mut().rev();
        for rule_trace in own.take_while(|rule_trace| Arc::ptr_eq(&rule_trace.entry.policy, policy)) {
            rule_trace.verdicts.iter_mut().for_each(Verdict::undo_mutation);
        }
    }

    fn start_rule(&self, object: &Value) {
        let mut state = self.state();
        (state.open, state.step_count) = (vec![Step::new(Kind::Match, "")], 0);
        state.fields.index(object);
    }

    fn finish_rule(&self, cx: Context<'_>, (actions, verdicts): &(Actions, Verdicts)) {
        let matched = matches!(pipeline::select(cx, *actions), Ok(Some(_)));
        let mut state = self.state();
        let rule_trace = RuleTrace {
            entry: cx.entry.clone(),
            request: cx.request.clone(),
            matched,
            steps: state.open.pop().map(|rule| rule.steps).unwrap_or_default(),
            is_cut: state.step_count > MAX_STEPS,
            actions: *actions,
            verdicts: verdicts.to_vec(),
            secrecy: Secrecy::default(),
        };
        state.finished.push(rule_trace);
    }
}

/// An evaluation's handle on its trace, if it has one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tracer<'a>(pub(crate) Option<&'a Trace>);

impl Tracer<'_> {
    /// Whether evaluation is to go on when the verdict is already known.
    #[inline]
    pub(crate) fn wants_all(self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub(crate) fn with(self, report: impl FnOnce(&Trace)) {
        if let Some(trace) = self.0 {
            out_of_line(|| report(trace));
        }
    }

    /// Runs `work` as one step, within which are the steps that it takes itself. `complete` fills in what it came to.
    #[inline]
    pub(crate) fn step<T>(
        self,
        step: impl FnOnce() -> Step,
        work: impl FnOnce() -> T,
        complete: impl FnOnce(&T, &mut Step, &Trace),
    ) -> T {
        let open = self.0.filter(|trace| out_of_line(|| trace.begin(step())));
        let result = work();
        if let Some(trace) = open {
            trace.end(|step| complete(&result, step, trace));
        }
        result
    }

    /// Runs one rule.
    #[inline]
    pub(crate) fn rule(self, cx: Context<'_>, run: impl FnOnce() -> (Actions, Verdicts)) -> (Actions, Verdicts) {
        self.with(|trace| {
            trace.start_rule(cx.request.subject());
            selection::rule(trace, cx);
        });
        let result = run();
        self.with(|trace| trace.finish_rule(cx, &result));
        result
    }

    /// Runs the test of whether an exception applies.
    #[inline]
    pub(crate) fn exception(
        self,
        (cx, exception): (Context<'_>, &Arc<Exception>),
        in_force: bool,
        applies: impl FnOnce() -> Result<bool, ExceptionError>,
    ) -> Result<bool, ExceptionError> {
        let step = || Step {
            at: Some(Path::root().key("metadata").key("name")),
            note: (!in_force).then_some("it has expired, or is not for scans"),
            ..Step::new(Kind::Exception(Arc::clone(exception)), exception.key())
        };
        let work = || {
            self.with(|trace| selection::clauses(trace, &exception.matcher, None, cx));
            applies()
        };
        self.step(step, work, |applies, step, _| step.answer(applies.clone()))
    }

    /// Gives the policy's message to the violations of the check that has just ended.
    #[inline]
    pub(crate) fn set_message(self, message: &Str) {
        self.with(|trace| trace.amend(|parent| parent.set_message(message)));
    }
}

/// Keeps the code of a report out of the function that makes it.
#[cold]
#[inline(never)]
fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

fn logged_result(verdict: &Verdict) -> Value {
    let mut entry = Value::object([("result", verdict.status.as_str())]);
    if let Some(reason) = &verdict.reason {
        entry.set(&["reason"], reason.as_str());
    }
    entry
}
