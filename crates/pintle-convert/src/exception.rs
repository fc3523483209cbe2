//! Classic exceptions. Each becomes one exception for each policy that it exempts from.

use pintle_policy::classic::Guard;
use pintle_policy::{Exception, Id, Reads};
use pintle_value::{Str, Value, format_str, json};

use crate::cel::{Access, Expr, Op, Printer};
use crate::document::{self, API_VERSION};
use crate::draft::{Draft, Tree};
use crate::findings::{Result, Unsupported, unsupported};
use crate::matching::Matching;
use crate::occasions::Occasion;
use crate::rule::{Triggers, Unit};
use crate::scope::Scope;
use crate::term::Term;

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
    unit: &Unit<'_>,
) -> Result<Vec<(&'e Exception, Expr)>> {
    let mut found = Vec::new();
    for exception in exceptions {
        let name_it = |error: Unsupported| Unsupported {
            path: None,
            reason: format!("its exception {}: {}", exception.key(), error.reason),
        };
        let holds = condition(exception, draft, unit).map_err(name_it)?;
        found.extend((!holds.is(false)).then_some((exception, holds)));
    }
    Ok(found)
}

fn condition(exception: &Exception, draft: &Draft, unit: &Unit<'_>) -> Result<Expr> {
    let names = exception
        .exempted
        .iter()
        .filter(|it| is_name_of(&it.policy, &unit.policy.id))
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
        .map(|(api, operation, _)| (api.clone(), Occasion::Request(operation)))
        .collect();
    let setting = Unit {
        has_controllers: false,
        ..*unit
    }
    .setting(&triggers);
    let scope = Scope::new(&setting);
    let matching = Matching {
        scope: &scope,
        assumed: None,
    };
    let cases = each().map(|(api, operation, rule)| {
        let holds = Expr::and([
            Expr::literal(is_named(rule)),
            matching.residue(&exception.matcher, api, operation)?,
        ]);
        Ok((api, operation, holds))
    });
    let mut clauses = vec![Matching::combine(&cases.collect::<Result<Vec<_>>>()?)];
    if !exception.background
        && unit.policy.settings.background
        && (exception.reads | exception.matcher.reads()).contains(Reads::USER)
    {
        // A scan has no user, and must not take that for a match.
        clauses.push(crate::request::user().field("username").present());
    }
    clauses.push(false_on_error(
        &scope.with_context(&unit.program.gate.context).conditions(conditions)?,
    )?);
    let holds = Expr::and(clauses);
    if holds.any(&|node| *node == Expr::ident("namespaceObject")) && unit.options.target == crate::Target::Native {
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
    let faults = first.faults();
    let are_there = faults
        .iter()
        .map(|fault| Term::new(unchecked(fault), pintle_schema::Type::Unknown).present());
    let first = first.replace(&|node| faults.contains(node).then(|| unchecked(node).with_access(Access::Sure)));
    if first.can_fail() {
        return unsupported("CEL cannot catch an error, as its conditions do");
    }
    Ok(Expr::and(are_there.chain([
        branches.map_or(first.clone(), |(then, otherwise)| first.choose(&then, &otherwise)),
    ])))
}

fn unchecked(chain: &Expr) -> Expr {
    match chain.parts() {
        (Op::Select(Access::Strict), [operand, key]) => unchecked(operand).select(key.clone(), Access::Unchecked),
        (Op::Select(access), [operand, key]) => unchecked(operand).select(key.clone(), *access),
        _ => chain.clone(),
    }
}

pub(crate) fn condition_name(exception: &Exception) -> Str {
    crate::policy::joined("except", &exception.key().replace('/', "-")).into()
}

pub(crate) fn document(exception: &Exception, holds: &Expr, policy: &Value) -> Value {
    let source = &exception.source;
    let name = crate::policy::joined(source.name(), policy.name());
    let reference = match policy.namespace() {
        "" => policy.name().into(),
        namespace => format_str!("{namespace}/{}", policy.name()),
    };
    let spec = Tree::Map(vec![
        (
            "policyRefs",
            Tree::Fixed(json!([{"name": reference, "kind": policy.kind()}])),
        ),
        (
            "matchConditions",
            Tree::conditions(&[("match".into(), holds.inlined())]),
        ),
    ]);
    let spec = document::print(&spec, &mut Printer::default());
    document::document(
        API_VERSION,
        "PolicyException",
        document::metadata(source, &name, source.namespace()),
        spec,
    )
}
