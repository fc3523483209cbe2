//! The leaves and anchors of patterns and overlays. This only walks them: `pattern` and `merge` decide what matches.

use pintle_policy::Phase;
use pintle_policy::classic::overlay::{ListOverlay, MapOverlay, Overlay};
use pintle_policy::classic::pattern::{Check, Key, Member, Pattern};
use pintle_value::{Object, Path, Value};

use crate::classic::pattern::{self, Checked};
use crate::classic::{Scope, merge};
use crate::trace::{Kind, Step, Trace, label};

/// Reports on `pattern`, or with `listed` on the entries of `anyPattern`.
pub(in crate::classic) fn patterns(trace: &Trace, scope: Scope<'_>, all: &[&Pattern], listed: bool, subject: &Value) {
    let is_violation = all.iter().all(|pattern| pattern::check(pattern, subject).is_err());
    let is_whole = std::ptr::eq(subject, scope.run.cx.request.object());
    let key = if listed { "anyPattern" } else { "pattern" };
    let root = Cursor::new(trace, scope, key, is_whole, trace.field(subject, &Path::root()));
    for (index, pattern) in all.iter().enumerate() {
        let cursor = if listed {
            root.written_entry(index)
        } else {
            root.clone()
        };
        if trace.begin(cursor.heading()) {
            cursor.value(pattern, subject, is_violation);
            trace.end(|step| match pattern::check(pattern, subject) {
                Err(mismatch) if mismatch.is_skip() => step.note = Some("does not apply"),
                checked => step.holds = Some(checked.is_ok()),
            });
        }
    }
}

pub(in crate::classic) fn overlay(trace: &Trace, scope: Scope<'_>, overlay: &Overlay, object: &Value) {
    let base = (scope.run.cx.entry.rule.action.phase() == Phase::Mutate).then(Path::root);
    let cursor = Cursor::new(trace, scope, "patchStrategicMerge", true, base);
    if trace.begin(cursor.heading()) {
        cursor.overlay(overlay, object);
        trace.end(|_| {});
    }
}

/// A place in a pattern or an overlay, together with the place in the value that it applies to.
#[derive(Clone)]
struct Cursor<'a> {
    trace: &'a Trace,
    at: Option<Path>,
    /// What is at `at`. It is null below a key that is not in the policy as written, such as one with a variable.
    written: &'a Value,
    /// How many levels that autogen has added are still to be passed.
    added: usize,
    /// The path from the value that the whole applies to, which is at `base` in the object.
    trail: Path,
    base: Option<Path>,
}

impl<'a> Cursor<'a> {
    fn new(trace: &'a Trace, scope: Scope<'a>, key: &str, is_whole: bool, base: Option<Path>) -> Self {
        let cx = scope.run.cx;
        let at = trace
            .current_loop()
            .or_else(|| scope.run.program.at.path().cloned())
            .map(|path| path.key(key));
        let written = at
            .as_ref()
            .and_then(|at| at.find(&cx.entry.policy.source))
            .unwrap_or(Value::NULL);
        let added = match (is_whole && cx.entry.rule.derived, cx.request.subject().kind()) {
            (false, _) => 0,
            (true, "CronJob") => 4,
            (true, _) => 2,
        };
        Self {
            trace,
            at,
            written,
            added,
            trail: Path::root(),
            base,
        }
    }

    fn heading(&self) -> Step {
        Step {
            at: self.at.clone(),
            ..Step::new(Kind::Pattern, self.at.as_ref().map(label).unwrap_or_default())
        }
    }

    fn written_entry(&self, index: usize) -> Self {
        let at = self.at.as_ref().map(|at| {
            if self.written.is_null() {
                at.clone()
            } else {
                at.index(index)
            }
        });
        Self {
            at,
            written: &self.written[index],
            ..self.clone()
        }
    }

    fn entry(&self, written: usize, index: usize) -> Self {
        Self {
            trail: self.trail.index(index),
            ..self.written_entry(written)
        }
    }

