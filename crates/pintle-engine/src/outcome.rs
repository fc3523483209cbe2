//! The results of rules, and the changes that they ask for.

use std::fmt;
use std::sync::Arc;

use pintle_policy::matcher::ApiType;
use pintle_policy::{Actions, Exception, Policy, Rule};
use pintle_value::{Path, Str, Value};

use crate::{Reason, Secrecy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Status {
    Pass,
    Fail,
    /// A failure of a policy that is not scored. Only [`Outcome::reported`] gives it.
    Warn,
    /// The rule could not be evaluated, which says nothing about the object.
    Error,
    Skip,
}

impl Status {
    pub const ALL: [Self; 5] = [Self::Pass, Self::Fail, Self::Warn, Self::Error, Self::Skip];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Warn => "warn",
            Self::Error => "error",
            Self::Skip => "skip",
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What one rule said about one request, or about one target.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub policy: Arc<Policy>,
    pub rule: Arc<Rule>,
    /// What a failure leads to for this request, after overrides. Empty for rules that do not check.
    pub actions: Actions,
    /// Its messages are masked already. Its effect is not.
    pub verdict: Verdict,
    /// Masks whatever else is said about the effect, such as the API server's refusal to store it.
    pub secrecy: Secrecy,
}

impl Outcome {
    pub fn status(&self) -> Status {
        self.verdict.status
    }

    /// The objects that the rule would create, if it passed.
    pub fn generated(&self) -> &[Generated] {
        if self.status() == Status::Pass {
            self.verdict.effect.generated()
        } else {
            &[]
        }
    }

    /// The name under which users see the rule.
    pub fn rule_name(&self) -> &str {
        self.verdict.label.unwrap_or(&self.rule.name)
    }

    /// Whether the policy's failures count as such in reports.
    pub fn is_scored(&self) -> bool {
        self.policy.source.annotations()["policies.kyverno.io/scored"] != "false"
    }

    /// The status as reports give it.
    pub fn reported(&self) -> Status {
        if self.status() == Status::Fail && !self.is_scored() {
            Status::Warn
        } else {
            self.status()
        }
    }
}

/// The part of an outcome that a rule's program decides.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub status: Status,
    /// Why the status is `skip` or `error`. Decide by this, and never by the message.
    pub reason: Option<Reason>,
    /// In Kyverno's wording. Messages of passes are built when the policy is compiled.
    pub message: Str,
    /// What reports show as the rule, such as `exception`, for the kinds whose rules have no names.
    pub label: Option<&'static str>,
    pub violation: Option<Box<Violation>>,
    /// The position of the CEL validation that failed, or could not be evaluated.
    pub validation_index: Option<usize>,
    /// Further facts for reports and audit annotations.
    pub properties: Vec<(Str, Str)>,
    /// The exceptions that skipped or relaxed the rule.
    pub exceptions: Vec<Arc<Exception>>,
    pub effect: Effect,
}

impl Verdict {
    pub fn new(status: Status, message: impl Into<Str>) -> Self {
        Self {
            status,
            reason: None,
            message: message.into(),
            label: None,
            violation: None,
            validation_index: None,
            properties: Vec::new(),
            exceptions: Vec::new(),
            effect: Effect::None,
        }
    }

    pub fn pass(message: impl Into<Str>) -> Self {
        Self::new(Status::Pass, message)
    }

    pub fn fail(message: impl Into<Str>) -> Self {
        Self::new(Status::Fail, message)
    }

    pub fn error(cause: impl fmt::Display) -> Self {
        Self::new(Status::Error, cause.to_string()).because(Reason::Evaluation)
    }

    pub fn skip(reason: Reason, message: impl Into<Str>) -> Self {
        Self::new(Status::Skip, message).because(reason)
    }

    #[must_use]
    pub fn because(self, reason: Reason) -> Self {
        Self {
            reason: Some(reason),
            ..self
        }
    }

