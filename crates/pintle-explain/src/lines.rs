//! A rule's steps as the user gets them: masked, placed in files, and with each said once.

use pintle_engine::trace::{Kind, RuleTrace, Step};
use pintle_value::{Path, Step as Segment, Value};
use serde::Serialize;

use crate::locations::{self, Document, Documents, Location};
use crate::{as_written, exceptions, wording};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum LineKind {
    Match,
    Clause,
    Exception,
    Variable,
    #[default]
    Expression,
    Conditions,
    Condition,
    Foreach,
    Element,
    Pattern,
    Field,
    Anchor,
    Object,
    Finding,
}

#[derive(Default, Serialize)]
pub struct Line {
    pub kind: LineKind,
    /// The variable, or the entry of the policy, that `text` belongs to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The number of the violation that this step is, counting from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violation: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Line>,
}

#[derive(Serialize)]
pub struct Violation {
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub policy: Location,
    pub resource: Location,
}

/// Turns the steps of one rule into lines, and collects its violations.
pub(crate) struct LineBuilder<'a> {
    pub(crate) rule_trace: &'a RuleTrace,
    pub(crate) documents: &'a Documents<'a>,
    pub(crate) policy: &'a Document<'a>,
    pub(crate) resource: &'a Document<'a>,
    /// `None` if the rule does not fail, so that nothing is a violation.
    pub(crate) violations: Option<Vec<Violation>>,
}

/// What a step inherits from the steps that it is nested in.
#[derive(Clone, Copy)]
struct Enclosing<'a> {
    document: &'a Document<'a>,
    /// The text of the CEL expression.
    expression: &'a str,
    field: Option<&'a Path>,
}

impl LineBuilder<'_> {
    pub(crate) fn lines(&mut self) -> Vec<Line> {
        let rule_trace = self.rule_trace;
        let mut lines = self.list(
            &rule_trace.steps,
            Enclosing {
                document: self.policy,
                expression: "",
                field: None,
            },
        );
        if rule_trace.entry.rule.derived {
            as_written::undo_autogen(&rule_trace.entry, &mut lines);
        }
        if self.violations.is_some() {
            lines.extend(exceptions::for_other_rules(&rule_trace.entry, self.documents));
        }
        if rule_trace.matched && !rule_trace.is_cut {
            lines.extend(self.unread());
        }
        lines
    }

    /// Variables are computed when they are first read, so one that is never read has no value.
    fn unread(&self) -> Vec<Line> {
        let rule = self.rule_trace.entry.policy.path_of(&self.rule_trace.entry.rule);
        let lists = [
            rule.key("context"),
            rule.key("variables"),
            rule.key("validate").key("cel").key("variables"),
        ];
        let count = |list: &Path| list.find(self.policy.value).map_or(0, |list| list.items().len());
        let declared = lists
            .iter()
            .flat_map(|list| (0..count(list)).map(|index| list.index(index)));
        let read = || {
            self.rule_trace
                .steps
                .iter()
                .flat_map(Step::walk)
                .filter_map(|step| step.at.as_ref())
        };
        let unread = declared.filter(|path| !read().any(|at| at.steps().starts_with(path.steps())));
        let line = |path: Path| Line {
            kind: LineKind::Variable,
            name: variable_name(&path, self.policy.value),
            note: Some("never read"),
            policy: Some(self.policy.locate(&path, None)),
            ..Line::default()
        };
        unread.map(line).collect()
    }

    fn list(&mut self, steps: &[Step], enclosing: Enclosing<'_>) -> Vec<Line> {
        let mut lines = Vec::new();
        // The field that the present loop goes through, and its elements so far.
        let mut list = None;
        let mut elements = Vec::new();
        // After a check has failed, a rule reads variables only for its message, unless it has report properties.
        let is_plain = self
            .rule_trace
            .verdicts
            .iter()
            .all(|verdict| verdict.properties.is_empty());
        let mut has_failed = false;
        for step in steps {
            let is_implied = as_written::is_implied(step, enclosing.document.value);
            if is_implied && step.holds == Some(true) {
                continue;
            }
            let mut field = step.field.clone();
            if let (Kind::Element, Some(element)) = (&step.kind, &step.value) {
                field =
                    field.or_else(|| locations::element(self.rule_trace.request.subject(), list?, &elements, element));
                elements.push(element);
            } else if matches!(step.kind, Kind::Loop) || elements.is_empty() {
                list = step.walk().find_map(|step| step.field.as_ref());
                elements.clear();
            }
            let inherited = if matches!(step.kind, Kind::Element) {
                field.as_ref().or(list)
            } else {
                None
            };
            let mut line = self.line(
                step,
                field.as_ref(),
                Enclosing {
                    field: inherited.or(enclosing.field),
                    ..enclosing
                },
            );
            if has_failed && is_plain && line.name.is_empty() && matches!(step.kind, Kind::Query) {
                line.name = "message".into();
            }
            match &step.kind {
                _ if is_implied => line.note = Some("by default"),
                Kind::Exception(it) if step.holds == Some(true) => {
                    line.note = exceptions::partial_note(it, &self.rule_trace.entry)
                }
                _ => {}
            }
            has_failed |= matches!(step.kind, Kind::Conditions | Kind::Pattern) && step.walk().any(|it| it.violates);
            // An overlay without anchors has nothing to show but its diff.
            if line.kind != LineKind::Pattern || !line.steps.is_empty() {
                lines.push(line);
            }
        }
        lines
    }

    fn line(&mut self, step: &Step, field: Option<&Path>, enclosing: Enclosing<'_>) -> Line {
        let enclosing = match &step.kind {
            Kind::Exception(it) => Enclosing {
                document: self.documents.exception(it).unwrap_or(self.policy),
                ..enclosing
            },
            Kind::Variable => Enclosing {
                document: self.policy,
                ..enclosing
            },
            Kind::Cel => Enclosing {
                expression: &step.text,
                ..enclosing
            },
            _ => enclosing,
        };
        let (kind, name) = classify(step, enclosing.document.value);
        let secrecy = &self.rule_trace.secrecy;
        let mask = |text: &str| secrecy.mask(text).into_owned();
        let mut line = Line {
            kind,
            text: if name == step.text || matches!(step.kind, Kind::Cel) {
                String::new()
            } else {
                mask(&step.text)
            },
            name,
            holds: step.holds,
            expected: step.expected.as_ref().map(|value| secrecy.mask_value(value)),
            value: step.value.as_ref().map(|value| secrecy.mask_value(value)),
            error: step.error.as_deref().map(mask),
            note: step.note,
            policy: step.at.as_ref().map(|at| match step.offset {
                Some(offset) => enclosing
                    .document
                    .locate_in_expression(at, enclosing.expression, offset),
                None => enclosing.document.locate(at, None),
            }),
            field: field.map(Path::to_string),
            ..Line::default()
        };
        if step.violates
            && let Some(violations) = &mut self.violations
        {
            let field = field.or(enclosing.field).cloned().unwrap_or_default();
            let written = step.at.as_ref().and_then(|at| at.find(enclosing.document.value));
            violations.push(Violation {
                description: wording::as_violation(&line, written.unwrap_or(Value::NULL)),
                message: step.message.as_deref().map(mask),
                policy: line.policy.clone().unwrap_or_default(),
                resource: self.resource.locate_field(&field, self.rule_trace.request.subject()),
            });
            line.violation = Some(violations.len());
        }
        line.steps = self.list(&step.steps, enclosing);
        line.merged_with_only_step()
    }
}