    /// `spelled` is the key in the policy, with its anchor.
    fn member(&self, spelled: &str, key: &str) -> Self {
        let inner = Self {
            trail: self.trail.key(key),
            ..self.clone()
        };
        match (
            self.added,
            self.written.entries().find(|(key, _)| key.trim() == spelled),
        ) {
            (0, Some((key, written))) => Self {
                at: self.at.as_ref().map(|at| at.key(key.clone())),
                written,
                ..inner
            },
            (0, None) => Self {
                written: Value::NULL,
                ..inner
            },
            (added, _) => Self {
                added: added - 1,
                ..inner
            },
        }
    }

    /// An anchor's step has its `mark`, such as `=`.
    fn step(&self, mark: Option<&str>, holds: bool, value: &Value) -> Step {
        let (kind, text) = match (mark, self.trail.steps()) {
            (Some(mark), [parent @ .., pintle_value::Step::Key(key)]) => (
                Kind::Anchor,
                parent.iter().cloned().collect::<Path>().key(spell(Some(mark), key)),
            ),
            _ => (Kind::Leaf, self.trail.clone()),
        };
        Step {
            holds: Some(holds),
            expected: Some(self.written.clone()),
            value: Some(value.clone()),
            at: self.at.clone(),
            field: self
                .base
                .as_ref()
                .map(|base| base.steps().iter().chain(self.trail.steps()).cloned().collect()),
            ..Step::new(kind, text.to_string())
        }
    }

