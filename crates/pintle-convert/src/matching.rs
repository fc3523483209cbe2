//! `match` and `exclude`. Kinds and operations become resource rules, and what is left becomes a condition.

use pintle_policy::matcher::{ApiType, Identity, Matcher, Operation, TypePattern};
use pintle_schema::Type;
use pintle_value::{Value, Wildcard};

use crate::cel::{Expr, Printer};
use crate::findings::{Result, Unsupported, unsupported};
use crate::scope::Scope;
use crate::scope::{is_same_resource, request, user};
use crate::selector::{has_entry, selects};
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
            let has_wildcards = selector.to_string().contains(['*', '?']);
            if selector.is_empty() || has_wildcards {
                None
            } else {
                Some(selector.to_value())
            }
        }
        _ => None,
    }
}

impl Matching<'_> {
    /// Joins the conditions for each type and operation into one, which tests the request's type only where it must.
    pub(crate) fn combine(cases: &[(&ApiType, Operation, Expr)]) -> Expr {
        // Each distinct condition, with the tests that pick the requests to which it applies.
        let mut alternatives: Vec<(&Expr, Vec<Expr>)> = Vec::new();
        for (api, operation, condition) in cases {
            let others = cases.iter().filter(|(.., other)| !is_same(other, condition));
            let others: Vec<_> = others.map(|(api, ..)| *api).collect();
            let is_this_case = tell_apart(api, *operation, &others);
            match alternatives.iter_mut().find(|(known, _)| is_same(known, condition)) {
                Some((_, tests)) => tests.push(is_this_case),
                None => alternatives.push((condition, vec![is_this_case])),
            }
        }
        alternatives.retain(|(condition, _)| !condition.is(false));
        // What all alternatives ask for is written once.
        let mut common = alternatives
            .first()
            .map_or(Vec::new(), |(first, _)| first.conjuncts().to_vec());

        let has = |tests: &[Expr], wanted: &Expr| tests.iter().any(|test| is_same(test, wanted));
        common.retain(|test| alternatives.iter().all(|(other, _)| has(other.conjuncts(), test)));
        let specific = alternatives.into_iter().map(|(condition, tests)| {
            let rest = condition.conjuncts().iter().filter(|test| !has(&common, test));
            Expr::and([Expr::or(tests), Expr::and(rest.cloned())])
        });
        Expr::and([Expr::or(specific), Expr::and(common)])
    }

    /// What a matcher asks of a request of this type and operation.
    pub(crate) fn remaining_condition(&self, matcher: &Matcher, api: &ApiType, operation: Operation) -> Result<Expr> {
        let each = |clauses: &[Matcher]| {
            clauses
                .iter()
                .map(|it| self.remaining_condition(it, api, operation))
                .collect::<Result<Vec<_>>>()
        };
        let metadata = || request::object_or_old(self.scope).field("metadata");
        Ok(match matcher {
            Matcher::All(clauses) => Expr::and(each(clauses)?),
            Matcher::Any(clauses) => Expr::or(each(clauses)?),
            Matcher::Not(clause) => self.remaining_condition(clause, api, operation)?.not(),
            Matcher::At(placed) => {
                let locate = |error: Unsupported| Unsupported {
                    path: error.path.or(Some(placed.0.clone())),
                    ..error
                };
                self.remaining_condition(&placed.1, api, operation).map_err(locate)?
            }
            Matcher::Types(types) => Expr::or(types.iter().map(|pattern| is_of_type(api, pattern))),
            Matcher::Operations(operations) => Expr::literal(operations.has(operation)),
            Matcher::Names(names) => is_any(&self.name(), names),
            Matcher::Namespaces(names) if api.is_namespace() => is_any(&self.name(), names),
            Matcher::Namespaces(names) if self.scope.rule.is_cleanup => {
                is_any(&metadata().field("namespace").or_value(&Expr::literal("")), names)
            }
            Matcher::Namespaces(names) => is_any(&request::namespace(self.scope).or_value(&Expr::literal("")), names),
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
                is_namespace.choose(&own, &self.remaining_condition(matcher, &in_namespace, operation)?)
            }
            Matcher::NamespaceLabels { selector, .. } => {
                let namespace = Expr::ident("namespaceObject");
                let is_there = request::namespace(self.scope).present();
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
        let metadata = request::object_or_old(self.scope).field("metadata");
        metadata
            .field("name")
            .or_value(&metadata.field("generateName").or_value(&nothing))
    }
}

/// Two loops that were compiled apart have distinct variables, and can be compared only as text.
fn is_same(left: &Expr, right: &Expr) -> bool {
    let mut printer = Printer::default();
    left == right || (left.size() == right.size() && printer.print(left) == printer.print(right))
}

/// A test that holds for requests of this type and operation, and not for those of the other cases.
fn tell_apart(api: &ApiType, operation: Operation, others: &[&ApiType]) -> Expr {
    let request = Expr::ident("request");
    let same_plural = || others.iter().filter(|other| other.plural == api.plural);
    let mut tests = Vec::new();
    if api.plural != "*" && others.iter().any(|other| other.plural != api.plural) {
        tests.push(request.get("resource").get("resource").equals(&api.plural));
    }
    if api.group != "*" && same_plural().any(|other| other.group != api.group) {
        tests.push(request.get("resource").get("group").equals(&api.group));
    }
    if same_plural().any(|other| other.version != api.version) && api.version != "*" {
        tests.push(request.get("resource").get("version").equals(&api.version));
    }
    if same_plural().any(|other| other.subresource != api.subresource) {
        let subresource = Term::new(request.clone(), Type::map(Type::Name)).field("subResource");
        tests.push(subresource.or_value(&Expr::literal("")).equals(&api.subresource));
    }
    if others.contains(&api) {
        tests.push(request.get("operation").equals(operation.as_str()));
    }
    Expr::and(tests)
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
