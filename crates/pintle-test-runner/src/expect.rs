//! Checks a test's `results`.
//!
//! An expectation fails if it names something that the test does not have, or if it wants `fail`, `warn` or `error`
//! from a rule that did not apply. A `pass` from such a rule gives a warning, and fails with `--strict`.

use std::collections::{HashMap, HashSet};

use pintle_api::cli::Expectation;
use pintle_api::near_miss;
use pintle_api::report::Verdict;
use pintle_engine::{Effect, Outcome, Status};
use pintle_offline::{ObjectResults, Response};
use pintle_policy::matcher::Operation;
use pintle_policy::{Id, Phase, Policy, Rule};
use pintle_value::{Path, Str, Value};

use crate::case::Case;
use crate::catalog::Catalog;
use crate::compare::{Comparison, Expected, compare, compare_documents};
use crate::item::{Item, label};
use crate::{Report, Row};

const STRICT_HINT: &str = "--strict fails this";

pub(crate) fn check(case: &Case, strict: bool, report: &mut Report) {
    let mut catalogs = HashMap::new();
    let mut files = HashMap::new();
    for (at, expectation) in &case.expectations {
        let Some(wanted) = expectation.result.map(status) else {
            continue;
        };
        let operation = Operation::named(&expectation.operation);
        let catalog = catalogs
            .entry(operation)
            .or_insert_with(|| Catalog::new(case, operation));
        Checker {
            case,
            expectation,
            at,
            wanted,
            files: &mut files,
            strict,
            report,
        }
        .run(catalog);
    }
}

fn status(result: Verdict) -> Status {
    match result {
        Verdict::Pass => Status::Pass,
        Verdict::Fail => Status::Fail,
        Verdict::Warn => Status::Warn,
        Verdict::Error => Status::Error,
        Verdict::Skip => Status::Skip,
    }
}

struct Checker<'a> {
    case: &'a Case,
    expectation: &'a Expectation,
    at: &'a Path,
    wanted: Status,
    /// The objects that are expected, by their files, which are read when they are first needed.
    files: &'a mut HashMap<Vec<Str>, Expected>,
    strict: bool,
    report: &'a mut Report,
}