    /// `is_violation` says that everything around this has failed, so that a mismatch here is a reason for that.
    fn value(&self, pattern: &Pattern, value: &Value, is_violation: bool) {
        let checked = pattern::check(pattern, value);
        let is_violation = is_violation && fails(&checked);
        match (pattern, value) {
            (Pattern::Map(members), Value::Object(object)) => {
                _ = members.iter().all(|member| self.fields(member, object, is_violation));
            }
            (Pattern::Each(entry), Value::Array(items)) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.entry(0, index).value(entry, item, is_violation));
            }
            (Pattern::Positional(entries), Value::Array(items)) if (1..=items.len()).contains(&entries.len()) => {
                for (index, (entry, item)) in entries.iter().zip(items).enumerate() {
                    self.entry(index, index).value(entry, item, is_violation);
                }
            }
            _ => self.trace.note(Step {
                violates: is_violation,
                ..filled(self.step(None, checked.is_ok(), value), pattern)
            }),
        }
    }

    /// Gives false if the member skips those after it.
    fn fields(&self, member: &Member, object: &Object, is_violation: bool) -> bool {
        let checked = pattern::check_member(member, object);
        let (name, mut found): (&str, Vec<(&str, _)>) = match &member.key {
            Key::Exact(key) => (
                key,
                object
                    .get(key)
                    .map(|value| (key.as_str(), Some(value)))
                    .into_iter()
                    .collect(),
            ),
            Key::Like(wildcard) => {
                let covered = object.iter().filter(|(key, _)| wildcard.matches(key));
                (
                    wildcard.as_str(),
                    covered.map(|(key, value)| (key.as_str(), Some(value))).collect(),
                )
            }
        };
        found.extend(found.is_empty().then_some((name, None)));
        for (key, value) in found {
            let cursor = self.member(&spell(mark(&member.check), name), key);
            cursor.field(&member.check, key, value, is_violation && fails(&checked));
        }
        checked.is_ok() || fails(&checked) || matches!(member.check, Check::Equality(_))
    }

    fn field(&self, wanted: &Check, key: &str, value: Option<&Value>, is_violation: bool) {
        let checked = pattern::check_field(wanted, key, value);
        let is_violation = is_violation && fails(&checked);
        let step = self.step(mark(wanted), checked.is_ok(), value.unwrap_or(Value::NULL));
        match (wanted, value) {
            (Check::Matches(pattern), _) => self.value(pattern, value.unwrap_or(Value::NULL), is_violation),
            (Check::Conditional(pattern) | Check::Global(pattern) | Check::Equality(pattern), Some(value)) => {
                self.anchor(step, pattern, value, is_violation);
            }
            (Check::Negation, _) => self.trace.note(Step {
                expected: Some(Value::Null),
                violates: is_violation,
                ..step
            }),
            _ => self.trace.note(Step {
                violates: is_violation,
                ..step
            }),
        }
    }

    fn anchor(&self, step: Step, pattern: &Pattern, value: &Value, is_violation: bool) {
        if matches!(pattern, Pattern::Scalar(_)) {
            self.trace.note(Step {
                violates: is_violation,
                ..filled(step, pattern)
            });
        } else if self.trace.begin(Step {
            expected: None,
            value: None,
            ..step
        }) {
            self.value(pattern, value, is_violation);
            self.trace.end(|_| {});
        }
    }

    fn overlay(&self, overlay: &Overlay, value: &Value) {
        match overlay {
            Overlay::Map(map) => self.map(map, value),
            Overlay::List(list) => {
                self.entries(list, |list| &list.required, value);
                self.entries(list, |list| &list.anchored, value);
            }
            Overlay::Remove | Overlay::Scalar(_) => {}
        }
    }

    /// Tries each of the list's entries of one sort on each item of the value.
    fn entries(&self, list: &ListOverlay, sort: fn(&ListOverlay) -> &[MapOverlay], value: &Value) {
        let is_of_sort = |written: &Value| match Overlay::new(&Value::array([written])) {
            Overlay::List(alone) => !sort(&alone).is_empty(),
            _ => false,
        };
        let mut places = self
            .written
            .items()
            .iter()
            .enumerate()
            .filter(|(_, written)| is_of_sort(written));
        for entry in sort(list) {
            let written = places.next().map_or(0, |(index, _)| index);
            value
                .items()
                .iter()
                .enumerate()
                .for_each(|(index, item)| self.entry(written, index).map(entry, item));
        }
    }

    fn map(&self, map: &MapOverlay, value: &Value) {
        for guard in &map.guards {
            let mark = Some(if guard.is_global { "<" } else { "" });
            let found = &value[guard.key.as_str()];
            let holds = merge::holds(guard, value.as_object().unwrap_or(Object::EMPTY));
            let cursor = self.member(&spell(mark, &guard.key), &guard.key);
            match (&guard.pattern, cursor.step(mark, holds, found)) {
                (Some(pattern), step) if !found.is_null() => cursor.anchor(step, pattern, found, false),
                (_, step) => self.trace.note(step),
            }
            if !holds {
                return;
            }
        }
        for field in &map.fields {
            let mark = field.only_if_absent.then_some("+");
            let found = value.get(&field.key);
            let cursor = self.member(&spell(mark, &field.key), &field.key);
            if field.only_if_absent {
                let step = cursor.step(mark, found.is_none(), found.unwrap_or(Value::NULL));
                self.trace.note(Step {
                    expected: Some(Value::Null),
                    ..step
                });
            }
            if !(field.only_if_absent && found.is_some()) {
                cursor.overlay(&field.value, found.unwrap_or(Value::NULL));
            }
        }
    }
}

/// A scalar of a pattern has its variables filled in, unlike what is written.
fn filled(step: Step, pattern: &Pattern) -> Step {
    match pattern {
        Pattern::Scalar(leaf) => Step {
            expected: Some(leaf.source.clone()),
            ..step
        },
        _ => step,
    }
}

fn fails(checked: &Checked<'_>) -> bool {
    checked.as_ref().is_err_and(|mismatch| !mismatch.is_skip())
}

fn mark(check: &Check) -> Option<&'static str> {
    match check {
        Check::Matches(_) | Check::Present => None,
        Check::Conditional(_) => Some(""),
        Check::Global(_) => Some("<"),
        Check::Equality(_) => Some("="),
        Check::Existence(_) => Some("^"),
        Check::Negation => Some("X"),
    }
}

fn spell(mark: Option<&str>, name: &str) -> String {
    mark.map_or_else(|| name.into(), |mark| format!("{mark}({name})"))
}
