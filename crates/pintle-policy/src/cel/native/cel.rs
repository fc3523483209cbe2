//! From ValidatingPolicy and MutatingPolicy, whose fields are mostly Kubernetes' own.

use std::sync::Arc;

use pintle_cel::syntax::{self, Expr, Kind};
use pintle_value::{Value, json};

use super::{Specs, TranslationError, add_condition, list_literal, pick, refuse};
use crate::cel::autogen::edit;
use crate::cel::webhook::parenthesized;
use crate::{Exception, Exceptions, Family, Policy};

/// The members of `exceptions`, with the fields of an exception that fill them.
const ALLOWANCES: [(&str, &str); 2] = [("allowedImages", "images"), ("allowedValues", "allowedValues")];

const EXPRESSIONS: [&[&str]; 6] = [
    &["variables", "expression"],
    &["validations", "expression"],
    &["validations", "messageExpression"],
    &["auditAnnotations", "valueExpression"],
    &["mutations", "applyConfiguration", "expression"],
    &["mutations", "jsonPatch", "expression"],
];

pub(super) fn specs(policy: &Policy, exceptions: &Exceptions) -> Result<Specs, TranslationError> {
    let source = &policy.source["spec"];
    let mutating = policy.id.kind.family == Family::Mutating;
    let switch = if mutating {
        "mutatingAdmissionPolicy"
    } else {
        "validatingAdmissionPolicy"
    };
    if source["autogen"][switch]["enabled"].as_bool() != Some(true) {
        return Err(TranslationError::NotEnabled);
    }
    if policy.rules.iter().any(|rule| rule.derived) {
        return Err(TranslationError::Autogen);
    }
    let mut spec = pick(
        source,
        &[
            "matchConstraints",
            "matchConditions",
            "variables",
            "validations",
            "mutations",
        ],
    );
    let mut binding = json!({});
    if mutating {
        let evaluation = &source["evaluation"];
        let existing = evaluation["mutateExisting"]["enabled"].as_bool() == Some(true);
        refuse(
            existing || !source["targetMatchConstraints"].is_null(),
            "mutateExisting",
        )?;
        refuse(
            evaluation["useServerSideApply"].as_bool() == Some(true),
            "useServerSideApply",
        )?;
        spec.set(
            &["reinvocationPolicy"],
            source["reinvocationPolicy"].as_str().unwrap_or("Never"),
        );
    } else {
        let has_validations = |exception: &Arc<Exception>| !exception.source["spec"]["validations"].items().is_empty();
        refuse(exceptions.iter().any(has_validations), "validations in PolicyException")?;
        if !source["auditAnnotations"].is_null() {
            spec.set(&["auditAnnotations"], &source["auditAnnotations"]);
        }
        let named = &source["validationActions"];
        binding.set(
            &["validationActions"],
            if named.items().is_empty() {
                json!(["Deny"])
            } else {
                named.clone()
            },
        );
    }
    for exception in exceptions.iter().rev().filter(|exception| !exception.partial) {
        let conditions = &exception.source["spec"]["matchConditions"];
        let name = conditions[0]["name"].as_str().unwrap_or("exception");
        add_condition(&mut spec, name, format!("!{}", conjunction(conditions.items())));
    }
    declare_allowances(&mut spec, exceptions)?;
    Ok(Specs { policy: spec, binding })
}

/// An expression, in parentheses, for all the conditions holding.
fn conjunction(conditions: &[Value]) -> String {
    let terms: Vec<_> = conditions
        .iter()
        .map(|condition| parenthesized(condition["expression"].text()))
        .collect();
    match terms.as_slice() {
        [] => "(true)".into(),
        [only] => only.clone(),
        _ => format!("({})", terms.join(" && ")),
    }
}

/// Turns `exceptions.allowedImages` and `exceptions.allowedValues` into variables.
fn declare_allowances(spec: &mut Value, exceptions: &[Arc<Exception>]) -> Result<(), TranslationError> {
    let original = spec.clone();
    for path in EXPRESSIONS {
        edit(spec, path, &rename);
    }
    if *spec == original {
        return Ok(());
    }
    let own = spec["variables"].items();
    let clashes = |variable: &Value| ALLOWANCES.iter().any(|(name, _)| variable["name"] == *name);
    refuse(
        own.iter().any(clashes),
        "a variable named allowedImages or allowedValues beside `exceptions`",
    )?;
    let added = ALLOWANCES.map(|(name, field)| json!({"name": name, "expression": allowance(field, exceptions)}));
    // A variable can use only those before it.
    let own_read_exceptions = own != original["variables"].items();
    let variables = if own_read_exceptions {
        [&added, own].concat()
    } else {
        [own, &added].concat()
    };
    spec.set(&["variables"], variables);
    Ok(())
}

fn rename(source: &str) -> String {
    let mut replace = |node: &Expr| match &node.kind {
        Kind::Ident(name) if name == "exceptions" => Some("variables".to_owned()),
        _ => None,
    };
    syntax::parse(source).map_or_else(|_| source.into(), |tree| syntax::rewrite(source, &tree, &mut replace))
}

/// An expression for what the exceptions that hold have in one of their fields.
fn allowance(field: &str, exceptions: &[Arc<Exception>]) -> String {
    let specs = exceptions.iter().map(|exception| &exception.source["spec"]);
    let lists =
        specs
            .filter(|spec| !spec[field].items().is_empty())
            .map(|spec| match spec["matchConditions"].items() {
                [] => list_literal(spec[field].items()),
                conditions => format!(
                    "({} ? {} : [])",
                    conjunction(conditions),
                    list_literal(spec[field].items())
                ),
            });
    lists
        .reduce(|left, right| format!("{left} + {right}"))
        .unwrap_or_else(|| "[]".into())
}
