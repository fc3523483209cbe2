//! Checks the kinds in a `kyverno.io` policy against those that a cluster serves: whether they exist, their scope, and
//! the permissions that background work on them takes.

use pintle_api::Problems;
use pintle_value::{Path, Str, Value};

use crate::matcher::{ApiType, TypePattern};
use crate::{Family, Policy};

#[derive(Debug, Default)]
pub struct KindFindings {
    pub problems: Problems,
    /// What the controller that carries the policy out must be allowed to do.
    pub calls: Vec<ControllerCall>,
    /// Whether a kind was not found, which fresher discovery might change.
    pub has_unknown_kind: bool,
}

/// A call that a policy will have a controller make. An empty namespace or name stands for all.
#[derive(Debug)]
pub struct ControllerCall {
    /// The part of the policy that calls for it.
    pub at: Path,
    pub verb: &'static str,
    pub api: ApiType,
    pub namespace: Str,
    pub name: Str,
}

/// Finds nothing in a policy of the CEL kinds, which name resources as webhooks do.
pub fn check_kinds(policy: &Policy, served: &[ApiType]) -> KindFindings {
    let mut checker = KindChecker {
        policy,
        served,
        findings: KindFindings::default(),
    };
    let spec = SourceField {
        value: &policy.source["spec"],
        path: Path::root().key("spec"),
    };
    match policy.id.kind.family {
        Family::Classic => spec.key("rules").items().for_each(|rule| checker.rule(&rule)),
        Family::Cleanup => checker.cleanup(&spec),
        _ => {}
    }
    checker.findings
}

/// A value in the policy's document, with its path.
#[derive(Clone)]
struct SourceField<'a> {
    value: &'a Value,
    path: Path,
}

impl<'a> SourceField<'a> {
    fn key(&self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            path: self.path.key(key),
        }
    }

    fn items(self) -> impl Iterator<Item = Self> {
        self.value.items().iter().enumerate().map(move |(index, value)| Self {
            value,
            path: self.path.index(index),
        })
    }

    /// The text, or nothing if it depends on the request or stands for many.
    fn literal(&self) -> &'a str {
        Some(self.value.text())
            .filter(|text| !text.contains(['{', '*', '?']))
            .unwrap_or_default()
    }

    /// The `resources` blocks of a `match`.
    fn filters(&self) -> impl Iterator<Item = Self> + use<'a> {
        let listed = self.key("any").items().chain(self.key("all").items());
        listed.chain([self.clone()]).map(|filter| filter.key("resources"))
    }
}

struct KindChecker<'a> {
    policy: &'a Policy,
    served: &'a [ApiType],
    findings: KindFindings,
}

impl<'a> KindChecker<'a> {
    fn rule(&mut self, rule: &SourceField) {
        let scans = self.policy.settings.background && rule.value["validate"].entries().any(|(_, it)| !it.is_null());
        for (kind, _, api) in self.matched(&rule.key("match")) {
            if scans && !api.subresource.is_empty() {
                let message = format!("a background scan cannot read the subresource {api}");
                self.findings
                    .problems
                    .error(&kind.path, message)
                    .hint("set spec.background to false");
                break;
            }
        }
        for target in rule.key("mutate").key("targets").items() {
            if let Some(api) = self.target(&target) {
                self.needs(&target, &["get", "update"], api, target.key("name").literal());
            }
        }
        let generate = rule.key("generate");
        let synchronize = generate.value["synchronize"].as_bool().unwrap_or_default();
        let verbs = if synchronize {
            &["get", "create", "update", "delete"][..]
        } else {
            &["get", "create"]
        };
        for output in generate.key("foreach").items().chain([generate.clone()]) {
            self.output(&output, verbs);
        }
    }

    fn cleanup(&mut self, spec: &SourceField) {
        for (kind, filter, api) in self.matched(&spec.key("match")) {
            let names: Vec<_> = filter.key("names").items().map(|name| name.literal()).collect();
            for name in if names.is_empty() { vec![""] } else { names } {
                if !kind.literal().is_empty() {
                    self.needs(&kind, &["list", "delete"], api, name);
                }
            }
        }
    }