impl Checker<'_> {
    fn run(&mut self, catalog: &Catalog<'_>) {
        let case = self.case;
        let expectation = self.expectation;
        let items = self.select(catalog);
        let kind = expectation.kind.as_str();
        if !catalog.has_kind(kind) {
            let meant = near_miss(kind, catalog.items.iter().map(|item| item.object().kind()));
            return self.not_found(
                "",
                &self.at.key("kind"),
                &format!("the test has no object of kind {kind}"),
                meant,
            );
        }
        let policy = case
            .policies
            .set
            .policies()
            .iter()
            .find(|policy| self.names(&policy.id));
        // If the expectation selects resources of several kinds, only those of its own `kind` must have a result.
        let meant: HashSet<_> = items
            .iter()
            .map(|it| it.object())
            .filter(|it| it.kind() == kind)
            .map(Value::name)
            .collect();
        let names: HashSet<_> = expectation.resources.iter().map(Str::as_str).collect();
        for &item in &items {
            let object = item.object();
            let another_has_the_kind = if names.is_empty() {
                !meant.is_empty()
            } else {
                meant.contains(object.name())
            };
            let may_be_unanswered = object.kind() != kind && another_has_the_kind;
            match (policy, item) {
                (None, _) => self.without_policy(item),
                (Some(policy), _) if !policy.rules.iter().any(|rule| self.is_about(policy, rule)) => {
                    self.without_rule(policy, item)
                }
                (Some(_), Item::Input(_, object_results)) => self.input(item, object_results, may_be_unanswered),
                (Some(_), Item::Target(target)) => {
                    let in_full = format!("{}/{}", target.namespace(), target.name());
                    self.target(
                        target,
                        catalog,
                        names.contains(target.name()) || names.contains(&*in_full),
                    );
                }
            }
        }
    }

    /// The items that the expectation names, or all if it names none.
    fn select<'i>(&mut self, catalog: &Catalog<'i>) -> Vec<Item<'i>> {
        let all = &catalog.items;
        let Expectation {
            resources,
            resource_specs,
            ..
        } = self.expectation;
        if resources.is_empty() && resource_specs.is_empty() {
            if all.is_empty() {
                self.row("", false, "Not found", "the test has no resources");
            }
            return all.clone();
        }
        let mut items = Vec::new();
        let mut take = |list: &str, index: usize, name: &str, found: Vec<Item<'i>>| {
            if found.is_empty() {
                let meant = near_miss(
                    name,
                    all.iter().map(|item| item.object().name()).filter(|it| *it != name),
                );
                self.not_found(
                    name,
                    &self.at.key(list).index(index),
                    &format!("the test has no resource {name}"),
                    meant,
                );
            }
            items.extend(found);
        };
        for (index, name) in resources.iter().enumerate() {
            take("resources", index, name, catalog.named(name));
        }
        for (index, spec) in resource_specs.iter().enumerate() {
            let mut found = catalog.named(&format!("{}/{}", spec.namespace, spec.name));
            found.retain(|item| item.fits(spec));
            take("resourceSpecs", index, &spec.name, found);
        }
        items
    }

    fn names(&self, id: &Id) -> bool {
        self.expectation.policy.rsplit('/').next() == Some(id.name.as_str())
            && (id.namespace.is_empty()
                || !self.expectation.policy.contains('/')
                || id.key() == self.expectation.policy)
    }

    /// Autogen's rules answer for the rule that they come from.
    fn is_about(&self, policy: &Policy, rule: &Rule) -> bool {
        let wanted = self.expectation.rule.as_str();
        let is_ruleless = !policy.id.kind.has_named_rules();
        self.names(&policy.id) && (is_ruleless || ["", &rule.name, rule.written_name()].contains(&wanted))
    }

    fn without_policy(&mut self, item: Item<'_>) {
        if self.case.policies.invalid.iter().any(|id| self.names(id)) {
            return self.row(&item.label(), false, "Invalid Policy", "the policy has errors");
        }
        let names = self
            .case
            .policies
            .set
            .policies()
            .iter()
            .map(|policy| policy.id.name.as_str());
        let hint = near_miss(&self.expectation.policy, names).map(|name| format!("; did you mean {name:?}?"));
        self.row(
            &item.label(),
            false,
            "Not found",
            &format!("the test has no such policy{}", hint.unwrap_or_default()),
        );
    }

    fn without_rule(&mut self, policy: &Policy, item: Item<'_>) {
        let rule = &self.expectation.rule;
        let meant = near_miss(rule, policy.rules.iter().map(|it| it.name.as_str()));
        self.not_found(
            &item.label(),
            &self.at.key("rule"),
            &format!("{} has no rule {rule}", policy.id),
            meant,
        );
    }

    fn input(&mut self, item: Item<'_>, object_results: &ObjectResults, may_be_unanswered: bool) {
        // The CEL kinds answer for a target under the target's name alone.
        let for_trigger =
            |it: &&Response| it.phase != Phase::MutateExisting || it.policy.id.kind.tests_targets_under_trigger();
        let responses = object_results.responses.iter().filter(for_trigger);
        let outcomes = responses.flat_map(|response| response.outcomes.iter().map(move |outcome| (response, outcome)));
        let answers: Vec<_> = outcomes.filter(|(_, it)| self.is_about(&it.policy, &it.rule)).collect();
        if answers.is_empty() && !may_be_unanswered {
            self.unanswered(item);
        }
        for (response, outcome) in answers {
            if response.phase == Phase::Generate {
                self.generation(item, outcome);
            } else {
                let object = if response.policy.id.kind.tests_own_mutation() {
                    &response.object
                } else {
                    &object_results.object
                };
                self.answer(&item.label(), outcome, object);
            }
        }
    }

    fn target(&mut self, target: &Value, catalog: &Catalog<'_>, is_named: bool) {
        let before = self.report.rows.len();
        for outcome in catalog.outcomes_for_target(&label(target)) {
            if let Effect::Target(changed) = &outcome.verdict.effect
                && self.is_about(&outcome.policy, &outcome.rule)
            {
                self.answer(&label(target), outcome, &changed.after);
            }
        }
        if self.report.rows.len() == before && is_named && !catalog.has_input(&label(target)) {
            let passed = self.wanted == Status::Skip;
            self.row(
                &label(target),
                passed,
                if passed { "Excluded" } else { "Not found" },
                "no rule mutated this target",
            );
        }
    }

    fn answer(&mut self, resource: &str, outcome: &Outcome, object: &Value) {
        match self.compare(object, Phase::Mutate) {
            Some(Comparison::Absent) if self.strict || self.wanted == Status::Fail => {
                self.mismatch(resource, "Resource error", "patchedResources does not have this object");
            }
            Some(Comparison::Absent) => {
                let message = format!("{resource} is not in this file, so only its result is checked");
                self.warn(&self.at.key("patchedResources"), &message, Some(STRICT_HINT.into()));
                self.status(resource, outcome);
            }
            Some(Comparison::Different(diff)) => self.mismatch(resource, "Resource diff", &diff),
            Some(Comparison::Equal) | None => self.status(resource, outcome),
        }
    }

    /// `None` if the expectation names no file for what this phase makes.
    fn compare(&mut self, actual: &Value, phase: Phase) -> Option<Comparison> {
        let case = self.case;
        let expectation = self.expectation;
        let paths: Vec<Str> = match phase {
            Phase::Generate => expectation
                .generated_resource
                .iter()
                .chain(&expectation.generated_resources)
                .cloned()
                .collect(),
            _ => expectation.patched_resources.iter().cloned().collect(),
        };
        if paths.is_empty() {
            return None;
        }
        let found = &mut self.report.diagnostics;
        if actual.kind().is_empty() {
            let files = case.finder.files(&paths, found);
            let expected: Vec<_> = files
                .iter()
                .flat_map(|file| file.values(found))
                .map(|it| it.value)
                .collect();
            return Some(compare_documents(actual, &expected));
        }
        let read = |paths: &Vec<Str>| Expected::new(case.offline.read(paths, &case.finder, found));
        Some(compare(actual, self.files.entry(paths).or_insert_with_key(read)))
    }

    /// A row for each object that the rule made.
    fn generation(&mut self, item: Item<'_>, outcome: &Outcome) {
        if outcome.generated().is_empty() {
            return self.status(&item.label(), outcome);
        }
        for object in outcome.generated().iter().map(|generated| &generated.object) {
            match self.compare(object, Phase::Generate) {
                Some(Comparison::Absent) => self.mismatch(
                    object.name(),
                    "Resource error",
                    &format!("{} is not expected", label(object)),
                ),
                Some(Comparison::Different(diff)) => self.mismatch(object.name(), "Resource diff", &diff),
                Some(Comparison::Equal) | None => self.status(object.name(), outcome),
            }
        }
    }

    fn status(&mut self, resource: &str, outcome: &Outcome) {
        self.report.coverage.record(outcome);
        let wanted = self.wanted;
        let got = outcome.reported();
        if outcome
            .verdict
            .violation
            .as_ref()
            .is_some_and(|violation| violation.has_message_error)
        {
            if self.strict {
                return self.row(resource, false, "Message error", &outcome.verdict.message);
            }
            let message = format!("for {resource}, the policy {}", outcome.verdict.message);
            self.warn(&self.at.key("result"), &message, Some(STRICT_HINT.into()));
        }
        let reason = if wanted == got {
            "Ok".into()
        } else {
            format!("Want {wanted}, got {got}")
        };
        self.row(resource, wanted == got, &reason, &outcome.verdict.message);
    }

    /// A mutation or a generation never fails, so `result: fail` says that the object is not the one in the file.
    fn mismatch(&mut self, resource: &str, reason: &str, message: &str) {
        self.row(resource, self.wanted == Status::Fail, reason, message);
    }

    fn unanswered(&mut self, item: Item<'_>) {
        if self.wanted == Status::Skip {
            return self.row(&item.label(), true, "Excluded", "");
        }
        let passed = self.wanted == Status::Pass && !self.strict;
        let message = format!(
            "no rule applied to {}, so `{}` is not checked",
            item.label(),
            self.wanted
        );
        let hint = if passed {
            STRICT_HINT
        } else {
            "expect `skip` if the rule is not meant to apply"
        };
        self.warn(&self.at.key("result"), &message, Some(hint.into()));
        self.row(&item.label(), passed, "Excluded", &message);
    }

    fn not_found(&mut self, resource: &str, at: &Path, message: &str, meant: Option<&str>) {
        self.warn(at, message, meant.map(|name| format!("did you mean {name:?}?")));
        self.row(resource, false, "Not found", message);
    }

    /// Points at the place in the test. Whether that fails it is for a row to say.
    fn warn(&mut self, at: &Path, message: &str, hint: Option<String>) {
        self.report
            .diagnostics
            .push(self.case.origin.error(at, message).into_warning().hint(hint));
    }

    fn row(&mut self, resource: &str, passed: bool, reason: &str, message: &str) {
        let policy = self.expectation.policy.clone();
        let rule = self.expectation.rule.clone();
        self.report.rows.push(Row {
            policy,
            rule,
            resource: resource.into(),
            passed,
            reason: reason.into(),
            message: message.into(),
        });
    }
}
