//! Mutation of stored objects. Each entry of `targets` becomes a policy of its own.

use pintle_policy::Retrofit;
use pintle_policy::classic::mutate::{Mutation, Target};
use pintle_policy::matcher::{Operation, Selector};
use pintle_schema::Type;
use pintle_value::{format_str, json};

use super::{Subject, mutations};
use crate::cel::Expr;
use crate::draft::{Draft, Tree};
use crate::findings::{Caveat, Result, unsupported};
use crate::matching::selects;
use crate::occasions::Occasions;
use crate::scope::Scope;
use crate::term::Term;

pub(crate) fn drafts(
    targets: &[Target],
    mutation: &Mutation,
    retrofit: &Retrofit,
    draft: &Draft,
    scope: &Scope<'_>,
) -> Result<Vec<Draft>> {
    if matches!(mutation, Mutation::ForEach(loops) if loops.is_empty()) {
        return unsupported("the rule has targets but no patch");
    }
    let mut draft = draft.clone();
    draft.settings.set(&["evaluation", "mutateExisting", "enabled"], true);
    if !retrofit.skip_own_requests {
        draft.settings.set(&["evaluation", "skipBackgroundRequests"], false);
    }
    // A MutatingPolicy always runs on the triggers that exist, which would restart workloads when it is installed.
    let occasions = scope.rule.occasions;
    let reached = Occasions {
        requests: occasions.operations(),
        existing: occasions.operations().has(Operation::Create),
    };
    draft.selection.push((
        "occasion".into(),
        reached.test(|occasion| occasions.iter().any(|own| own == occasion)),
    ));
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

fn body(target: &Target, mutation: &Mutation, scope: &Scope<'_>) -> Result<Vec<(&'static str, Tree)>> {
    let api = scope.resolve_address(&target.address)?;
    if !api.subresource.is_empty() && Type::of(&api) != Type::of(&api.with_subresource("")) {
        return unsupported("a CEL policy patches the object itself, and not what the subresource shows of it");
    }
    let Some(Ok(selector)) = target.selector.fixed().map(Selector::parse) else {
        return unsupported("the selector has a variable");
    };
    let object = Term::new(Expr::ident("object"), Type::of(&api));
    let metadata = object.field("metadata");
    let (namespace, name) = (
        scope.text(&target.address.namespace)?,
        scope.text(&target.address.name)?,
    );
    let is_one = |text: &Term| text.ty == Type::Name && text.value.as_str() != Some("");
    let is_like = |field: &str, pattern: &Term| match pattern.value.as_str() {
        Some("") => Expr::literal(true),
        _ => metadata.field(field).sure().is_like(pattern),
    };

    let (api_version, nowhere) = (api.api_version(), Expr::literal(""));
    let place = if api.namespaced {
        Some(&namespace.value).filter(|_| is_one(&namespace))
    } else {
        Some(&nowhere)
    };
    let mut is_wanted = vec![selects(&selector, &metadata.field("labels"))?];
    let found = match place {
        Some(place) if is_one(&name) => Some(scope.get(&api_version, &api.plural, place, &name.value)?),
        Some(place) if api.namespaced => {
            is_wanted.push(is_like("name", &name));
            Some(scope.list_of(&api_version, &api.plural, place, None)?)
        }
        _ => {
            is_wanted.extend(
                [is_like("name", &name)]
                    .into_iter()
                    .chain(api.namespaced.then(|| is_like("namespace", &namespace))),
            );
            None
        }
    };
    let resource = if api.subresource.is_empty() {
        api.plural.clone()
    } else {
        format_str!("{}/{}", api.plural, api.subresource)
    };
    let rule = json!({"apiGroups": [api.group], "apiVersions": [api.version], "resources": [resource]});
    let mut constraints = vec![("resourceRules", Tree::Fixed(json!([rule])))];
    constraints.extend(found.map(|found| ("expression", Tree::Cel(found.value))));

    let inner = scope.with("target", object.clone()).with_context(&target.gate.context);
    let conditions = [
        ("target".into(), Expr::and(is_wanted)),
        ("preconditions".into(), inner.conditions(&target.gate.preconditions)?),
    ];
    Ok(vec![
        ("targetMatchConstraints", Tree::Map(constraints)),
        ("targetMatchConditions", Tree::conditions(&conditions)),
        (
            "mutations",
            mutations(mutation, &Subject::new(object, &[api], scope), &inner)?,
        ),
    ])
}
