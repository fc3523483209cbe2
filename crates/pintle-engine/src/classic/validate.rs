//! Runs `validate` rules.

use pintle_policy::classic::context::ForEach;
use pintle_policy::classic::manifests::Manifests;
use pintle_policy::classic::pattern::Pattern;
use pintle_policy::classic::template::Prepared;
use pintle_policy::classic::validate::{Check, ElementCheck, Validation};
use pintle_value::{Str, Value, format_str};
use smallvec::SmallVec;

use super::error::Error;
use super::mismatch::Mismatch;
use super::pattern;
use super::scope::{Scope, conditions, render};
use super::standards;
use super::trace::shapes;
use crate::exemption::Exemption;
use crate::{Reason, Status, Verdict, Violation, cel};

/// `None` if there was nothing to check: no element in any loop, or no object for a pattern.
pub(super) fn run(rule: &Validation, exemption: &Exemption, scope: Scope<'_>) -> Result<Option<Verdict>, Error> {
    Checker {
        rule,
        exemption,
        scope,
        subject: scope.run.cx.request.object(),
    }
    .check(&rule.check)
}

/// What the patterns in a loop's body apply to: the element, or what they apply to around the loop.
pub(super) fn subject_of<'a>(body: &ElementCheck, element: &'a Value, outer: &'a Value) -> Result<&'a Value, Error> {
    match (body.on_element, element) {
        (Some(true) | None, Value::Object(_)) => Ok(element),
        (Some(true), other) => Err(Error::Type {
            expected: "a map for elementScope",
            found: other.type_name(),
        }),
        _ => Ok(outer),
    }
}

#[derive(Clone, Copy)]
struct Checker<'a> {
    rule: &'a Validation,
    exemption: &'a Exemption,
    scope: Scope<'a>,
    /// What patterns apply to.
    subject: &'a Value,
}