impl Line {
    /// Joins a line with its first step where that says the same, as a variable's only expression does.
    fn merged_with_only_step(mut self) -> Self {
        let [only] = self.steps.as_slice() else { return self };
        let is_same = (&only.value, only.holds) == (&self.value, self.holds);
        let defines = self.text.is_empty() && only.kind == LineKind::Expression && only.name.is_empty();
        let refers = self.kind == LineKind::Expression && only.kind == LineKind::Variable && only.name == self.text;
        let Some(only) = self.steps.pop_if(|_| is_same && (defines || refers)) else {
            return self;
        };
        let violation = self.violation.or(only.violation);
        if refers {
            return Self { violation, ..only };
        }
        Self {
            kind: self.kind,
            name: self.name,
            policy: self.policy,
            violation,
            ..only
        }
    }
}

/// A step's kind, and the name of the variable or of the entry of the policy that it is.
fn classify(step: &Step, document: &Value) -> (LineKind, String) {
    let segments = step.at.as_ref().map(Path::steps).unwrap_or_default();
    let last_entry = segments
        .iter()
        .rposition(|segment| matches!(segment, Segment::Index(_)));
    let entry: Path = segments
        .iter()
        .take(last_entry.map_or(0, |index| index + 1))
        .cloned()
        .collect();
    let label = || {
        let tail: Path = segments
            .iter()
            .skip(last_entry.unwrap_or_default().saturating_sub(1))
            .cloned()
            .collect();
        let name = entry
            .find(document)
            .and_then(|entry| entry["name"].as_str())
            .map(|name| format!(" {name}"));
        format!(
            "{}{}",
            tail.to_string().trim_end_matches(".expression"),
            name.unwrap_or_default()
        )
    };
    let kind = match step.kind {
        Kind::Cel if is_cel_variable(&entry) => return (LineKind::Variable, variable_name(&entry, document)),
        Kind::Cel => return (LineKind::Expression, label()),
        Kind::Condition => return (LineKind::Condition, label()),
        Kind::Variable => return (LineKind::Variable, step.text.clone()),
        Kind::Loop => return (LineKind::Foreach, step.text.clone()),
        Kind::Match => LineKind::Match,
        Kind::Clause => LineKind::Clause,
        Kind::Exception(_) => LineKind::Exception,
        Kind::Query | Kind::Conjunction | Kind::Expression => LineKind::Expression,
        Kind::Conditions => LineKind::Conditions,
        Kind::Element => LineKind::Element,
        Kind::Pattern => LineKind::Pattern,
        Kind::Leaf => LineKind::Field,
        Kind::Anchor => LineKind::Anchor,
        Kind::Object => LineKind::Object,
        Kind::Finding => LineKind::Finding,
    };
    (kind, String::new())
}

fn is_cel_variable(entry: &Path) -> bool {
    matches!(entry.steps(), [.., Segment::Key(list), _] if list == "variables")
}

/// The name by which expressions read the variable that is declared at a path.
fn variable_name(entry: &Path, policy: &Value) -> String {
    let name = entry.find(policy).map_or("", |entry| entry["name"].text());
    if is_cel_variable(entry) {
        format!("variables.{name}")
    } else {
        name.into()
    }
}
