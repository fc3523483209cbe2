//! `match` and `exclude`. Kinds and operations become resource rules, and what is left becomes a condition.

use pintle_policy::matcher::{ApiType, Identity, Matcher, Operation, Selector, TypePattern};
use pintle_schema::Type;
use pintle_value::{Value, Wildcard};

use crate::cel::Expr;
use crate::findings::{Result, Unsupported, unsupported};
use crate::request::{is_same_resource, user};
use crate::scope::Scope;
use crate::term::Term;

pub(crate) struct Matching<'a> {
    pub(crate) scope: &'a Scope<'a>,
    /// A `namespaceSelector` that the policy's constraints already have.
    pub(crate) assumed: Option<&'a Value>,
}

/// The `namespaceSelector` that all of a matcher depends on, if Kubernetes would read it in the same way.
pub(crate) fn common_selector(matcher: &Matcher, types: &[ApiType], known: &[ApiType]) -> Option<Value> {
    let has_namespace =
        |api: &ApiType| api.is_namespace() || known.iter().any(|it| it.namespaced && is_same_resource(it, api));
    match matcher {
        Matcher::All(clauses) => clauses.iter().find_map(|clause| common_selector(clause, types, known)),
        Matcher::At(placed) => common_selector(&placed.1, types, known),
        Matcher::NamespaceLabels { selector, .. } if types.iter().all(has_namespace) => {
            Some(selector.to_value()).filter(|_| !selector.is_empty() && !selector.to_string().contains(['*', '?']))
        }
        _ => None,
    }
}

impl Matching<'_> {
    /// One condition for requests of several types and operations, from what is asked of each.
    pub(crate) fn combine(cases: &[(&ApiType, Operation, Expr)]) -> Expr {
        let request = Expr::ident("request");
        let mut alternatives: Vec<(&Expr, Vec<Expr>)> = Vec::new();
        for (api, operation, condition) in cases {
            let differs = |is_alike: &dyn Fn(&ApiType, Operation) -> bool| {
                cases
                    .iter()
                    .any(|(other, own, asked)| asked != condition && is_alike(other, *own))
            };
            let mut tests = Vec::new();
            if api.plural != "*" && differs(&|other, _| other.plural != api.plural) {
                tests.push(request.get("resource").get("resource").equals(&api.plural));
            }
            if api.group != "*" && differs(&|other, _| other.plural == api.plural && other.group != api.group) {
                tests.push(request.get("resource").get("group").equals(&api.group));
            }
            if differs(&|other, _| other.plural == api.plural && other.subresource != api.subresource) {
                let subresource = Term::new(request.clone(), Type::map(Type::Name)).field("subResource");
                tests.push(subresource.or_value(&Expr::literal("")).equals(&api.subresource));
            }
            if differs(&|other, _| other == *api) {
                tests.push(request.get("operation").equals(operation.as_str()));
            }
            match alternatives.iter_mut().find(|(known, _)| *known == condition) {
                Some((_, those)) => those.push(Expr::and(tests)),
                None => alternatives.push((condition, vec![Expr::and(tests)])),
            }
        }
        Expr::or(
            alternatives
                .into_iter()
                .map(|(condition, those)| Expr::and([Expr::or(those), condition.clone()])),
        )
    }

    /// What a matcher asks of a request of this type and operation.
    pub(crate) fn residue(&self, matcher: &Matcher, api: &ApiType, operation: Operation) -> Result<Expr> {
        let each = |clauses: &[Matcher]| {
            clauses
                .iter()
                .map(|it| self.residue(it, api, operation))
                .collect::<Result<Vec<_>>>()
        };
        let metadata = || self.scope.subject().field("metadata");
        Ok(match matcher {
            Matcher::All(clauses) => Expr::and(each(clauses)?),
            Matcher::Any(clauses) => Expr::or(each(clauses)?),
            Matcher::Not(clause) => self.residue(clause, api, operation)?.not(),
            Matcher::At(placed) => {
                let locate = |error: Unsupported| Unsupported {
                    path: error.path.or(Some(placed.0.clone())),
                    ..error
                };
                self.residue(&placed.1, api, operation).map_err(locate)?
            }
            Matcher::Types(types) => Expr::or(types.iter().map(|pattern| is_of_type(api, pattern))),
            Matcher::Operations(operations) => Expr::literal(operations.has(operation)),
            Matcher::Names(names) => is_any(&self.name(), names),
            Matcher::Namespaces(names) if api.is_namespace() => is_any(&self.name(), names),
            Matcher::Namespaces(names) if self.scope.rule.is_cleanup => {
                is_any(&metadata().field("namespace").or_value(&Expr::literal("")), names)
            }
            Matcher::Namespaces(names) => is_any(&self.scope.namespace().or_value(&Expr::literal("")), names),
            Matcher::Annotations(wanted) => {
                let annotations = metadata().field("annotations");
                let tests = wanted
                    .iter()
                    .map(|(key, value)| has_entry(&annotations, key.as_str(), value.as_str()));
                Expr::and(tests.collect::<Result<Vec<_>>>()?)
            }
            Matcher::Labels(selector) => selects(selector, &metadata().field("labels"))?,
            Matcher::NamespaceLabels {
                selector,
                namespace_itself: false,
                ..
            } if api.is_namespace() => Expr::literal(selector.is_empty()),
            Matcher::NamespaceLabels { selector, .. } if self.assumed == Some(&selector.to_value()) => {
                Expr::literal(true)
            }
            Matcher::NamespaceLabels { selector, .. } if api.is_namespace() => {
                selects(selector, &metadata().field("labels"))?
            }
            Matcher::NamespaceLabels {
                selector,
                namespace_itself,
                ..
            } if api.kind == "*" && !selector.is_empty() => {
                let in_namespace = ApiType {
                    kind: "Other".into(),
                    ..api.clone()
                };
                let is_namespace = Expr::ident("request")
                    .get("resource")
                    .get("resource")
                    .equals("namespaces");
                let own = Expr::and([
                    Expr::literal(*namespace_itself),
                    selects(selector, &metadata().field("labels"))?,
                ]);
                is_namespace.choose(&own, &self.residue(matcher, &in_namespace, operation)?)
            }
            Matcher::NamespaceLabels { selector, .. } => {
                let namespace = Expr::ident("namespaceObject");
                let is_there = self.scope.namespace().present();
                let metadata = Term::nullable(namespace.get("metadata"), Type::metadata(), is_there);
                selects(selector, &metadata.field("labels"))?
            }
            Matcher::User {
                identity: Identity::Subjects { users, groups },
                otherwise,
            } => {
                let name = user().field("username");
                let is_member = user().field("groups").items().some(|group| is_any(&group, groups));
                let is_subject = Expr::or([is_any(&name.or_value(&Expr::literal("")), users), is_member]);
                if *otherwise {
                    Expr::or([name.present().not(), is_subject])
                } else {
                    is_subject
                }
            }
            Matcher::User { identity, otherwise } => {
                let is_bound = crate::roles::is_bound(identity, self.scope)?;
                user()
                    .field("username")
                    .present()
                    .choose(&is_bound, &Expr::literal(*otherwise))
            }
            Matcher::EitherLabels(_) | Matcher::Payload(_) => {
                return unsupported("this is no clause of a classic rule");
            }
        })
    }

    /// The object's name, or its `generateName` while it has none.
    fn name(&self) -> Expr {
        let nothing = Expr::literal("");
        if self.scope.rule.types.iter().any(|api| Type::of(api) == Type::Unknown) {
            return Term::new(Expr::ident("request"), Type::map(Type::Name))
                .field("name")
                .or_value(&nothing);
        }
        let metadata = self.scope.subject().field("metadata");
        metadata
            .field("name")
            .or_value(&metadata.field("generateName").or_value(&nothing))
    }
}

