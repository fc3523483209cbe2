//! `validate` rules.

mod embedded_cel;
mod pod_security;

use pintle_policy::FailurePolicy;
use pintle_policy::classic::context::ForEach;
use pintle_policy::classic::pattern::Pattern;
use pintle_policy::classic::template::{Part, Template};
use pintle_policy::classic::validate::{Check, ElementCheck, Validation};
use pintle_policy::matcher::Operations;
use pintle_schema::Type;

use crate::cel::{Access, Expr, LoopKind, Op};
use crate::draft::{Draft, DraftValue};
use crate::findings::{Caveat, Result, at, unsupported};
use crate::placeholders::Placeholders;
use crate::rule::RuleCompiler;
use crate::scope::{Element, Scope, request};
use crate::term::Term;
use crate::{Target, pattern};

pub(crate) fn draft(
    rule: &Validation,
    mut draft: Draft,
    preconditions: &[Expr],
    compiler: &RuleCompiler<'_>,
    scope: &Scope<'_>,
) -> Result<Draft> {
    let denies = draft.settings["validationActions"][0] == "Deny";
    let errors_refuse = denies && compiler.policy.settings.failure_policy == FailurePolicy::Fail;
    if denies && rule.allows_existing && scope.rule.invocations.requests.contains(Operations::UPDATE) {
        scope.note(Caveat::ExistingViolations);
    }
    if let Check::Cel(_) = rule.check {
        return embedded_cel::draft(draft, preconditions, errors_refuse, compiler, scope);
    }
    let guard = draft.add_preconditions(preconditions, errors_refuse);
    let checks = match &rule.check {
        Check::PodSecurity(standard) => pod_security::checks(standard, scope)?,
        check => vec![(
            holds(check, &request::object(scope), scope)?,
            message(rule, compiler, scope),
        )],
    };
    let validations = checks.into_iter().map(|(holds, message)| {
        let expression = (
            "expression",
            DraftValue::Test(guard.choose(&holds, &Expr::literal(true))),
        );
        DraftValue::Map([expression].into_iter().chain(message).collect())
    });
    draft
        .body
        .push(("validations", DraftValue::List(validations.collect())));
    let properties = compiler.program.properties.iter().map(|(key, text)| {
        Ok(DraftValue::Map(vec![
            ("key", DraftValue::fixed(key)),
            ("valueExpression", DraftValue::Cel(lenient_text(text, scope)?)),
        ]))
    });
    draft
        .body
        .push(("auditAnnotations", DraftValue::List(properties.collect::<Result<_>>()?)));
    Ok(draft)
}

/// Whether a check does not fail. `subject` is what its patterns apply to.
pub(crate) fn holds(check: &Check, subject: &Term, scope: &Scope<'_>) -> Result<Expr> {
    let yes = Expr::literal(true);
    let outcomes = |patterns: &mut dyn Iterator<Item = _>| {
        let outcome = |prepared| {
            let mut placeholders = Placeholders::new(scope);
            let pattern: Pattern = placeholders.prepare(prepared, Pattern::new)?;
            pattern::check(&pattern, &subject.assume_present(), None, &placeholders)
        };
        patterns.map(outcome).collect::<Result<Vec<_>>>()
    };
    let of_subject = |holds: &dyn Fn() -> Result<Expr>| match subject.present() {
        absent if absent.is(false) => Ok(yes.clone()),
        present => Ok(present.choose(&scope.checked(holds)?, &yes)),
    };
    match check {
        Check::Pattern(pattern) => of_subject(&|| {
            Ok(Expr::and(
                outcomes(&mut [pattern].into_iter())?.into_iter().map(|it| it.ok),
            ))
        }),
        Check::AnyPattern(patterns) => of_subject(&|| {
            let outcomes = outcomes(&mut patterns.iter().map(|(pattern, _)| pattern))?;
            let all_skipped = Expr::and(outcomes.iter().map(pattern::Outcome::is_skipped));
            Ok(Expr::or(
                outcomes.iter().map(pattern::Outcome::passes).chain([all_skipped]),
            ))
        }),
        Check::Deny(conditions) => Ok(scope.conditions(conditions)?.not()),
        // A failure outranks an error, as `false` does in CEL.
        Check::ForEach(loops) => {
            let each = loops
                .iter()
                .map(|each| at(&each.at, holds_for_each(each, subject, scope)));
            Ok(Expr::and(each.collect::<Result<Vec<_>>>()?))
        }
        Check::PodSecurity(_) if subject.present().is(false) => Ok(yes),
        Check::Assert(_) => unsupported("assertion trees are not converted"),
        Check::Manifests(_) => unsupported("no CEL policy verifies the signatures of manifests"),
        Check::PodSecurity(_) | Check::Cel(_) => unsupported("this check is no single expression"),
    }
}

