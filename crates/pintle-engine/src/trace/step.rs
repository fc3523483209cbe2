//! The steps that a trace is made of.

use std::fmt::Display;
use std::sync::Arc;

use pintle_policy::{Exception, SourcePath};
use pintle_value::{Path, Str, Value};

/// One thing that a rule looked at, and what it found.
#[derive(Clone, Debug)]
pub struct Step {
    pub kind: Kind,
    /// What the policy calls it.
    pub text: String,
    /// `None` if it is no question, or was not answered.
    pub holds: Option<bool>,
    /// What the policy asks for.
    pub expected: Option<Value>,
    /// What was found or computed.
    pub value: Option<Value>,
    pub error: Option<String>,
    pub note: Option<&'static str>,
    /// Whether it is a reason for the rule to fail.
    pub violates: bool,
    /// What the policy says of that violation.
    pub message: Option<Str>,
    /// Its place in the policy. Within an exception it is a place in that, unless it is within a variable too.
    pub at: Option<Path>,
    /// For a part of a CEL expression, where it starts in the text of the [`Kind::Cel`] around it.
    pub offset: Option<usize>,
    /// The part of the object that it is about, which need not exist.
    pub field: Option<Path>,
    /// The variables that a query has read so far, from which its `field` is found when it ends.
    pub(crate) inputs: Vec<(Str, Value)>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// `match`, `exclude`, `matchConstraints`, or one of their entries.
    Match,
    /// One of their fields, such as `kinds`.
    Clause,
    Exception(Arc<Exception>),
    /// A context entry, where it is first read.
    Variable,
    /// A JMESPath expression.
    Query,
    /// `preconditions`, `deny` or `conditions`.
    Conditions,
    /// It compares `value` with `expected` by the operator in `text`.
    Condition,
    /// The list of a `foreach`.
    Loop,
    /// One turn of a `foreach` or of a CEL loop.
    Element,
    /// `pattern`, an entry of `anyPattern`, or `patchStrategicMerge`.
    Pattern,
    /// A leaf of a pattern.
    Leaf,
    Anchor,
    /// A whole CEL expression.
    Cel,
    /// A part of one that is false if any of its own parts is.
    Conjunction,
    /// Any other part of one.
    Expression,
    /// The work on one target, or with one parameter object.
    Object,
    /// What a check of images, Pod security or assertions has found.
    Finding,
}

impl Step {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            holds: None,
            expected: None,
            value: None,
            error: None,
            note: None,
            violates: false,
            message: None,
            at: None,
            offset: None,
            field: None,
            inputs: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// A step that is named after the end of its path.
    pub(crate) fn named_by(kind: Kind, source_path: &SourcePath) -> Self {
        Self::new(kind, source_path.path().map(label).unwrap_or_default()).at(source_path)
    }

    /// The work on another object than the request's.
    pub(crate) fn about(role: &str, object: &Value) -> Self {
        let separator = if object.namespace().is_empty() { "" } else { "/" };
        let text = format!(
            "{role} {} {}{separator}{}",
            object.kind(),
            object.namespace(),
            object.name()
        );
        Self::new(Kind::Object, text)
    }

    pub(crate) fn at(self, source_path: &SourcePath) -> Self {
        Self {
            at: source_path.path().cloned(),
            ..self
        }
    }

    pub(crate) fn answer(&mut self, answer: Result<bool, impl Display>) {
        match answer {
            Ok(holds) => self.holds = Some(holds),
            Err(error) => self.error = Some(error.to_string()),
        }
    }

    pub(crate) fn set_result(&mut self, result: Result<&Value, impl Display>) {
        match result {
            Ok(value) => self.value = Some(value.clone()),
            Err(error) => self.error = Some(error.to_string()),
        }
    }

    /// This step and all within it, each before its own.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|step| pending.extend(step.steps.iter().rev())))
    }

    /// Makes it a violation, of the innermost field that it has read.
    pub(crate) fn mark_violation(&mut self) {
        self.violates = true;
        let fields = self.walk().filter_map(|step| step.field.as_ref());
        self.field = fields
            .min_by_key(|field| std::cmp::Reverse(field.steps().len()))
            .cloned();
    }

    pub(super) fn set_message(&mut self, message: &Str) {
        if self.violates {
            self.message.get_or_insert_with(|| message.clone());
        }
        self.steps.iter_mut().for_each(|step| step.set_message(message));
    }
}

/// The last key of a path, with the indexes after it: `any[0]`.
pub(crate) fn label(path: &Path) -> String {
    let last_key = path
        .steps()
        .iter()
        .rposition(|step| matches!(step, pintle_value::Step::Key(_)));
    path.steps()
        .iter()
        .skip(last_key.unwrap_or_default())
        .cloned()
        .collect::<Path>()
        .to_string()
}