fn is_of_type(api: &ApiType, pattern: &TypePattern) -> Expr {
    let request = Expr::ident("request");
    let parts = [
        (&api.kind, pattern.name.pattern(), request.get("kind").get("kind")),
        (&api.group, &pattern.group, request.get("resource").get("group")),
        (&api.version, &pattern.version, request.get("resource").get("version")),
    ];
    let tests = parts.into_iter().map(|(own, wanted, sent)| {
        is_any(
            &if own == "*" { sent } else { Expr::literal(own) },
            std::slice::from_ref(wanted),
        )
    });
    Expr::and(tests.chain([Expr::literal(pattern.subresource.matches(&api.subresource))]))
}

fn is_any(text: &Expr, patterns: &[Wildcard]) -> Expr {
    let text = Term::new(text.clone(), Type::Name);
    let (plain, wild): (Vec<_>, Vec<_>) = patterns.iter().partition(|pattern| pattern.literal().is_some());
    Expr::or(
        plain
            .into_iter()
            .chain(wild)
            .map(|pattern| text.is_like_constant(pattern.as_str())),
    )
}

fn has_entry(map: &Term, key: &str, value: &str) -> Result<Expr> {
    if !key.contains(['*', '?']) {
        return map
            .field(key)
            .test(&Expr::literal(false), &|found| Ok(found.is_like_constant(value)));
    }
    Ok(map.or_value(&Expr::map([])).keys().some(|own| {
        let is_covered = Term::new(own.clone(), Type::Name).is_like_constant(key);
        Expr::and([is_covered, map.member(own).sure().is_like_constant(value)])
    }))
}

pub(crate) fn selects(selector: &Selector, labels: &Term) -> Result<Expr> {
    let written = selector.to_value();
    let entries = written["matchLabels"]
        .entries()
        .map(|(key, value)| has_entry(labels, key, value.text()));
    let expressions = written["matchExpressions"].items().iter().map(|expression| {
        let (label, values) = (labels.field(expression["key"].text()), &expression["values"]);
        let is_listed = |label: &Term| {
            Ok(if values.is_null() {
                Expr::literal(true)
            } else {
                label.value.is_in(&Expr::literal(values))
            })
        };
        let found = label.test(&Expr::literal(false), &is_listed)?;
        Ok(if matches!(expression["operator"].text(), "In" | "Exists") {
            found
        } else {
            found.not()
        })
    });
    Ok(Expr::and(entries.chain(expressions).collect::<Result<Vec<_>>>()?))
}
