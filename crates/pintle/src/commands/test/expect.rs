//! Checks a test's `results`.
//!
//! An expectation fails if it names something that the test does not have, or if it wants `fail`, `warn` or `error`
//! from a rule that did not apply. A `pass` from such a rule gives a warning, and fails with `--strict`.

use pintle_api::cli::Expectation;
use pintle_api::near_miss;
use pintle_api::report::Verdict;
use pintle_engine::{Effect, Outcome, Status};
use pintle_offline::{Judgement, Response};
use pintle_policy::matcher::Operation;
use pintle_policy::{Id, Phase, Policy, Rule};
use pintle_value::{Path, Value};

use super::case::{Case, Subject};
use super::compare::{Comparison, compare, compare_documents};
use super::item::{Item, label};
use super::{Report, Row};

const STRICT_HINT: &str = "--strict fails this";

pub(super) fn check(case: &Case, strict: bool, report: &mut Report) {
    for (at, expectation) in &case.expectations {
        let Some(wanted) = expectation.result.map(status) else { continue };
        Checker { case, expectation, at, wanted, objects: [None, None], strict, report }.run();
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
    /// The patched and the generated objects that are expected, each read when it is first needed.
    objects: [Option<Vec<Value>>; 2],
    strict: bool,
    report: &'a mut Report,
}

impl<'a> Checker<'a> {
    fn run(&mut self) {
        let (case, expectation) = (self.case, self.expectation);
        let judgements = case.judgements(Operation::named(&expectation.operation));
        let subjects =
            case.subjects.iter().zip(judgements).map(|(subject, judgement)| Item::Subject(subject, judgement));
        let all: Vec<_> = case.targets.iter().map(Item::Target).chain(subjects).collect();
        let items = self.select(&all);
        let kind = expectation.kind.as_str();
        if !self.has_kind(&all, judgements) {
            let meant = near_miss(kind, all.iter().map(|item| item.object().kind()));
            return self.not_found("", &self.at.key("kind"), &format!("the test has no object of kind {kind}"), meant);
        }
        let policy = case.policies.set.policies().iter().find(|policy| self.names(&policy.id));
        for &item in &items {
            // Of several resources with one name, or of all, the kind says which must have an answer.
            let is_meant = |other: &Item<'_>| {
                other.object().kind() == kind
                    && (expectation.resources.is_empty() || other.object().name() == item.object().name())
            };
            let is_bystander = item.object().kind() != kind && items.iter().any(is_meant);
            match (policy, item) {
                (None, _) => self.without_policy(item),
                (Some(policy), _) if !policy.rules.iter().any(|rule| self.is_about(policy, rule)) => {
                    self.without_rule(policy, item)
                }
                (Some(_), Item::Subject(_, judgement)) => self.subject(item, judgement, is_bystander),
                (Some(_), Item::Target(target)) => self.target(target, judgements),
            }
        }
    }

    /// The items that the expectation names, or all if it names none.
    fn select<'i>(&mut self, all: &[Item<'i>]) -> Vec<Item<'i>> {
        let Expectation { resources, resource_specs, .. } = self.expectation;
        if resources.is_empty() && resource_specs.is_empty() {
            if all.is_empty() {
                self.row("", false, "Not found", "the test has no resources");
            }
            return all.to_vec();
        }
        let mut items = Vec::new();
        let mut take = |list: &str, index: usize, name: &str, is_wanted: &dyn Fn(&&Item<'i>) -> bool| {
            if !all.iter().any(|item| is_wanted(&item)) {
                let meant = near_miss(name, all.iter().map(|item| item.object().name()).filter(|it| *it != name));
                self.not_found(
                    name,
                    &self.at.key(list).index(index),
                    &format!("the test has no resource {name}"),
                    meant,
                );
            }
            items.extend(all.iter().filter(is_wanted));
        };
        for (index, name) in resources.iter().enumerate() {
            take("resources", index, name, &|item| item.is_named(name));
        }
        for (index, spec) in resource_specs.iter().enumerate() {
            take("resourceSpecs", index, &spec.name, &|item| item.fits(spec));
        }
        items
    }

    /// The kind may be that of a resource, a target or a generated object. A payload can be of any.
    fn has_kind(&self, all: &[Item<'_>], judgements: &[Judgement]) -> bool {
        let kind = self.expectation.kind.as_str();
        let made = judgements.iter().flat_map(Judgement::outcomes).flat_map(Outcome::generated).map(|it| &it.object);
        kind.is_empty() || all.iter().map(|item| item.object()).chain(made).any(|it| it.is_null() || it.kind() == kind)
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
        let names = self.case.policies.set.policies().iter().map(|policy| policy.id.name.as_str());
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
        self.not_found(&item.label(), &self.at.key("rule"), &format!("{} has no rule {rule}", policy.id), meant);
    }

    fn subject(&mut self, item: Item<'_>, judgement: &Judgement, is_bystander: bool) {
        // The CEL kinds answer for a target under the target's name alone.
        let for_trigger = |it: &&Response| it.phase != Phase::MutateExisting || it.policy.id.kind.is_classic();
        let responses = judgement.responses.iter().filter(for_trigger);
        let outcomes = responses.flat_map(|response| response.outcomes.iter().map(move |outcome| (response, outcome)));
        let answers: Vec<_> = outcomes.filter(|(_, it)| self.is_about(&it.policy, &it.rule)).collect();
        if answers.is_empty() && !is_bystander {
            self.unanswered(item);
        }
        for (response, outcome) in answers {
            if response.phase == Phase::Generate {
                self.generation(item, outcome);
            } else {
                let object = if response.policy.id.kind.is_classic() { &response.object } else { &judgement.object };
                self.answer(&item.label(), outcome, object);
            }
        }
    }

    fn target(&mut self, target: &Value, judgements: &[Judgement]) {
        let before = self.report.rows.len();
        for outcome in judgements.iter().flat_map(Judgement::outcomes) {
            if let Effect::Target(changed) = &outcome.verdict.effect
                && label(&changed.before) == label(target)
                && self.is_about(&outcome.policy, &outcome.rule)
            {
                self.answer(&label(target), outcome, &changed.after);
            }
        }
        let is_subject =
            |subject: &Subject| matches!(subject, Subject::Resource(object) if label(object) == label(target));
        let is_named = self.expectation.resources.iter().any(|name| Item::Target(target).is_named(name));
        if self.report.rows.len() == before && is_named && !self.case.subjects.iter().any(is_subject) {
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
        let (case, expectation, [patched, generated]) = (self.case, self.expectation, &mut self.objects);
        let (paths, objects): (Vec<_>, _) = match phase {
            Phase::Generate => {
                (expectation.generated_resource.iter().chain(&expectation.generated_resources).collect(), generated)
            }
            _ => (expectation.patched_resources.iter().collect(), patched),
        };
        let found = &mut self.report.diagnostics;
        if actual.kind().is_empty() {
            let files = case.finder.files(&paths, found);
            let expected: Vec<_> = files.iter().flat_map(|file| file.values(found)).map(|it| it.value).collect();
            return (!paths.is_empty()).then(|| compare_documents(actual, &expected));
        }
        let expected = objects.get_or_insert_with(|| case.scene.read(&paths, &case.finder, found));
        (!paths.is_empty()).then(|| compare(actual, expected))
    }

    /// A row for each object that the rule made.
    fn generation(&mut self, item: Item<'_>, outcome: &Outcome) {
        if outcome.generated().is_empty() {
            return self.status(&item.label(), outcome);
        }
        for object in outcome.generated().iter().map(|generated| &generated.object) {
            match self.compare(object, Phase::Generate) {
                Some(Comparison::Absent) => {
                    self.mismatch(object.name(), "Resource error", &format!("{} is not expected", label(object)))
                }
                Some(Comparison::Different(diff)) => self.mismatch(object.name(), "Resource diff", &diff),
                Some(Comparison::Equal) | None => self.status(object.name(), outcome),
            }
        }
    }

    fn status(&mut self, resource: &str, outcome: &Outcome) {
        self.report.coverage.record(outcome);
        let (wanted, got) = (self.wanted, outcome.reported());
        if outcome.verdict.violation.as_ref().is_some_and(|violation| violation.has_message_error) {
            if self.strict {
                return self.row(resource, false, "Message error", &outcome.verdict.message);
            }
            let message = format!("for {resource}, the policy {}", outcome.verdict.message);
            self.warn(&self.at.key("result"), &message, Some(STRICT_HINT.into()));
        }
        let reason = if wanted == got { "Ok".into() } else { format!("Want {wanted}, got {got}") };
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
        let message = format!("no rule applied to {}, so `{}` is not checked", item.label(), self.wanted);
        let hint = if passed { STRICT_HINT } else { "expect `skip` if the rule is not meant to apply" };
        self.warn(&self.at.key("result"), &message, Some(hint.into()));
        self.row(&item.label(), passed, "Excluded", &message);
    }

    fn not_found(&mut self, resource: &str, at: &Path, message: &str, meant: Option<&str>) {
        self.warn(at, message, meant.map(|name| format!("did you mean {name:?}?")));
        self.row(resource, false, "Not found", message);
    }

    /// Points at the place in the test. Whether that fails it is for a row to say.
    fn warn(&mut self, at: &Path, message: &str, hint: Option<String>) {
        self.report.diagnostics.push(self.case.origin.error(at, message).into_warning().hint(hint));
    }

    fn row(&mut self, resource: &str, passed: bool, reason: &str, message: &str) {
        let (policy, rule) = (self.expectation.policy.clone(), self.expectation.rule.clone());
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
