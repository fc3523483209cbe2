//! Classic exceptions. Each becomes one exception for each policy that it exempts from.

use pintle_policy::classic::Guard;
use pintle_policy::{Exception, Id, Reads};
use pintle_value::{Str, Value, format_str, json};

use crate::cel::{Access, Expr, Op, Printer};
use crate::document::{self, API_VERSION};
use crate::draft::{Draft, DraftValue};
use crate::findings::{Result, Unsupported, unsupported};
use crate::invocation::Invocation;
use crate::matching::Matching;
use crate::rule::RuleCompiler;
use crate::scope::{Scope, context};
use crate::term::Term;
use crate::triggers::Triggers;

/// Whether a document is a classic exception that names the policy.
pub fn names_policy(exception: &Value, policy: &Value) -> bool {
    let is_classic = exception.kind() == "PolicyException" && exception.gvk().group == "kyverno.io";
    let mut named = exception["spec"]["exceptions"]
        .items()
        .iter()
        .map(|entry| entry["policyName"].text());
    is_classic && Id::of(policy).is_some_and(|id| named.any(|name| is_name_of(name, &id)))
}

fn is_name_of(name: &str, id: &Id) -> bool {
    name == id.key() || (id.kind.namespaced && name.strip_prefix("*/") == Some(&id.name))
}

/// When each exception holds for a draft. If one has no exact form, the rule has none either.
pub(crate) fn conditions<'e>(
    exceptions: &'e [Exception],
    draft: &Draft,
    compiler: &RuleCompiler<'_>,
) -> Result<Vec<(&'e Exception, Expr)>> {
    let mut found = Vec::new();
    for exception in exceptions {
        let name_it = |error: Unsupported| Unsupported {
            path: None,
            reason: format!("its exception {}: {}", exception.key(), error.reason),
        };
        let holds = condition(exception, draft, compiler).map_err(name_it)?;
        if !holds.is(false) {
            found.push((exception, holds));
        }
    }
    Ok(found)
}

fn condition(exception: &Exception, draft: &Draft, compiler: &RuleCompiler<'_>) -> Result<Expr> {
    let names = exception
        .exempted
        .iter()
        .filter(|it| is_name_of(&it.policy, &compiler.policy.id))
        .flat_map(|it| &it.rules);
    let is_named = |rule: &str| names.clone().any(|name| name.matches(rule));
    if !draft.resources.iter().any(|(.., rule)| is_named(rule)) {
        return Ok(Expr::literal(false));
    }
    let Some(pintle_policy::Guard::Classic(Guard {
        conditions,
        pod_security,
    })) = &exception.guard
    else {
        return unsupported("it has an error");
    };
    if !pod_security.is_empty() {
        return unsupported("a CEL exception cannot exempt from single Pod Security controls");
    }
    let each = || {
        draft
            .resources
            .iter()
            .flat_map(|(api, operations, rule)| operations.members().map(move |it| (api, it, rule)))
    };
    let triggers: Triggers = each()
        .map(|(api, operation, _)| (api.clone(), Invocation::Request(operation)))
        .collect();
    let info = RuleCompiler {
        has_controllers: false,
        ..*compiler
    }
    .info(&triggers);
    let scope = Scope::new(&info);
    let matching = Matching {
        scope: &scope,
        assumed: None,
    };
    let cases = each().map(|(api, operation, rule)| {
        let holds = Expr::and([
            Expr::literal(is_named(rule)),
            matching.remaining_condition(&exception.matcher, api, operation)?,
        ]);
        Ok((api, operation, holds))
    });
    let mut clauses = vec![Matching::combine(&cases.collect::<Result<Vec<_>>>()?)];
    if !exception.background
        && compiler.policy.settings.background
        && (exception.reads | exception.matcher.reads()).contains(Reads::USER)
    {
        // A scan has no user, and must not take that for a match.
        clauses.push(crate::scope::user().field("username").present());
    }
    clauses.push(false_on_error(
        &context::define(&scope, &compiler.program.gate.context).conditions(conditions)?,
    )?);
    let holds = Expr::and(clauses);
    if holds.reads("namespaceObject") && compiler.options.target == crate::Target::Native {
        return unsupported("the API server gives match conditions no Namespace");
    }
    Ok(holds)
}

/// A classic exception whose conditions give an error exempts nothing.
fn false_on_error(test: &Expr) -> Result<Expr> {
    if !test.can_fail() {
        return Ok(test.clone());
    }
    let (first, branches) = match test.parts() {
        (Op::If, [condition, then, otherwise]) => {
            (condition, Some((false_on_error(then)?, false_on_error(otherwise)?)))
        }
        (Op::And, operands) => {
            return Ok(Expr::and(
                operands.iter().map(false_on_error).collect::<Result<Vec<_>>>()?,
            ));
        }
        _ => (test, None),
    };
    let error_sources = first.error_sources();
    let are_there = error_sources
        .iter()
        .map(|error_source| Term::new(unchecked(error_source), pintle_schema::Type::Unknown).present());
    let first = first.replace(&|node| {
        if error_sources.contains(node) {
            Some(unchecked(node).with_access(Access::Present))
        } else {
            None
        }
    });
    if first.can_fail() {
        return unsupported("CEL cannot catch an error, as its conditions do");
    }
    let test = match branches {
        Some((then, otherwise)) => first.choose(&then, &otherwise),
        None => first,
    };
    Ok(Expr::and(are_there.chain([test])))
}

fn unchecked(chain: &Expr) -> Expr {
    match chain.parts() {
        (Op::Select(Access::Strict), [operand, key]) => unchecked(operand).select(key.clone(), Access::Unchecked),
        (Op::Select(access), [operand, key]) => unchecked(operand).select(key.clone(), *access),
        _ => chain.clone(),
    }
}

pub(crate) fn condition_name(exception: &Exception) -> Str {
    crate::names::join("except", &exception.key().replace('/', "-")).into()
}

/// A CEL exception for a namespaced policy must be in that policy's namespace.
pub(crate) fn namespace<'a>(exception: &'a Exception, policy: &'a Value) -> &'a str {
    match policy.namespace() {
        "" => exception.source.namespace(),
        namespace => namespace,
    }
}

pub(crate) fn document(exception: &Exception, holds: &Expr, policy: &Value) -> Value {
    let source = &exception.source;
    let namespace = namespace(exception, policy);
    let mut name = crate::names::join(source.name(), policy.name());
    if namespace != source.namespace() && !source.namespace().is_empty() {
        // Exceptions of one name may come from several namespaces.
        name = crate::names::join(source.namespace(), &name);
    }
    let reference = match policy.namespace() {
        "" => policy.name().into(),
        namespace => format_str!("{namespace}/{}", policy.name()),
    };
    let spec = DraftValue::Map(vec![
        (
            "policyRefs",
            DraftValue::Fixed(json!([{"name": reference, "kind": policy.kind()}])),
        ),
        (
            "matchConditions",
            DraftValue::conditions(&[("match".into(), holds.inlined())]),
        ),
    ]);
    let spec = document::print(&spec, &mut Printer::default());
    document::document(
        API_VERSION,
        "PolicyException",
        document::metadata(source, &name, namespace),
        spec,
    )
}
