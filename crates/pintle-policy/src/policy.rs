use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use pintle_api::Problems;
use pintle_value::{Path, Str, Value, format_str};

use crate::matcher::{Matcher, Payload, TypePattern};
use crate::permissions::{self, Permission};
use crate::{Action, Detail, Family, Kind, Phase, cel, classic, document};

/// Names a policy. Policies run in the order of their ids.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id {
    pub kind: Kind,
    /// Empty for a cluster-wide policy.
    pub namespace: Str,
    pub name: Str,
}

impl Id {
    /// The id of a document, if it is a policy. A namespaced one that names no namespace is in `default`.
    pub fn of(document: &Value) -> Option<Self> {
        let kind = Kind::of(document)?;
        let namespace = match document.namespace() {
            _ if !kind.namespaced => "",
            "" => "default",
            namespace => namespace,
        };
        Some(Self {
            kind,
            namespace: namespace.into(),
            name: document.name().into(),
        })
    }

    /// `name` or `namespace/name`, as reports, exceptions and UpdateRequests refer to a policy.
    pub fn key(&self) -> Str {
        if self.namespace.is_empty() {
            self.name.clone()
        } else {
            format_str!("{}/{}", self.namespace, self.name)
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

/// A compiled policy of any kind.
#[derive(Clone, Debug)]
pub struct Policy {
    pub id: Id,
    /// The document that it was compiled from.
    pub source: Value,
    pub settings: Settings,
    /// The author's rules, and those that autogen derived from them.
    pub rules: Vec<Arc<Rule>>,
    /// What `status.autogen` shows.
    pub autogen: Value,
    /// With an error here the policy is refused at admission; if it is already stored, it is not Ready.
    pub problems: Problems,
    /// What a namespaced policy's author is checked for, and all that it may do. Empty for a cluster-wide one.
    pub permissions: Vec<Permission>,
    /// Whether the objects that it mutates or generates may hold what it has looked up in a Secret.
    pub may_copy_secrets: bool,
    /// The types that its background work may write. A kind that is computed counts as every kind.
    pub written_types: Vec<TypePattern>,
    pub(crate) detail: Detail,
}

impl Policy {
    /// Where a rule is written: the whole `spec`, for the kinds that have no named rules.
    pub fn path_of(&self, rule: &Rule) -> Path {
        let names = || {
            self.source["spec"]["rules"]
                .items()
                .iter()
                .map(|rule| rule["name"].text())
        };
        // Autogen shortens a name that its prefix makes too long.
        let shortened = || names().position(|name| name.starts_with(rule.written_name()));
        let spec = Path::root().key("spec");
        match names().position(|name| name == rule.written_name()).or_else(shortened) {
            Some(index) => spec.key("rules").index(index),
            None => spec,
        }
    }

    /// Whether it has no rule, or none with anything to check, change or make.
    pub fn is_empty(&self) -> bool {
        self.rules
            .iter()
            .all(|rule| matches!(&rule.program, Program::Cel(program) if program.is_empty()))
    }

    /// Whether both have the same `spec`, word for word.
    pub fn has_same_spec(&self, other: &Self) -> bool {
        self.source["spec"] == other.source["spec"]
    }

    /// The cron schedule as its author wrote it. It is empty unless the policy deletes.
    pub fn written_schedule(&self) -> &str {
        self.source["spec"]["schedule"].text()
    }

    /// The length of its `spec` as JSON.
    pub fn size(&self) -> usize {
        self.source["spec"].to_string().len()
    }

    /// The policy with only the rules that decide on requests, each giving `error` for whatever it matches.
    #[must_use]
    pub fn failing(&self, cause: &str) -> Self {
        let decides = |rule: &&Arc<Rule>| {
            matches!(
                rule.action.phase(),
                Phase::Mutate | Phase::VerifyImages | Phase::Validate
            )
        };
        let fail = |rule: &Arc<Rule>| Rule {
            name: rule.name.clone(),
            derived: rule.derived,
            matcher: rule.matcher.clone(),
            action: rule.action.clone(),
            reads: rule.matcher.reads(),
            program: Program::Broken(cause.into()),
        };
        Self {
            rules: self.rules.iter().filter(decides).map(fail).map(Arc::new).collect(),
            ..self.clone()
        }
    }

    /// Calls `visit` with the name, path and value of each field under `spec`. It does not enter the user's own
    /// objects, such as patterns and generated data.
    pub fn visit_fields<'a>(&'a self, visit: impl FnMut(&str, &Path, &'a Value)) {
        document::visit_fields(&self.source, visit);
    }

    /// The path and text of each expression under `validate.cel.expressions` of the rule with this name.
    pub fn embedded_expressions(&self, rule: &str) -> Vec<(Path, &str)> {
        let mut rules = self.source["spec"]["rules"].items().iter().enumerate();
        let Some((index, rule)) = rules.find(|(_, written)| written["name"] == rule) else {
            return Vec::new();
        };
        let rule_path = Path::root().key("spec").key("rules").index(index);
        let list_path = rule_path.key("validate").key("cel").key("expressions");
        let mut expressions = Vec::new();
        for (index, validation) in rule["validate"]["cel"]["expressions"].items().iter().enumerate() {
            for key in ["expression", "messageExpression"] {
                expressions.extend(
                    validation[key]
                        .as_str()
                        .map(|text| (list_path.index(index).key(key), text)),
                );
            }
        }
        expressions
    }

    /// Whether an expression reads the images or values that exceptions allow.
    pub fn reads_exception_allowances(&self) -> bool {
        self.source["spec"].to_string().contains("exceptions.allowed")
    }

    /// Why a cluster refuses to store this policy over `old`, which is null for a new one. That includes what the CLI
    /// would run, such as a DeletingPolicy for bare documents.
    pub fn write_problems(&self, old: &Value, allows_http_in_namespaced_policies: bool) -> Problems {
        let mut problems = crate::check_write(old, &self.source);
        let spec = Path::root().key("spec");
        if self.id.kind.namespaced && !allows_http_in_namespaced_policies && cel::calls_http(self) {
            let cause = "http.* is not allowed in namespaced policies; set --allowHTTPInNamespacedPolicies to enable";
            problems.error(&spec, format_args!("Forbidden: {cause}"));
        }
        if self.id.kind.family == Family::Deleting && self.settings.payload.is_some() {
            let message = "Required value: a matchConstraints with at least one resource rule is required";
            problems.error(&spec.key("matchConstraints"), message);
        }
        problems
    }

    /// Checks and compiles a document, or gives `None` if it is not a policy.
    pub fn compile(document: &Value) -> Option<Self> {
        Self::compile_bound(document, &[])
    }

    /// Like [`Policy::compile`], with the bindings that Kubernetes' own admission policies may have. Bindings of
    /// other policies are ignored.
    pub fn compile_bound(document: &Value, bindings: &[Value]) -> Option<Self> {
        Self::compile_with(document, bindings, Detail::Lean)
    }

    pub fn compile_with(document: &Value, bindings: &[Value], detail: Detail) -> Option<Self> {
        let mut policy = Self {
            id: Id::of(document)?,
            source: document.clone(),
            settings: Settings::default(),
            rules: Vec::new(),
            autogen: Value::Null,
            problems: Problems::default(),
            permissions: Vec::new(),
            may_copy_secrets: false,
            written_types: Vec::new(),
            detail,
        };
        if policy.id.kind.is_classic() {
            classic::compile(&mut policy);
        } else {
            cel::compile(&mut policy, bindings);
        }
        policy.permissions = permissions::of(&policy);
        policy.may_copy_secrets = permissions::may_copy_secrets(&policy);
        policy.written_types = permissions::written_types(&policy);
        Some(policy)
    }
}

/// What holds for all rules of a policy.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether it runs on admission requests.
    pub admission: bool,
    /// Whether scans run it on existing objects.
    pub background: bool,
    pub failure_policy: FailurePolicy,
    pub timeout: Option<Duration>,
    /// Conditions for the API server to evaluate, as `{name, expression}`, before it calls the policy's webhook.
    pub webhook_conditions: Vec<Value>,
    /// Whether the policy ends with its first rule that passes or fails (`applyRules: One`).
    pub first_rule_only: bool,
    /// Whether audited failures and mutations are also told to the client as warnings.
    pub emit_warning: bool,
    /// Whether the properties of its results also go into the API server's audit log.
    pub emit_audit_annotations: bool,
    /// Whether admission leaves the writes of background work alone.
    pub skip_background_requests: bool,
    /// Whether only the validating webhook refuses, though the rule also has work in the mutating one.
    pub decides_on_final_object: bool,
    /// The form of the documents that it takes in place of Kubernetes objects.
    pub payload: Option<Payload>,
    /// What the API server is to match for the policy's webhook. Without them, that follows from the rules.
    pub constraints: Option<cel::WebhookConstraints>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            admission: true,
            background: true,
            failure_policy: FailurePolicy::Fail,
            timeout: None,
            webhook_conditions: Vec::new(),
            first_rule_only: false,
            emit_warning: false,
            emit_audit_annotations: false,
            skip_background_requests: false,
            decides_on_final_object: false,
            payload: None,
            constraints: None,
        }
    }
}