    /// The served types that a `match` names, each with its entry in `kinds` and its `resources` block. An unknown kind is
    /// only a warning, since its CRD may come later, as it does when a cluster is bootstrapped from Git.
    fn matched<'p>(&mut self, matching: &SourceField<'p>) -> Vec<(SourceField<'p>, SourceField<'p>, &'a ApiType)> {
        let mut found = Vec::new();
        for filter in matching.filters() {
            for kind in filter.key("kinds").items() {
                let Some(pattern) = TypePattern::parse(kind.value.text()) else {
                    continue;
                };
                let types: Vec<_> = self.served.iter().filter(|api| pattern.matches(api)).collect();
                if types.is_empty() {
                    self.report_unknown(&kind);
                } else if self.policy.id.kind.namespaced && types.iter().all(|api| !api.namespaced) {
                    self.refuse_cluster_scope(&kind);
                }
                found.extend(types.into_iter().map(|api| (kind.clone(), filter.clone(), api)));
            }
        }
        found
    }

    /// The type of an `{apiVersion, kind}`, if it is known before evaluation.
    fn target(&mut self, target: &SourceField) -> Option<&'a ApiType> {
        let kind = target.key("kind");
        if kind.literal().is_empty() || target.value["apiVersion"].text().contains('{') {
            return None;
        }
        self.resolve(
            &kind,
            &TypePattern::kind(target.key("apiVersion").literal(), kind.literal()),
        )
    }

    fn resolve(&mut self, kind: &SourceField, pattern: &TypePattern) -> Option<&'a ApiType> {
        let Some(api) = self.served.iter().find(|api| pattern.matches(api)) else {
            self.report_unknown(kind);
            return None;
        };
        if self.policy.id.kind.namespaced && !api.namespaced {
            self.refuse_cluster_scope(kind);
        }
        Some(api)
    }

    fn output(&mut self, output: &SourceField, verbs: &[&'static str]) {
        let list = output.key("cloneList");
        for kind in list.key("kinds").items() {
            let pattern = TypePattern::parse(kind.literal());
            if let Some(api) = pattern.and_then(|pattern| self.resolve(&kind, &pattern)) {
                self.check_scope(&list.key("namespace"), api);
                self.needs(output, verbs, api, "");
            }
        }
        if let Some(api) = self.target(output) {
            self.check_scope(&output.key("namespace"), api);
            self.needs(output, verbs, &api.with_subresource(""), "");
        }
    }

    fn check_scope(&mut self, namespace: &SourceField, api: &ApiType) {
        let fault = match (api.namespaced, namespace.value.text().is_empty()) {
            (true, true) => "is namespaced, so a namespace is required",
            (false, false) => "is cluster-scoped, so it cannot have a namespace",
            _ => return,
        };
        self.findings
            .problems
            .error(&namespace.path, format_args!("{} {fault}", api.kind));
    }

    /// Notes calls in the policy's own namespace, the one that `field` names, or else in all of them.
    fn needs(&mut self, field: &SourceField, verbs: &[&'static str], api: &ApiType, name: &str) {
        let namespace = if self.policy.id.kind.namespaced {
            &self.policy.id.namespace
        } else {
            field.key("namespace").literal()
        };
        let namespace = if api.namespaced { namespace } else { "" };
        self.findings.calls.extend(verbs.iter().map(|verb| ControllerCall {
            at: field.path.clone(),
            verb,
            api: api.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }));
    }

    fn refuse_cluster_scope(&mut self, kind: &SourceField) {
        let message = format!(
            "{} is cluster-scoped, and a {} cannot reach it",
            kind.value, self.policy.id.kind
        );
        self.findings.problems.error(&kind.path, message);
    }

    fn report_unknown(&mut self, kind: &SourceField) {
        self.findings.has_unknown_kind = true;
        let message = format!(
            "the cluster does not serve the kind {}, so the rule waits for it",
            kind.value
        );
        let problem = self.findings.problems.warning(&kind.path, message);
        if let Some(near) = pintle_api::near_miss(kind.value.text(), self.served.iter().map(|api| api.kind.as_str())) {
            problem.hint(format!("did you mean {near}?"));
        }
    }
}