    /// Gives `error` if a mutation changes its target's type, namespace or name. That would be a write to another
    /// object, which the rule has not matched and may have no permission for.
    pub(crate) fn refuse_renamed_target(&mut self) {
        let Effect::Target(target) = &mut self.effect else {
            return;
        };
        let identity = |it: &Value| [it.api_version(), it.kind(), it.namespace(), it.name()].map(Str::new);
        if identity(&target.before) != identity(&target.after) {
            target.after = target.before.clone();
            self.status = Status::Error;
            self.reason = Some(Reason::Evaluation);
            self.message =
                Str::new_static("a mutation cannot change the apiVersion, kind, namespace or name of its target");
        }
    }

    /// Gives `skip` in place of a change to the request's object.
    pub(crate) fn undo_mutation(&mut self) {
        if matches!(self.effect, Effect::Patched(_)) {
            *self = Self::skip(Reason::Undone, "undone, since a later rule of the policy gave an error");
        }
    }

    #[must_use]
    pub fn with_effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }
}

/// Where and how an object failed a check.
#[derive(Clone, Debug, Default)]
pub struct Violation {
    /// The place in the object, if the check names one.
    pub path: Path,
    pub expected: Value,
    pub actual: Value,
    /// The `Status` reason that the policy asks for in a denial, such as `Forbidden`.
    pub reason: Option<Str>,
    /// The Pod Security controls that fail, each with the image of a container at fault, or `None` for the Pod itself.
    pub controls: Vec<(&'static str, Option<Str>)>,
    /// Whether the policy's `messageExpression` gave an error, which the message then is.
    pub has_message_error: bool,
}

/// What a rule wants done. The engine only describes it; the caller does it.
#[derive(Clone, Debug, Default)]
pub enum Effect {
    #[default]
    None,
    /// The request's object, after this rule.
    Patched(Value),
    /// Every object that should exist for this rule and trigger.
    Generated(Vec<Generated>),
    /// What could be worked out in spite of an error, or of an object that was looked for and does not exist.
    PartlyGenerated(Box<PartlyGenerated>),
    /// The verdict is about this stored object. A rule gives one verdict for each of its targets.
    Target(Box<Target>),
}

impl Effect {
    /// The objects that are to be generated, whether or not they are all.
    pub fn generated(&self) -> &[Generated] {
        match self {
            Self::Generated(all) => all,
            Self::PartlyGenerated(partial) => &partial.generated,
            Self::None | Self::Patched(_) | Self::Target(_) => &[],
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct PartlyGenerated {
    pub generated: Vec<Generated>,
    /// The objects that the rule asked for by name and that do not exist, each with only its type and name.
    pub missing_sources: Vec<Value>,
    /// Whether every failure was that of a missing source.
    pub lacks_only_sources: bool,
    /// Whether `generated` and the copies of the missing sources together are all that the rule wants.
    pub is_otherwise_whole: bool,
}

impl PartlyGenerated {
    pub(crate) fn name(api: &ApiType, namespace: &str, name: &str) -> Value {
        let metadata = Value::object([
            ("namespace", if api.namespaced { namespace } else { "" }),
            ("name", name),
        ]);
        Value::object([
            ("apiVersion", api.api_version().into()),
            ("kind", api.kind.clone().into()),
            ("metadata", metadata),
        ])
    }

    /// Adds this to the verdict of the first failure.
    pub(crate) fn explain(self, failure: Verdict) -> Verdict {
        let failure = if self.lacks_only_sources {
            failure.because(Reason::SourceMissing)
        } else {
            failure
        };
        failure.with_effect(Effect::PartlyGenerated(Box::new(self)))
    }
}

#[derive(Clone, Debug)]
pub struct Generated {
    /// With its type, name and namespace, but without the labels that record its origin.
    pub object: Value,
    /// The stored object that it is a copy of.
    pub source: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct Target {
    /// Where to write it, which may be a subresource.
    pub api: ApiType,
    pub before: Value,
    /// Equal to `before` unless the status is `pass`.
    pub after: Value,
}