/// What an `error` outcome, or an unreachable webhook, does to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

/// One unit of work: what it applies to, what kind of work it is, and how to do it.
#[derive(Debug)]
pub struct Rule {
    /// Empty for the kinds that have no named rules.
    pub name: Str,
    /// Whether autogen derived it.
    pub derived: bool,
    pub matcher: Matcher,
    pub action: Action,
    pub reads: Reads,
    pub program: Program,
}

impl Rule {
    /// The name that its author gave it, or the rule that autogen derived it from.
    pub fn written_name(&self) -> &str {
        if !self.derived {
            return &self.name;
        }
        let original = self
            .name
            .strip_prefix("autogen-cronjob-")
            .or_else(|| self.name.strip_prefix("autogen-"));
        original.unwrap_or(&self.name)
    }
}

/// The part of a rule that only its front end understands.
#[derive(Debug)]
pub enum Program {
    Classic(Box<classic::Program>),
    Cel(Box<cel::Program>),
    /// The rule did not compile, and gives `error` with this message for whatever it matches.
    Broken(Str),
}

bitflags::bitflags! {
    /// What a rule depends on besides the object. Too many flags only cost time; too few give wrong results.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Reads: u16 {
        /// Anything that may wait for the network, so that the rule must not run on an async thread.
        const OUTSIDE = 1;
        /// Data that is held in memory and changes by itself, such as a global context entry.
        const CACHES = 1 << 1;
        /// The clock, or randomness.
        const VOLATILE = 1 << 2;
        /// The object's Namespace.
        const NAMESPACE = 1 << 3;
        const USER = 1 << 4;
        /// The roles that are bound to the user.
        const ROLES = 1 << 5;
        const OPERATION = 1 << 6;
        const OLD_OBJECT = 1 << 7;
        /// A `resourceVersion`, which differs after each write.
        const RESOURCE_VERSION = 1 << 8;
    }
}
