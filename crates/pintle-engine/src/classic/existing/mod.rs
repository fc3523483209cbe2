//! `allowExistingViolations`: an update that fails is excused only if the old object had each of its violations.
//!
//! A violation is a check together with the place that fails it. The entries of a list go by their `name`, so moving
//! one changes nothing, and those without a name are counted. A field that stays wrong is the same violation whatever
//! its value, so that an old workload can still get a new image. Another forbidden item in a list is a new violation,
//! and so is an amount that moves further past a condition's limit. A computed key can stand for any number of
//! fields, so it is the same violation only with the same value or, if that tells nothing, the same inputs.
//!
//! This runs only for an update that has failed. Whenever the violations cannot be listed, nothing is excused.

mod conditions;
mod patterns;
mod violations;

use pintle_policy::Reads;
use pintle_policy::classic::Program;
use pintle_policy::classic::condition::Conditions;
use pintle_policy::classic::context::ForEach;
use pintle_policy::classic::pattern::Pattern;
use pintle_policy::classic::template::Prepared;
use pintle_policy::classic::validate::{Check, ElementCheck, Validation};
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{Object, Value};

use self::violations::{Violations, entry_name};
use super::error::Error;
use super::run::Run;
use super::scope::{self, Scope, render};
use super::{standards, validate};
use crate::context::Context;
use crate::exemption::Exemption;
use crate::{Request, Status, assert, matching, pod_security};

pub(super) fn has_only_existing_violations(program: &Program, rule: &Validation, cx: Context<'_>) -> bool {
    let cx = Context {
        trace: Default::default(),
        ..cx
    };
    if cx.request.operation() != Operation::Update || !would_refuse_creation(program, cx) {
        return false;
    }
    // No object has a violation that depends on who makes the request.
    if denies(&rule.check) && cx.entry.rule.reads.intersects(Reads::USER | Reads::ROLES) {
        return false;
    }
    // An update that changes nothing has the old object's violations, and none that is about a change.
    let unchanged = cx.request.clone().with_object(cx.request.old_object().clone());
    match (
        list(program, rule, cx),
        list(
            program,
            rule,
            Context {
                request: &unchanged,
                ..cx
            },
        ),
    ) {
        (Ok(new), Ok(old)) => !new.is_empty() && new.are_among(&old),
        _ => false,
    }
}

fn denies(check: &Check) -> bool {
    match check {
        Check::ForEach(loops) => loops.iter().any(|each| denies(&each.body.check)),
        other => matches!(other, Check::Deny(_)),
    }
}

/// Whether the rule would not have let the old object be created.
fn would_refuse_creation(program: &Program, cx: Context<'_>) -> bool {
    let api = cx.request.api();
    let old = cx.request.old_object();
    // The old object was not created through a subresource, and perhaps not by this user. A rule that matches only a
    // subresource or certain users may never have seen it.
    let own_api = ApiType::new(old.api_version(), old.kind(), &api.plural, api.namespaced);
    let anonymous = Value::object([("username", "system:anonymous")]);
    let creation = Request::new(Operation::Create, own_api, old.clone()).with_user(anonymous);
    if matching::matches(&cx.entry.rule.matcher, &creation, cx.policy_access.world()) != Ok(true) {
        return false;
    }
    let replay = cx.request.clone().with_object(old.clone());
    let request = &replay
        .with_old_object(Object::new().into())
        .with_operation(Operation::Create);
    super::run_once(program, Context { request, ..cx })
        .iter()
        .any(|verdict| verdict.status == Status::Fail)
}

/// Every violation of a request, where the rule itself stops at the first.
fn list(program: &Program, rule: &Validation, cx: Context<'_>) -> Result<Violations, Error> {
    let run = Run::new(program, cx);
    let mut found = Violations::default();
    scope::conditions::enter(run.scope(), &program.gate, |scope| {
        let exemption = &super::exemption(scope)?;
        if exemption.0.iter().any(|exception| !exception.partial) {
            return Ok(());
        }
        Lister {
            scope,
            exemption,
            subject: cx.request.object(),
            location: "",
        }
        .check(&rule.check, &mut found)
    })?;
    Ok(found)
}

