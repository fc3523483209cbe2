//! Mutation of stored objects. Each entry of `targets` becomes a policy of its own.

use pintle_policy::ExistingMutation;
use pintle_policy::classic::mutate::{Mutation, Target};
use pintle_policy::matcher::{Operation, Selector};
use pintle_schema::Type;
use pintle_value::{format_str, json};

use super::{MutatedObject, mutations};
use crate::cel::Expr;
use crate::draft::{Draft, DraftValue};
use crate::findings::{Caveat, Result, unsupported};
use crate::invocation::Invocations;
use crate::scope::{Scope, context, resources};
use crate::selector::selects;
use crate::term::Term;

pub(crate) fn drafts(
    targets: &[Target],
    mutation: &Mutation,
    settings: &ExistingMutation,
    draft: &Draft,
    scope: &Scope<'_>,
) -> Result<Vec<Draft>> {
    if matches!(mutation, Mutation::ForEach(loops) if loops.is_empty()) {
        return unsupported("the rule has targets but no patch");
    }
    let mut draft = draft.clone();
    draft.settings.set(&["evaluation", "mutateExisting", "enabled"], true);
    if !settings.skip_own_requests {
        draft.settings.set(&["evaluation", "skipBackgroundRequests"], false);
    }
    // A MutatingPolicy always runs on the triggers that exist, which would restart workloads when it is installed.
    let invocations = scope.rule.invocations;
    let reached = Invocations {
        requests: invocations.operations(),
        existing: invocations.operations().has(Operation::Create),
    };
    draft.selection.push(invocations.match_condition(reached));
    if reached.existing {
        scope.note(Caveat::PeriodicRuns);
    }
    let kind_of = |target: &Target| {
        target
            .address
            .kind
            .literal()
            .unwrap_or_default()
            .to_ascii_lowercase()
            .replace('/', "-")
    };
    let drafts = targets.iter().enumerate().map(|(index, target)| {
        let suffix = match targets.iter().filter(|other| kind_of(other) == kind_of(target)).count() {
            _ if targets.len() == 1 => "".into(),
            1 => kind_of(target).into(),
            _ => format_str!("{}-{}", kind_of(target), index + 1),
        };
        Ok(Draft {
            suffix,
            body: body(target, mutation, scope)?,
            ..draft.clone()
        })
    });
    drafts.collect()
}

fn body(target: &Target, mutation: &Mutation, scope: &Scope<'_>) -> Result<Vec<(&'static str, DraftValue)>> {
    let api = resources::resolve_address(scope, &target.address)?;
    if !api.subresource.is_empty() && Type::of(&api) != Type::of(&api.with_subresource("")) {
        return unsupported("a CEL policy patches the object itself, and not what the subresource shows of it");
    }
    let Some(Ok(selector)) = target.selector.fixed().map(Selector::parse) else {
        return unsupported("the selector has a variable");
    };
    let object = Term::new(Expr::ident("object"), Type::of(&api));
    let metadata = object.field("metadata");
    let namespace = scope.text(&target.address.namespace)?;
    let name = scope.text(&target.address.name)?;
    let is_exact = |text: &Term| text.ty == Type::Name && text.value.as_str() != Some("");
    let is_like = |field: &str, pattern: &Term| match pattern.value.as_str() {
        Some("") => Expr::literal(true),
        _ => metadata.field(field).assume_present().is_like(pattern),
    };

    // The targets are fetched by name or listed in one namespace where possible. Otherwise all of the kind are tried.
    let api_version = api.api_version();
    let in_namespace = if api.namespaced {
        namespace.value.clone()
    } else {
        Expr::literal("")
    };
    let mut is_wanted = vec![selects(&selector, &metadata.field("labels"))?];
    let mut found = None;
    if api.namespaced && !is_exact(&namespace) {
        is_wanted.extend([is_like("name", &name), is_like("namespace", &namespace)]);
    } else if is_exact(&name) {
        found = Some(resources::get(
            scope,
            &api_version,
            &api.plural,
            &in_namespace,
            &name.value,
        )?);
    } else {
        is_wanted.push(is_like("name", &name));
        if api.namespaced {
            found = Some(resources::list(scope, &api_version, &api.plural, &in_namespace, None)?);
        }
    }
    let resource = if api.subresource.is_empty() {
        api.plural.clone()
    } else {
        format_str!("{}/{}", api.plural, api.subresource)
    };
    let rule = json!({"apiGroups": [api.group], "apiVersions": [api.version], "resources": [resource]});
    let mut constraints = vec![("resourceRules", DraftValue::Fixed(json!([rule])))];
    constraints.extend(found.map(|found| ("expression", DraftValue::Cel(found.value))));

    let inner = context::define(&scope.with("target", object.clone()), &target.gate.context);
    let conditions = [
        ("target".into(), Expr::and(is_wanted)),
        ("preconditions".into(), inner.conditions(&target.gate.preconditions)?),
    ];
    Ok(vec![
        ("targetMatchConstraints", DraftValue::Map(constraints)),
        ("targetMatchConditions", DraftValue::conditions(&conditions)),
        (
            "mutations",
            mutations(mutation, &MutatedObject::new(object, &[api], scope), &inner)?,
        ),
    ])
}
