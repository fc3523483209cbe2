//! Decides whether a rule or an exception is for a request. The answer is yes, no or an error.

use pintle_policy::matcher::{Identity, Matcher, Selector};
use pintle_value::{Value, Wildcard};

use crate::world::{Error, World};
use crate::{Origin, Request};

/// Whether a request satisfies a matcher. A Namespace or roles that cannot be read give an error, never "no".
pub fn matches(matcher: &Matcher, request: &Request, world: &dyn World) -> Result<bool, Error> {
    let subject = request.subject();
    Ok(match matcher {
        Matcher::All(clauses) => !any_gives(false, clauses, request, world)?,
        Matcher::Any(clauses) => any_gives(true, clauses, request, world)?,
        Matcher::Not(clause) => !matches(clause, request, world)?,
        Matcher::At(placed) => matches(&placed.1, request, world)?,
        Matcher::Types(types) => {
            !matches!(request.origin, Origin::Payload(_)) && types.iter().any(|types| types.matches(request.api()))
        }
        Matcher::Operations(operations) => operations.has(request.operation()),
        Matcher::Names(names) => any_matches(names, request.address().name),
        Matcher::Namespaces(names) => any_matches(names, request.address().namespace),
        Matcher::Annotations(wanted) => wanted
            .iter()
            .all(|(key, value)| Selector::has(subject.annotations(), key, value)),
        Matcher::Labels(selector) => selector.matches(subject.labels()),
        Matcher::EitherLabels(selector) => {
            let mut objects = [request.object(), request.old_object()].into_iter();
            selector.is_empty() || objects.any(|object| !object.is_null() && selector.matches(object.labels()))
        }
        Matcher::NamespaceLabels {
            selector,
            cluster_scoped,
            namespace_itself,
        } => match request.namespace() {
            _ if request.api().is_namespace() => *namespace_itself && selector.matches(subject.labels()),
            _ if selector.is_empty() => true,
            "" => *cluster_scoped || selector.matches(Value::NULL),
            namespace => selector.matches(world.namespace(namespace)?.labels()),
        },
        Matcher::User { identity, otherwise } => has_identity(identity, request.user(), world)?.unwrap_or(*otherwise),
        Matcher::Payload(form) => request.origin == Origin::Payload(*form),
    })
}

/// Whether some clause gives `answer`. One that does settles the matter even if another could not be evaluated.
fn any_gives(answer: bool, clauses: &[Matcher], request: &Request, world: &dyn World) -> Result<bool, Error> {
    let mut unsettled = Ok(false);
    for clause in clauses {
        match matches(clause, request, world) {
            Ok(given) if given == answer => return Ok(true),
            Ok(_) => {}
            Err(error) => unsettled = Err(error),
        }
    }
    unsettled
}

fn any_matches(patterns: &[Wildcard], text: &str) -> bool {
    patterns.iter().any(|pattern| pattern.matches(text))
}

/// Whether the user is one of these subjects, or has one of these roles. `None` if nothing is known about the user.
fn has_identity(identity: &Identity, user: &Value, world: &dyn World) -> Result<Option<bool>, Error> {
    let name = user["username"].text();
    let member_of = user["groups"].items();
    if name.is_empty() && member_of.is_empty() && world.roles(user)?.is_empty() {
        return Ok(None);
    }
    Ok(Some(match identity {
        Identity::Subjects { users, groups } => {
            any_matches(users, name) || member_of.iter().any(|group| any_matches(groups, group.text()))
        }
        Identity::Roles(wanted) => world.roles(user)?.roles.iter().any(|role| wanted.contains(role)),
        Identity::ClusterRoles(wanted) => world
            .roles(user)?
            .cluster_roles
            .iter()
            .any(|role| wanted.contains(role)),
    }))
}
