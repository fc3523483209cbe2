//! Checks a test's `results`, giving the rows that Kyverno gives, since users' scripts count them.
//!
//! Kyverno passes several kinds of expectation that nothing answered. Each is a doubt here: a warning, or with
//! `--strict` a failure.

use pintle_api::cli::Expectation;
use pintle_api::near_miss;
use pintle_api::report::Verdict;
use pintle_engine::{Effect, Outcome, Status};
use pintle_offline::{Judgement, Response, generated, is_classic};
use pintle_policy::matcher::Operation;
use pintle_policy::{Family, Id, Phase, Policy, Rule};
use pintle_value::{Path, Value};

use super::case::{Case, Subject};
use super::compare::{Comparison, compare};
use super::item::{Item, label};
use super::{Report, Row};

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
        let mut items = Vec::new();
        for (index, name) in expectation.resources.iter().enumerate() {
            let before = items.len();
            items.extend(all.iter().filter(|item| item.is_named(name)));
            if items.len() == before {
                let meant = near_miss(name, all.iter().map(|item| item.object().name()));
                self.doubt(&self.at.key("resources").index(index), &format!("the test has no resource {name}"), meant);
            }
        }
        items.extend(expectation.resource_specs.iter().flat_map(|spec| all.iter().filter(|item| item.fits(spec))));
        if items.is_empty() {
            items = all;
        }
        if items.is_empty() {
            self.row("", false, "Not found", "the test has no resources");
        }
        let policy = case.policies.set.policies().iter().find(|policy| self.names(&policy.id));
        for item in items {
            match (policy, item) {
                (None, _) => self.without_policy(item),
                (Some(policy), Item::Subject(_, judgement)) => self.subject(policy, item, judgement),
                (Some(_), Item::Target(target)) => self.target(target, judgements),
            }
        }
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
        let is_ruleless = policy.id.kind.family != Family::Classic;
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

    fn subject(&mut self, policy: &Policy, item: Item<'_>, judgement: &Judgement) {
        // The CEL kinds answer for a target under the target's name alone.
        let for_trigger = |it: &&Response| it.phase != Phase::MutateExisting || is_classic(&it.policy);
        let responses = judgement.responses.iter().filter(for_trigger);
        let outcomes = responses.flat_map(|response| response.outcomes.iter().map(move |outcome| (response, outcome)));
        let answers: Vec<_> = outcomes.filter(|(_, it)| self.is_about(&it.policy, &it.rule)).collect();
        let Some((first, _)) = answers.first() else { return self.unanswered(policy, item) };
        if follows_another_pass(first) {
            self.row(&item.label(), true, "Excluded", "");
        }
        for (response, outcome) in answers {
            if response.phase == Phase::Generate {
                self.generation(item, outcome);
            } else {
                let object = if is_classic(&response.policy) { &response.object } else { &judgement.object };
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
            Some(Comparison::Absent) => {
                self.doubt(
                    &self.at.key("patchedResources"),
                    &format!("{resource} is not in this file, so it is not checked"),
                    None,
                );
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
        let expected =
            objects.get_or_insert_with(|| case.scene.read(&paths, &case.finder, &mut self.report.diagnostics));
        (!paths.is_empty()).then(|| compare(actual, expected))
    }

    /// A row for each object that the rule made.
    fn generation(&mut self, item: Item<'_>, outcome: &Outcome) {
        if generated(outcome).next().is_none() {
            if outcome.reported() == self.wanted {
                return self.status(&item.label(), outcome);
            }
            let message = format!("nothing was generated for {}: {}", item.label(), outcome.verdict.message);
            return self.excluded(item, &self.at.key("result"), &message, None);
        }
        for object in generated(outcome) {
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
        let reason = if wanted == got { "Ok".into() } else { format!("Want {wanted}, got {got}") };
        self.row(resource, wanted == got, &reason, &outcome.verdict.message);
    }

    /// A mutation or a generation never fails, so `result: fail` says that the object is not the one in the file.
    fn mismatch(&mut self, resource: &str, reason: &str, message: &str) {
        self.row(resource, self.wanted == Status::Fail, reason, message);
    }

    fn unanswered(&mut self, policy: &Policy, item: Item<'_>) {
        let (kind, rule) = (&self.expectation.kind, &self.expectation.rule);
        let is_bystander = !kind.is_empty() && item.object().kind() != kind.as_str();
        if !policy.rules.iter().any(|it| self.is_about(policy, it)) {
            let meant = near_miss(rule, policy.rules.iter().map(|it| it.name.as_str()));
            self.excluded(item, &self.at.key("rule"), &format!("{} has no rule {rule}", policy.id), meant);
        } else if self.wanted == Status::Skip || is_bystander {
            self.row(&item.label(), true, "Excluded", "");
        } else {
            let message = format!("no rule applied to {}, so `{}` is not checked", item.label(), self.wanted);
            self.excluded(item, &self.at.key("result"), &message, None);
        }
    }

    fn excluded(&mut self, item: Item<'_>, at: &Path, message: &str, meant: Option<&str>) {
        self.warn(at, message, meant);
        self.row(&item.label(), !self.strict, "Excluded", message);
    }

    /// Like [`Checker::excluded`], where Kyverno has no row.
    fn doubt(&mut self, at: &Path, message: &str, meant: Option<&str>) {
        self.warn(at, message, meant);
        if self.strict {
            self.row("", false, "Not found", message);
        }
    }

    fn warn(&mut self, at: &Path, message: &str, meant: Option<&str>) {
        let hint = meant
            .map(|name| format!("did you mean {name:?}?"))
            .or((!self.strict).then(|| "--strict fails this".into()));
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

/// Kyverno goes over a ClusterPolicy once to mutate, once to verify images, once to validate (which takes in
/// `verifyImages` again) and once to generate. A first pass without the rule leaves an `Excluded` row.
fn follows_another_pass(response: &Response) -> bool {
    let pass = |phase| if phase == Phase::MutateExisting { Phase::Mutate } else { phase };
    let earlier = response.policy.rules.iter().any(|rule| pass(rule.action.phase()) < pass(response.phase));
    is_classic(&response.policy) && (earlier || response.phase == Phase::VerifyImages)
}
