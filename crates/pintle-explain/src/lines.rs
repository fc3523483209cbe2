//! A rule's steps as the user gets them: masked, placed in files, and with each said once.

use pintle_engine::trace::{Course, Kind, Step};
use pintle_value::{Path, Step as Segment, Value};
use serde::Serialize;

use crate::places::{self, Document, Documents, Place};
use crate::{exceptions, written};

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Sort {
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
    pub kind: Sort,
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
    pub policy: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// Counts from 1.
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
    pub policy: Place,
    pub resource: Place,
}

/// Goes through the steps of one rule.
pub(crate) struct Reader<'a> {
    pub(crate) course: &'a Course,
    pub(crate) documents: &'a Documents<'a>,
    pub(crate) policy: &'a Document<'a>,
    pub(crate) resource: &'a Document<'a>,
    /// `None` if the rule does not fail, so that nothing is a violation.
    pub(crate) violations: Option<Vec<Violation>>,
}

/// What a step takes from those around it.
#[derive(Clone, Copy)]
struct Around<'a> {
    document: &'a Document<'a>,
    /// The text of the CEL expression.
    expression: &'a str,
    field: Option<&'a Path>,
}

impl Reader<'_> {
    pub(crate) fn lines(&mut self) -> Vec<Line> {
        let course = self.course;
        let mut lines = self.list(
            &course.steps,
            Around {
                document: self.policy,
                expression: "",
                field: None,
            },
        );
        if course.entry.rule.derived {
            written::undo_autogen(&course.entry, &mut lines);
        }
        if self.violations.is_some() {
            lines.extend(exceptions::passed_over(&course.entry, self.documents));
        }
        if course.matched && !course.is_cut {
            lines.extend(self.unread());
        }
        lines
    }

    /// Variables are computed when they are first read, so one that is never read has no value.
    fn unread(&self) -> Vec<Line> {
        let rule = self.course.entry.policy.path_of(&self.course.entry.rule);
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
            self.course
                .steps
                .iter()
                .flat_map(Step::walk)
                .filter_map(|step| step.at.as_ref())
        };
        let unread = declared.filter(|path| !read().any(|at| at.steps().starts_with(path.steps())));
        let line = |path: Path| Line {
            kind: Sort::Variable,
            name: variable_name(&path, self.policy.value),
            note: Some("never read"),
            policy: Some(self.policy.place(&path, None)),
            ..Line::default()
        };
        unread.map(line).collect()
    }

    fn list(&mut self, steps: &[Step], around: Around<'_>) -> Vec<Line> {
        let (mut lines, mut list, mut elements) = (Vec::<Line>::new(), None, Vec::new());
        // What a check that has failed still reads is for its message, unless the rule has report properties.
        let is_plain = self.course.verdicts.iter().all(|verdict| verdict.properties.is_empty());
        let mut has_failed = false;
        for step in steps {
            let is_implied = written::is_implied(step, around.document.value);
            if is_implied && step.holds == Some(true) {
                continue;
            }
            let mut field = step.field.clone();
            if let (Kind::Element, Some(element)) = (&step.kind, &step.value) {
                field = field.or_else(|| places::element(self.course.request.subject(), list?, &elements, element));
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
                Around {
                    field: inherited.or(around.field),
                    ..around
                },
            );
            if has_failed && is_plain && line.name.is_empty() && matches!(step.kind, Kind::Query) {
                line.name = "message".into();
            }
            match &step.kind {
                _ if is_implied => line.note = Some("by default"),
                Kind::Exception(it) if step.holds == Some(true) => {
                    line.note = exceptions::remainder(it, &self.course.entry)
                }
                _ => {}
            }
            has_failed |= matches!(step.kind, Kind::Conditions | Kind::Pattern) && step.walk().any(|it| it.violates);
            // An overlay without anchors has nothing to show but its diff.
            if line.kind != Sort::Pattern || !line.steps.is_empty() {
                lines.push(line);
            }
        }
        lines
    }

    fn line(&mut self, step: &Step, field: Option<&Path>, around: Around<'_>) -> Line {
        let around = match &step.kind {
            Kind::Exception(it) => Around {
                document: self.documents.exception(it).unwrap_or(self.policy),
                ..around
            },
            Kind::Variable => Around {
                document: self.policy,
                ..around
            },
            Kind::Cel => Around {
                expression: &step.text,
                ..around
            },
            _ => around,
        };
        let (kind, name) = classify(step, around.document.value);
        let secrecy = &self.course.secrecy;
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
                Some(offset) => around.document.place_in_expression(at, around.expression, offset),
                None => around.document.place(at, None),
            }),
            field: field.map(Path::to_string),
            ..Line::default()
        };
        if let Some(violations) = self.violations.as_mut().filter(|_| step.violates) {
            let field = field.or(around.field).cloned().unwrap_or_default();
            violations.push(Violation {
                description: line.as_violation(
                    step.at
                        .as_ref()
                        .and_then(|at| at.find(around.document.value))
                        .unwrap_or(Value::NULL),
                ),
                message: step.message.as_deref().map(mask),
                policy: line.policy.clone().unwrap_or_default(),
                resource: self.resource.place_of_field(&field, self.course.request.subject()),
            });
            line.violation = Some(violations.len());
        }
        line.steps = self.list(&step.steps, around);
        line.without_echo()
    }
}

impl Line {
    /// Joins a line with its first step where that says the same, as a variable's only expression does.
    fn without_echo(mut self) -> Self {
        let [only] = self.steps.as_slice() else { return self };
        let is_same = (&only.value, only.holds) == (&self.value, self.holds);
        let defines = self.text.is_empty() && only.kind == Sort::Expression && only.name.is_empty();
        let refers = self.kind == Sort::Expression && only.kind == Sort::Variable && only.name == self.text;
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

/// A step's sort, and the name of the variable or of the entry of the policy that it is.
fn classify(step: &Step, document: &Value) -> (Sort, String) {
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
    let sort = match step.kind {
        Kind::Cel if is_cel_variable(&entry) => return (Sort::Variable, variable_name(&entry, document)),
        Kind::Cel => return (Sort::Expression, label()),
        Kind::Condition => return (Sort::Condition, label()),
        Kind::Variable => return (Sort::Variable, step.text.clone()),
        Kind::Loop => return (Sort::Foreach, step.text.clone()),
        Kind::Match => Sort::Match,
        Kind::Clause => Sort::Clause,
        Kind::Exception(_) => Sort::Exception,
        Kind::Query | Kind::Conjunction | Kind::Expression => Sort::Expression,
        Kind::Conditions => Sort::Conditions,
        Kind::Element => Sort::Element,
        Kind::Pattern => Sort::Pattern,
        Kind::Leaf => Sort::Field,
        Kind::Anchor => Sort::Anchor,
        Kind::Object => Sort::Object,
        Kind::Finding => Sort::Finding,
    };
    (sort, String::new())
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