/// The scope and the element of a loop's body, and whether the element does not fail.
fn element_holds<'a>(
    each: &ForEach<ElementCheck>,
    list: &Term,
    subject: &Term,
    scope: &Scope<'a>,
) -> Result<(Scope<'a>, Element, Expr)> {
    let (inner, element, preconditions) = scope.enter(each, list)?;
    let item = Term::new(element.item.expr(), element.list.ty.item());
    let is_map = item.ty.is_object() || item.ty == Type::Unknown;
    let subject = match each.body.on_element {
        Some(true) | None if is_map => &item,
        Some(true) => return unsupported("elementScope needs a list of maps"),
        _ => subject,
    };
    let holds = preconditions.choose(&holds(&each.body.check, subject, &inner)?, &Expr::literal(true));
    Ok((inner, element, holds))
}

/// A list that the request lacks is empty. One that a look-up lacks is an error, or removing a deny list from its
/// ConfigMap would admit everything.
fn list_to_check(list: &Term) -> Term {
    if list.value.has_look_up() {
        list.strict()
    } else {
        list.missing_as_null()
    }
}

fn holds_for_each(each: &ForEach<ElementCheck>, subject: &Term, scope: &Scope<'_>) -> Result<Expr> {
    scope.checked(|| {
        let list = scope.list(each, list_to_check)?;
        if list.present().is(false) {
            return Ok(Expr::literal(true));
        }
        let (_, element, holds) = element_holds(each, &list, subject, scope)?;
        Ok(element.iterate(LoopKind::All, &element.list.items(), Expr::literal(true), holds))
    })
}

/// The fields of a validation that hold its message.
fn message(rule: &Validation, compiler: &RuleCompiler<'_>, scope: &Scope<'_>) -> Vec<(&'static str, DraftValue)> {
    let template = match &rule.check {
        Check::Deny(conditions) if rule.message.is_empty() => conditions
            .any
            .iter()
            .chain(&conditions.all)
            .map(|it| &it.message)
            .find(|it| !it.is_empty()),
        _ => None,
    };
    let template = template.unwrap_or(&rule.message);
    let fixed = |text: &str| vec![("message", DraftValue::fixed(one_line(text)))];
    match template.literal() {
        Some("") => {
            return fixed(&format!(
                "validation error: rule {} failed",
                compiler.rule.written_name()
            ));
        }
        Some(text) => return fixed(text),
        None => {}
    }
    let computed =
        scope.with_error_sources(|| lenient_text(template, scope).or_else(|_| message_for_first_failure(rule, scope)));

    match computed {
        Ok((text, _)) if compiler.options.target == Target::Cel || !text.needs_engine() => {
            vec![("messageExpression", DraftValue::Cel(text))]
        }
        _ => {
            scope.note(Caveat::MessageKept);
            let written = &compiler.policy.source["spec"]["rules"]
                .items()
                .iter()
                .find(|it| it["name"] == compiler.rule.written_name());
            fixed(written.map_or(&rule.raw_message, |it| it["validate"]["message"].text()))
        }
    }
}

/// A message about an element, for the first that fails.
fn message_for_first_failure(rule: &Validation, scope: &Scope<'_>) -> Result<Expr> {
    let Check::ForEach(loops) = &rule.check else {
        return unsupported("the message has no CEL form");
    };
    let messages = loops.iter().map(|each| {
        let (inner, element, holds) =
            element_holds(each, &scope.list(each, list_to_check)?, &request::object(scope), scope)?;
        Ok(element.iterate(
            LoopKind::Map,
            &element.list.items(),
            holds.not(),
            lenient_text(&rule.message, &inner)?,
        ))
    });
    let first = Expr::concat(messages.collect::<Result<Vec<_>>>()?).select(Expr::literal(0), Access::Present);
    Ok(Expr::call("string", [first]))
}

/// A template as one line of text, in which an absent value is empty.
fn lenient_text(template: &Template, scope: &Scope<'_>) -> Result<Expr> {
    let scope = Scope {
        in_braces: true,
        ..scope.clone()
    };
    let part = |part: &Part| match part {
        Part::Text(text) => Ok(Expr::literal(text.replace('\n', " "))),
        Part::Variable(query) => {
            let term = scope.query(query, None)?.term()?.failed_call_as_null();
            let empty = Expr::literal("");
            Ok(match &term.ty {
                Type::List(item) if item.is_text() => term.items().method("join", [Expr::literal(", ")]),
                Type::Name | Type::String => term.or_value(&empty),
                _ => term.present().choose(&term.assume_present().to_text(), &empty),
            })
        }
    };
    let text = Expr::concat(template.parts.iter().map(part).collect::<Result<Vec<_>>>()?);
    Ok(if matches!(text.parts().0, Op::Concat) {
        text
    } else {
        Expr::call("string", [text])
    })
}

/// The API server takes only messages of one line.
pub(crate) fn one_line(message: &str) -> String {
    message.trim().lines().map(str::trim).collect::<Vec<_>>().join(" ")
}
