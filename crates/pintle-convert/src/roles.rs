//! `roles` and `clusterRoles`. CEL is not told them, so they are worked out from the bindings.

use pintle_policy::matcher::Identity;
use pintle_schema::Type;
use pintle_value::Value;

use crate::cel::{Expr, Var};
use crate::findings::{Caveat, Result, unsupported};
use crate::scope::user;
use crate::scope::{Scope, resources};
use crate::term::Term;

/// Whether one of the roles is bound to the user, who must be known.
pub(crate) fn is_bound(identity: &Identity, scope: &Scope<'_>) -> Result<Expr> {
    if !scope.rule.policy_namespace.is_empty() {
        return unsupported("CEL is not told the user's roles, and a namespaced policy cannot list all bindings");
    }
    scope.note(Caveat::ListsBindings);
    let list = |plural| {
        Ok(
            resources::list(scope, "rbac.authorization.k8s.io/v1", plural, &Expr::literal(""), None)?
                .value
                .get("items")
                .as_dyn(),
        )
    };
    let all = Expr::concat([list("clusterrolebindings")?, list("rolebindings")?]);
    let var = Var::new("binding");
    let bindings = all
        .project(&var, names_user(&var.expr()), var.expr())
        .named("bindingsOfUser");
    Ok(bindings.some(|binding| {
        let kind = binding.get("roleRef").get("kind");
        let name = binding.get("roleRef").get("name");
        match identity {
            Identity::ClusterRoles(names) => Expr::and([
                kind.equals("ClusterRole"),
                name.is_in(&Expr::literal(Value::array(names))),
            ]),
            Identity::Roles(names) => {
                let qualified = Expr::concat([binding.get("metadata").get("namespace"), Expr::literal(":"), name]);
                Expr::and([
                    kind.equals("Role"),
                    qualified.is_in(&Expr::literal(Value::array(names))),
                ])
            }
            Identity::Subjects { .. } => Expr::literal(false),
        }
    }))
}

fn names_user(binding: &Expr) -> Expr {
    let binding = Term::new(binding.clone(), Type::Resource);
    let username = user().field("username").assume_present().value;
    let groups = user().field("groups").items();
    binding.field("subjects").items().some(|subject| {
        let kind = subject.get("kind");
        let name = subject.get("name");
        let binding_namespace = binding
            .field("metadata")
            .field("namespace")
            .or_value(&Expr::literal(""));
        let namespace = Term::new(subject, Type::Unknown)
            .field("namespace")
            .or_value(&binding_namespace);
        let account = Expr::concat([
            Expr::literal("system:serviceaccount:"),
            namespace,
            Expr::literal(":"),
            name.clone(),
        ]);
        let is_user = kind
            .equals("ServiceAccount")
            .choose(&account, &name)
            .binary("==", &username);
        kind.equals("Group").choose(&name.is_in(&groups), &is_user)
    })
}
