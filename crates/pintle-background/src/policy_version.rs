//! One version of a policy, with only its background rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_policy::matcher::{TypeName, TypePattern};
use pintle_policy::{Action, Entry, ExistingRuns, Generation, Phase, Policy, PolicySet, Program, Reads};
use pintle_value::{Str, Value, format_str};

use crate::Id;
use crate::generated::labels;
use crate::hash::short_hash;
use crate::id::creation_time;

/// What one version of a policy asks of background work. Without a `policy`, it has been deleted.
#[derive(Clone, Debug)]
pub(crate) struct PolicyVersion {
    pub(crate) id: pintle_policy::Id,
    pub(crate) policy: Option<Arc<Policy>>,
    pub(crate) rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) entry: Arc<Entry>,
    /// With `applyRules: One`, the rules before it, any of which keeps it from running.
    pub(crate) preceded_by: Vec<Arc<Entry>>,
    /// A hash of the fields that say which objects a classic rule makes: see [`Generation::definition`]. Otherwise
    /// empty.
    pub(crate) definition: Str,
}

/// A policy's UID and generation, as they are stored to show later that it has not been edited.
pub(crate) fn version_label(policy: &Policy) -> Str {
    format_str!("{}/{}", policy.source.uid(), policy.source.generation())
}

impl PolicyVersion {
    /// The versions of all policies, including those that have no rule in `phases`.
    pub(crate) fn all(set: &PolicySet, phases: &[Phase]) -> BTreeMap<pintle_policy::Id, Self> {
        let empty = |policy: &Arc<Policy>| Self {
            policy: Some(Arc::clone(policy)),
            ..Self::deleted(&policy.id)
        };
        let mut policy_versions: BTreeMap<_, _> = set.policies().iter().map(|it| (it.id.clone(), empty(it))).collect();
        for entry in set
            .entries()
            .iter()
            .filter(|entry| phases.contains(&entry.rule.action.phase()))
        {
            if let Some(policy_version) = policy_versions.get_mut(&entry.policy.id) {
                policy_version.add(entry);
            }
        }
        policy_versions
    }

    pub(crate) fn deleted(id: &pintle_policy::Id) -> Self {
        Self {
            id: id.clone(),
            policy: None,
            rules: Vec::new(),
        }
    }

    fn add(&mut self, entry: &Entry) {
        let precedes =
            |rule: &&Rule| entry.policy.settings.first_rule_only && rule.phase() == entry.rule.action.phase();
        let preceded_by = self
            .rules
            .iter()
            .filter(precedes)
            .map(|rule| Arc::clone(&rule.entry))
            .collect();
        let definition = match &entry.rule.action {
            Action::Generate(Generation { definition, .. }) if !definition.is_null() => {
                short_hash::<8>(&definition.to_string())
            }
            _ => Str::default(),
        };
        self.rules.push(Rule {
            entry: Arc::new(entry.clone()),
            preceded_by,
            definition,
        });
    }

    /// The policy's UID and generation, which change whenever its rules do.
    pub(crate) fn version(&self) -> Option<(&str, i64)> {
        self.policy
            .as_ref()
            .map(|policy| (policy.source.uid(), policy.source.generation()))
    }

    /// Where the policy is stored.
    pub(crate) fn object(&self) -> Id {
        Id::new(
            self.id.kind.api_version(),
            self.id.kind.name,
            &self.id.namespace,
            &self.id.name,
        )
    }

    /// Whether rules may be missing or wrong only because the policy did not compile.
    pub(crate) fn is_broken(&self) -> bool {
        self.policy.as_ref().is_some_and(|policy| {
            policy.problems.has_errors()
                || policy
                    .rules
                    .iter()
                    .any(|rule| matches!(rule.program, Program::Broken(_)))
        })
    }

    pub(crate) fn synchronized(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.is_synchronized())
    }
}

impl Rule {
    pub(crate) fn name(&self) -> &Str {
        &self.entry.rule.name
    }

    /// The kinds without named rules have one rule, whatever a request calls it.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.name().is_empty() || self.name() == name
    }

    pub(crate) fn phase(&self) -> Phase {
        self.entry.rule.action.phase()
    }

    pub(crate) fn generation(&self) -> Option<&Generation> {
        if let Action::Generate(generation) = &self.entry.rule.action {
            Some(generation)
        } else {
            None
        }
    }

    pub(crate) fn is_synchronized(&self) -> bool {
        self.generation().is_some_and(|generation| generation.synchronize)
    }

    /// Whether it may generate an object, going by the kinds that it names and by its policy's namespace.
    pub(crate) fn may_generate(&self, object: &Id) -> bool {
        let namespace = &self.entry.policy.id.namespace;
        let may_be_of_kind = |types: &TypePattern| match &types.name {
            TypeName::Kind(kind) => kind.matches(&object.kind),
            TypeName::Plural(_) => true,
        };
        let Some(Generation { targets, .. }) = self.generation() else {
            return false;
        };
        (namespace.is_empty() || *namespace == object.namespace)
            && (targets.is_empty() || targets.iter().any(may_be_of_kind))
    }

    pub(crate) fn uses_server_side_apply(&self) -> bool {
        self.generation().is_some_and(|generation| generation.server_side_apply)
    }

    /// Whether the rule itself reads any of this, whatever its exceptions do.
    pub(crate) fn reads(&self, what: Reads) -> bool {
        self.all_reads().intersects(what)
    }

    pub(crate) fn all_reads(&self) -> Reads {
        self.entry.rule.reads | self.entry.rule.matcher.reads()
    }

    /// Whether creating or editing the policy runs the rule on the triggers that exist.
    pub(crate) fn runs_on_existing(&self) -> bool {
        match &self.entry.rule.action {
            Action::Generate(generation) => generation.existing,
            Action::MutateExisting(mutation) => mutation.runs.on_policy_update(),
            _ => false,
        }
    }

    /// Whether a run on existing triggers leaves an object out. It does if this policy generated it, or another did
    /// after this one was created. Two policies could otherwise trigger each other for ever.
    pub(crate) fn skips(&self, object: &Value) -> bool {
        let policy = &self.entry.policy;
        let is_later_copy = labels::is_generated(object) && creation_time(object) >= creation_time(&policy.source);
        self.generation().is_some_and(|generation| generation.skip_own_requests)
            && (is_later_copy || labels::is_generated_by(object, &policy.id))
    }

    /// Whether the periodic run of the rule may change Pod templates.
    pub(crate) fn restarts_periodically(&self) -> bool {
        matches!(&self.entry.rule.action, Action::MutateExisting(mutation) if mutation.runs == ExistingRuns::OnPolicyUpdate)
    }

    /// Whether the periodic run includes the rule. One that gives new values each time must ask for that.
    pub(crate) fn runs_periodically(&self) -> bool {
        let Action::MutateExisting(mutation) = &self.entry.rule.action else {
            return false;
        };
        let needs_no_operation = self.entry.coverage.iter().any(|coverage| coverage.operations.is_none());
        match mutation.runs {
            ExistingRuns::Periodic => needs_no_operation && !self.reads(Reads::VOLATILE),
            ExistingRuns::OnPolicyUpdate => needs_no_operation,
            ExistingRuns::Always => true,
        }
    }
}
