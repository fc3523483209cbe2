//! The findings of a preflight, and the checks of policies and exceptions.

use std::collections::BTreeSet;
use std::fmt::Display;

use pintle_api::{Problem, Problems};
use pintle_files::Origin;
use pintle_policy::{Actions, Exception, FailurePolicy, Phase, Policy, Program, Rule, permissions};
use pintle_value::{Path, Value};

use super::{differences, settings};
use crate::commands::installation;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Section {
    Blocker,
    /// Writes that restart, start or end Pods.
    Workload,
    Difference,
    Deprecation,
    Ineffective,
    Write,
}

#[derive(Default)]
pub(super) struct Findings {
    lines: BTreeSet<(Section, String)>,
    pub(super) policies: usize,
    pub(super) exceptions: usize,
}

/// `Kind namespace/name`.
pub(super) fn name(kind: &str, namespace: &str, name: &str) -> String {
    format!(
        "{kind} {namespace}{}{name}",
        if namespace.is_empty() { "" } else { "/" }
    )
}

/// `FILE:LINE: ` for a path.
pub(super) fn place(origin: &Origin, path: &Path) -> String {
    format!("{}:{}: ", origin.source.name, origin.position(path).line)
}

/// The consequence of an error that breaks one rule of a policy whose other rules are valid. Kyverno has accepted that
/// policy and runs the other rules, as we will, so the error does not block the switch.
fn consequence(policy: &Policy, problem: &Problem) -> Option<&'static str> {
    let is_broken = |rule: &Rule| matches!(rule.program, Program::Broken(_));
    if !problem.is_error() || policy.rules.iter().all(|rule| is_broken(rule)) {
        return None;
    }
    let has_problem = |rule: &Rule| problem.path.steps().starts_with(policy.path_of(rule).steps());
    let rule = policy.rules.iter().find(|rule| is_broken(rule) && has_problem(rule))?;
    let is_enforced = rule
        .action
        .enforcement()
        .is_some_and(|it| it.actions.contains(Actions::DENY));
    let decides = is_enforced || rule.action.phase() == Phase::Mutate;
    Some(
        if decides && policy.settings.admission && policy.settings.failure_policy == FailurePolicy::Fail {
            "this rule WILL REFUSE every request that it matches; the other rules stay in force"
        } else {
            "this rule gives an error for what it matches; the other rules stay in force"
        },
    )
}

impl Findings {
    pub(super) fn add(&mut self, section: Section, line: impl Display) {
        self.lines.insert((section, line.to_string()));
    }

    /// Checks a policy, an exception or one of Kyverno's Deployments. Anything else is passed over.
    pub(super) fn check(&mut self, document: &Value, origin: Option<&Origin>) {
        let subject = |path: &Path| {
            let place = origin.map(|origin| place(origin, path)).unwrap_or_default();
            place + &name(document.kind(), document.namespace(), document.name())
        };
        if let Some(policy) = Policy::compile(document).filter(|policy| !policy.id.kind.is_native()) {
            self.policies += 1;
            let mut others = Problems::default();
            for problem in policy.problems.iter() {
                match consequence(&policy, problem) {
                    Some(consequence) => {
                        self.add(
                            Section::Difference,
                            format_args!("{}: {problem}: {consequence}", subject(&problem.path)),
                        );
                    }
                    None => others.extend([problem.clone()]),
                }
            }
            self.add_problems(&others, subject);
            for (path, difference) in differences::of(&policy) {
                self.add(
                    Section::Difference,
                    format_args!("{}: {path}: {difference}", subject(&path)),
                );
            }
            for (path, warning) in permissions::sensitive(&policy) {
                self.add(
                    Section::Difference,
                    format_args!("{}: {path}: {warning}", subject(&path)),
                );
            }
        } else if let Some(exception) = Exception::compile(document) {
            self.exceptions += 1;
            self.add_problems(&exception.problems, subject);
            for (path, difference) in differences::of_exception(&exception) {
                self.add(
                    Section::Difference,
                    format_args!("{}: {path}: {difference}", subject(&path)),
                );
            }
        } else if installation::is_controller(document) {
            settings::check_flags(&subject(&Path::root()), installation::flags(document), self);
        }
    }

    fn add_problems(&mut self, problems: &Problems, subject: impl Fn(&Path) -> String) {
        for problem in problems.iter() {
            let section = match (problem.is_error(), problem.is_deprecation) {
                (true, _) => Section::Blocker,
                (false, true) => Section::Deprecation,
                (false, false) => Section::Difference,
            };
            self.add(section, format_args!("{}: {problem}", subject(&problem.path)));
        }
    }

    pub(super) fn lines(&self, wanted: Section) -> impl Iterator<Item = &str> {
        self.lines
            .iter()
            .filter(move |(section, _)| *section == wanted)
            .map(|(_, line)| line.as_str())
    }

    pub(super) fn blocks(&self) -> bool {
        self.lines(Section::Blocker).next().is_some()
    }
}
