use jiff::Timestamp;
use pintle_api::Problems;
use pintle_value::{Path, Str, Value, Wildcard, format_str};

use crate::matcher::Matcher;
use crate::permissions::{self, Permission};
use crate::{Detail, Family, Id, Reads, cel, classic};

/// A compiled `PolicyException` of either API group.
#[derive(Debug)]
pub struct Exception {
    /// The document that it was compiled from.
    pub source: Value,
    pub exempted: Vec<Exempted>,
    /// Whether it can exempt from namespaced policies outside its own namespace, however it names them. Set it
    /// where an installation keeps all of its exceptions in one namespace.
    pub covers_all_namespaces: bool,
    pub matcher: Matcher,
    /// `None` if it did not compile, in which case it exempts nothing.
    pub guard: Option<Guard>,
    pub reads: Reads,
    /// Whether it also holds in scans.
    pub background: bool,
    /// Whether it only relaxes a rule, which then still runs, instead of skipping it.
    pub partial: bool,
    pub expires: Option<Timestamp>,
    /// Of several exceptions that hold, the one with the highest priority says how the rule is reported.
    pub priority: i64,
    /// Whether an exempted rule is reported as `pass` and not as `skip`.
    pub reports_pass: bool,
    /// What its author is checked for, in all namespaces.
    pub permissions: Vec<Permission>,
    pub problems: Problems,
}

/// The rules that an exception is for.
#[derive(Clone, Debug)]
pub struct Exempted {
    /// Where the exception names them.
    pub at: Path,
    pub family: Family,
    /// As [`Id::key`](crate::Id::key) gives it. The namespace is `*` if the exception names none.
    pub policy: Str,
    pub rules: Vec<Wildcard>,
}

impl Exempted {
    /// Whether a policy is of the kind that is named, whatever its name.
    pub fn is_for_kind_of(&self, policy: &Id) -> bool {
        self.family == policy.kind.family
    }

    /// `covers_namespace` says whether the exception may reach into the policy's namespace.
    fn names_rule(&self, policy: &Id, rule: &str, covers_namespace: bool) -> bool {
        let names_policy = match self.policy.split_once('/') {
            Some((namespace, name)) if policy.kind.namespaced => {
                covers_namespace && policy.name == name && (namespace == "*" || policy.namespace == namespace)
            }
            _ => !policy.kind.namespaced && policy.name == self.policy,
        };
        names_policy && self.is_for_kind_of(policy) && self.rules.iter().any(|name| name.matches(rule))
    }
}

/// An exception's conditions, and what it relaxes, in the language of its front end.
#[derive(Debug)]
pub enum Guard {
    Classic(classic::Guard),
    Cel(cel::Guard),
}

impl Exception {
    /// Whether it exempts only from the Pod Security controls that it lists.
    pub fn lists_pod_security_controls(&self) -> bool {
        matches!(&self.guard, Some(Guard::Classic(guard)) if !guard.pod_security.is_empty())
    }

    /// Checks and compiles a document, or gives `None` if it is not an exception.
    pub fn compile(document: &Value) -> Option<Self> {
        Self::compile_with(document, Detail::Lean)
    }

    pub fn compile_with(document: &Value, detail: Detail) -> Option<Self> {
        let gvk = document.gvk();
        let front_end = match (gvk.group.as_str(), gvk.kind.as_str()) {
            ("kyverno.io", "PolicyException") => classic::compile_exception,
            ("policies.kyverno.io", "PolicyException") => cel::compile_exception,
            _ => return None,
        };
        let mut exception = Self {
            source: document.clone(),
            exempted: Vec::new(),
            covers_all_namespaces: gvk.group == "kyverno.io" || document.namespace().is_empty(),
            matcher: Matcher::EVERYTHING,
            guard: None,
            reads: Reads::empty(),
            background: true,
            partial: false,
            expires: None,
            priority: 0,
            reports_pass: false,
            permissions: permissions::of_exception(document),
            problems: Problems::default(),
        };
        front_end(&mut exception, detail);
        Some(exception)
    }

    pub(crate) fn is_classic(&self) -> bool {
        self.source.gvk().group == "kyverno.io"
    }

    pub(crate) fn names_rule(&self, policy: &Id, rule: &str) -> bool {
        let covers_namespace = self.covers_all_namespaces || policy.namespace == self.source.namespace();
        self.exempted
            .iter()
            .any(|it| it.names_rule(policy, rule, covers_namespace))
    }

    /// `namespace/name`, or the name alone if the document has no namespace.
    pub fn key(&self) -> Str {
        match self.source.namespace() {
            "" => self.source.name().into(),
            namespace => format_str!("{namespace}/{}", self.source.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_cel_exception_reaches_another_namespace_only_from_the_one_for_exceptions() {
        let document = |kind: &str, namespace: &str, spec: Value| {
            let metadata = json!({"name": "p", "namespace": namespace});
            json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let kind = "NamespacedValidatingPolicy";
        let policy = Id::of(&document(kind, "team-b", Value::Null)).unwrap();
        for name in ["p", "team-b/p", "*/p"] {
            let exempts = |namespace, is_the_only_namespace| {
                let spec = json!({"policyRefs": [{"kind": kind, "name": name}]});
                let mut exception = Exception::compile(&document("PolicyException", namespace, spec)).unwrap();
                exception.covers_all_namespaces |= is_the_only_namespace;
                exception.names_rule(&policy, "")
            };
            assert!(exempts("team-b", false) && exempts("ops", true), "{name}");
            assert!(!exempts("team-a", false), "{name}");
        }
    }
}