#[derive(Clone, Copy)]
struct Lister<'a> {
    scope: Scope<'a>,
    exemption: &'a Exemption,
    /// What patterns apply to.
    subject: &'a Value,
    /// The loops and elements around the check.
    location: &'a str,
}

impl Lister<'_> {
    fn check(self, check: &Check, found: &mut Violations) -> Result<(), Error> {
        match check {
            Check::Pattern(pattern) => self.patterns([pattern], found)?,
            Check::AnyPattern(patterns) => self.patterns(patterns.iter().map(|(pattern, _)| pattern), found)?,
            Check::Deny(conditions) => self.deny(conditions, found)?,
            Check::ForEach(loops) => {
                loops
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, each)| self.elements(index, each, found))?;
            }
            Check::PodSecurity(rule) => {
                let mut violations = pod_security::Violations::find(rule, self.subject).map_err(Error::invalid)?;
                standards::exclude(&mut violations, self.exemption);
                violations.identities().for_each(|identity| found.add(identity));
            }
            Check::Assert(tree) => {
                let failures = standards::failed_assertions(tree, self.scope)?;
                if failures.len() >= assert::MAX_FAILURES {
                    return Err(Error::Limit(assert::MAX_FAILURES, "failed assertions"));
                }
                failures.into_iter().for_each(|failure| found.add(failure));
            }
            Check::Cel(_) | Check::Manifests(_) => return Err(Error::invalid("this check excuses nothing")),
        }
        Ok(())
    }

    /// Unless one of the patterns is met, the mismatches with all of them.
    fn patterns<'p>(
        self,
        patterns: impl IntoIterator<Item = &'p Prepared<Pattern>>,
        found: &mut Violations,
    ) -> Result<(), Error> {
        let prepared = patterns
            .into_iter()
            .map(|it| render::prepare(self.scope, it, |source| Ok(Pattern::new(source))));
        let prepared = prepared.collect::<Result<Vec<_>, _>>()?;
        if prepared
            .iter()
            .all(|pattern| super::pattern::check(pattern, self.subject).is_err())
        {
            for (index, pattern) in prepared.iter().enumerate() {
                patterns::list(pattern, self.subject, &format!("{}/{index}", self.location), found);
            }
        }
        Ok(())
    }

    fn deny(self, conditions: &Conditions, found: &mut Violations) -> Result<(), Error> {
        if !scope::conditions::decide(self.scope, conditions)?.holds {
            return Ok(());
        }
        found.add(self.location.to_owned());
        for (index, condition) in conditions.any.iter().chain(&conditions.all).enumerate() {
            let location = format!("{}/{index}", self.location);
            conditions::list(condition, self.scope, &location, found)
                .or_else(|error| found.add_error(&location, error))?;
        }
        Ok(())
    }

    fn elements(self, index: usize, each: &ForEach<ElementCheck>, found: &mut Violations) -> Result<(), Error> {
        let location = format!("{}/{index}", self.location);
        let elements = match scope::conditions::elements_to_check(self.scope, each) {
            Ok(elements) => elements,
            Err(error) => return found.add_error(&location, error),
        };
        for (index, element) in elements.iter().enumerate() {
            let location = &format!("{location}[{}]", entry_name(element));
            let listed = scope::conditions::visit(self.scope, each, (index, element), |scope| {
                let subject = validate::subject_of(&each.body, element, self.subject)?;
                Lister {
                    scope,
                    exemption: self.exemption,
                    subject,
                    location,
                }
                .check(&each.body.check, found)
            });
            listed.map(drop).or_else(|error| found.add_error(location, error))?;
        }
        Ok(())
    }
}