impl Checker<'_> {
    fn check(self, check: &Check) -> Result<Option<Verdict>, Error> {
        Ok(match check {
            Check::Pattern(_) | Check::AnyPattern(_) | Check::PodSecurity(_) | Check::Manifests(_)
                if self.subject.is_null() =>
            {
                None
            }
            Check::Pattern(pattern) => Some(self.pattern(pattern)?),
            Check::AnyPattern(patterns) => Some(self.any_pattern(patterns)?),
            Check::Deny(conditions) => {
                let decision = conditions::decide(self.scope, conditions)
                    .map_err(Error::during("failed to check deny conditions"))?;
                if !decision.holds {
                    return Ok(Some(Verdict::pass(self.rule.passed.clone())));
                }
                let verdict = match conditions::explain(self.scope, &self.message(), &decision) {
                    message if message.is_empty() => {
                        Verdict::fail(format_str!("validation error: rule {} failed", self.name()))
                    }
                    message => Verdict::fail(message),
                };
                self.scope.tracer().set_message(&verdict.message);
                Some(verdict)
            }
            Check::PodSecurity(rule) => Some(standards::pod_security(rule, self.exemption, self.scope)?),
            Check::Cel(program) => Some(cel::run_on_object(program, self.scope.run.cx)),
            Check::Assert(tree) => Some(standards::assert(tree, self.scope)?),
            Check::Manifests(rule) => {
                let rule = render::prepare(self.scope, rule, |source| Ok(Manifests::read(source)))?;
                Some(super::manifests::run(
                    (*rule).as_ref().map_err(Error::invalid)?,
                    self.scope.run.cx,
                ))
            }
            Check::ForEach(loops) => self.loops(loops)?,
        })
    }

    fn pattern(self, pattern: &Prepared<Pattern>) -> Result<Verdict, Error> {
        let pattern = render::prepare(self.scope, pattern, |source| Ok(Pattern::new(source)))?;
        self.scope
            .tracer()
            .with(|trace| shapes::patterns(trace, self.scope, &[&pattern], false, self.subject));
        Ok(match pattern::check(&pattern, self.subject) {
            Ok(()) => Verdict::pass(self.rule.passed.clone()),
            Err(mismatch) if mismatch.is_skip() => Verdict::skip(Reason::NotApplicable, mismatch.to_string()),
            Err(mismatch) => self.failure(
                &format!("rule {} failed at path {}", self.name(), mismatch.path()),
                &mismatch,
            ),
        })
    }

    fn any_pattern(self, patterns: &[(Prepared<Pattern>, Str)]) -> Result<Verdict, Error> {
        let prepared = patterns
            .iter()
            .map(|(pattern, _)| render::prepare(self.scope, pattern, |source| Ok(Pattern::new(source))));
        let prepared = prepared.collect::<Result<SmallVec<[_; 2]>, _>>()?;
        self.scope.tracer().with(|trace| {
            let all: Vec<&Pattern> = prepared.iter().map(AsRef::as_ref).collect();
            shapes::patterns(trace, self.scope, &all, true, self.subject);
        });
        let mut mismatches = SmallVec::<[_; 2]>::new();
        for (pattern, (_, passed)) in prepared.iter().zip(patterns) {
            match pattern::check(pattern, self.subject) {
                Ok(()) => return Ok(Verdict::pass(passed.clone())),
                Err(mismatch) => mismatches.push(mismatch),
            }
        }
        let failed = mismatches.iter().find(|mismatch| !mismatch.is_skip());
        let details = mismatches
            .iter()
            .enumerate()
            .filter_map(|(index, mismatch)| match mismatch.is_skip() {
                false => Some(format!(
                    "rule {}[{index}] failed at path {}",
                    self.name(),
                    mismatch.path()
                )),
                true => failed
                    .is_none()
                    .then(|| format!("rule {}[{index}] skipped: {mismatch}", self.name())),
            });
        let details = details.collect::<Vec<_>>().join(" ");
        Ok(failed.map_or_else(
            || Verdict::skip(Reason::NotApplicable, &details),
            |mismatch| self.failure(&details, mismatch),
        ))
    }

    /// The status does not depend on the order of the elements. A failure outranks an error. Otherwise, under
    /// `failurePolicy: Ignore`, one element that cannot be evaluated would let the others in unchecked.
    fn loops(self, loops: &[ForEach<ElementCheck>]) -> Result<Option<Verdict>, Error> {
        let mut any_passed = false;
        let mut failure = None;
        let mut first_error = None;
        'loops: for each in loops {
            let elements = match conditions::elements_to_check(self.scope, each) {
                Ok(elements) => elements,
                Err(error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
            };
            for (index, element) in elements.iter().enumerate() {
                let checked = conditions::visit(self.scope, each, (index, element), |scope| {
                    self.element(&each.body, element, scope)
                });
                match checked.map(Option::flatten) {
                    Ok(Some(verdict)) if verdict.status == Status::Fail => {
                        let message = format_str!("validation failure: {}", verdict.message);
                        failure.get_or_insert(Verdict { message, ..verdict });
                        if !self.scope.tracer().wants_all() {
                            break 'loops;
                        }
                    }
                    Ok(verdict) => any_passed |= verdict.is_some_and(|verdict| verdict.status == Status::Pass),
                    Err(error) if error.is_over_limit() => {
                        first_error = Some(Error::during("validation failure")(error));
                        break 'loops;
                    }
                    Err(error) => _ = first_error.get_or_insert_with(|| Error::during("validation failure")(error)),
                }
            }
        }
        match (failure, first_error) {
            (Some(failure), _) => Ok(Some(failure)),
            (None, Some(error)) => Err(error),
            (None, None) => Ok(any_passed.then(|| Verdict::pass("rule passed"))),
        }
    }

    fn element(self, body: &ElementCheck, element: &Value, scope: Scope<'_>) -> Result<Option<Verdict>, Error> {
        let subject = subject_of(body, element, self.subject)?;
        Checker {
            rule: self.rule,
            exemption: self.exemption,
            scope,
            subject,
        }
        .check(&body.check)
    }

    fn name(&self) -> &str {
        &self.scope.run.cx.entry.rule.name
    }

    /// A message that cannot be filled in must not hide the failure that it is about.
    fn message(self) -> Str {
        render::text(self.scope, &self.rule.message).unwrap_or_else(|_| self.rule.raw_message.clone())
    }

    fn failure(self, detail: &str, mismatch: &Mismatch<'_>) -> Verdict {
        let message = self.message();
        let separator = if message.is_empty() {
            ""
        } else if message.ends_with('.') {
            " "
        } else {
            ". "
        };
        let violation = Violation {
            path: mismatch.steps(),
            expected: mismatch.expected().cloned().unwrap_or_default(),
            actual: mismatch.actual.clone(),
            ..Violation::default()
        };
        Verdict {
            violation: Some(Box::new(violation)),
            ..Verdict::fail(format!("validation error: {message}{separator}{detail}"))
        }
    }
}
