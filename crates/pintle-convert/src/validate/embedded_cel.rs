//! `validate.cel`, whose expressions are kept as their author wrote them.

use pintle_cel::syntax::{self, Kind};
use pintle_policy::FailurePolicy;
use pintle_value::Value;

use super::one_line;
use crate::Target;
use crate::cel::{Expr, source};
use crate::draft::{Draft, DraftValue};
use crate::findings::{Caveat, Result, unsupported};
use crate::rule::RuleCompiler;
use crate::scope::{Scope, request, resources};

pub(crate) fn draft(
    mut draft: Draft,
    preconditions: &[Expr],
    errors_refuse: bool,
    compiler: &RuleCompiler<'_>,
    scope: &Scope<'_>,
) -> Result<Draft> {
    let validate = &compiler.source["validate"];
    let cel = &compiler.source["validate"]["cel"];
    let source = |entry: &Value, field: &str| Expr::source(entry[field].text());
    if compiler.policy.settings.failure_policy == FailurePolicy::Ignore {
        scope.note(Caveat::ErrorsIgnored);
    }
    if compiler.options.target == Target::Cel && mentions(cel, "authorizer") {
        return unsupported("Kyverno gives a ValidatingPolicy no `authorizer`");
    }
    if !cel["paramKind"].is_null() {
        parameters(cel, &mut draft, compiler.options.target, scope)?;
    }
    let written = compiler.source["celPreconditions"]
        .items()
        .iter()
        .map(|condition| source(condition, "expression"));
    let own = Some(Expr::and(written)).filter(|own| !own.is(true));
    let can_move = errors_refuse
        && !["variables", "params", "namespaceObject"]
            .iter()
            .any(|name| mentions(&compiler.source["celPreconditions"], name));
    let guard = draft.add_preconditions(&preconditions.iter().cloned().chain(own).collect::<Vec<_>>(), can_move);
    draft.variables.extend(
        cel["variables"]
            .items()
            .iter()
            .map(|it| (it["name"].text().into(), source(it, "expression"))),
    );

    let validations = cel["expressions"].items().iter().map(|entry| {
        let mut fields = vec![(
            "expression",
            DraftValue::Test(guard.choose(&source(entry, "expression"), &Expr::literal(true))),
        )];
        let message = [entry, validate].map(|holder| one_line(holder["message"].text()));
        fields.extend(
            message
                .into_iter()
                .find(|text| !text.is_empty())
                .map(|text| ("message", DraftValue::fixed(text))),
        );
        if !entry["messageExpression"].is_null() {
            fields.push(("messageExpression", DraftValue::Cel(source(entry, "messageExpression"))));
        }
        fields.extend(entry.get("reason").map(|reason| ("reason", DraftValue::fixed(reason))));
        DraftValue::Map(fields)
    });
    let annotations = cel["auditAnnotations"].items().iter().map(|entry| {
        DraftValue::Map(vec![
            ("key", DraftValue::fixed(&entry["key"])),
            ("valueExpression", DraftValue::Cel(source(entry, "valueExpression"))),
        ])
    });
    draft.body = vec![
        ("validations", DraftValue::List(validations.collect())),
        ("auditAnnotations", DraftValue::List(annotations.collect())),
    ];
    if compiler.options.target == Target::Cel && !cel["paramKind"].is_null() {
        draft = draft.map(&|expr| expr.replace(&|node| source::rewrite(node, &read_params_from_variable)));
    }
    Ok(draft)
}

/// Whether any expression in the value may use the name.
fn mentions(value: &Value, name: &str) -> bool {
    fn has(node: &syntax::Expr, name: &str) -> bool {
        matches!(&node.kind, Kind::Ident(own) if own == name)
            || node.children().into_iter().any(|child| has(child, name))
    }
    let mut members = value.items().iter().chain(value.entries().map(|(_, member)| member));
    value
        .as_str()
        .and_then(|text| syntax::parse(text).ok())
        .is_some_and(|tree| has(&tree, name))
        || members.any(|member| mentions(member, name))
}

/// A native policy keeps its parameters. A ValidatingPolicy has none, and looks the object up.
fn parameters(cel: &Value, draft: &mut Draft, target: Target, scope: &Scope<'_>) -> Result<()> {
    let kind = &cel["paramKind"];
    let reference = &cel["paramRef"];
    if target == Target::Native {
        draft.settings.set(&["paramKind"], kind);
        draft.settings.set(&["paramRef"], reference);
        return Ok(());
    }
    if reference["name"].text().is_empty() || reference["parameterNotFoundAction"] != "Deny" {
        return unsupported(
            "a ValidatingPolicy has no parameters, and can look up only one that has a name and must exist",
        );
    }
    let api = resources::resolve_kind(scope, kind.api_version(), kind.kind())?;
    let namespace = match reference["namespace"].text() {
        "" if api.namespaced => request::namespace(scope).or_value(&Expr::literal("")),
        given => Expr::literal(given),
    };
    let found = resources::get(
        scope,
        &api.api_version(),
        &api.plural,
        &namespace,
        &Expr::literal(&reference["name"]),
    )?;
    draft.variables.push(("params".into(), found.value));
    Ok(())
}

fn read_params_from_variable(node: &syntax::Expr) -> Option<(syntax::Span, Expr)> {
    let is_params = matches!(&node.kind, Kind::Ident(name) if name == "params");
    if is_params {
        Some((node.span, Expr::ident("variables.params")))
    } else {
        None
    }
}
