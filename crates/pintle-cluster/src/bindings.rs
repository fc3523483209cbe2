//! Which roles are bound to a user.

use std::sync::Arc;

use pintle_engine::world::Roles;
use pintle_value::{Str, Value, format_str};

use crate::budget::Required;
use crate::{Client, Mirror, types};

/// Every RoleBinding and ClusterRoleBinding, reduced to its role and its subjects.
#[derive(Clone)]
pub(crate) struct Bindings([Mirror<Arc<Binding>>; 2]);

struct Binding {
    /// `namespace:name` for a Role.
    role: Str,
    is_cluster_role: bool,
    users: Vec<Str>,
    groups: Vec<Str>,
}

impl Bindings {
    pub(crate) fn start(client: &Client, required: &Required) -> Self {
        let convert = |object: &Value| Arc::new(Binding::read(object));
        let mirror = |api| Mirror::required(required, client, &api, convert, |binding| binding.bytes());
        Self([types::role_bindings(), types::cluster_role_bindings()].map(mirror))
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.0.iter().all(Mirror::is_synced)
    }

    pub(crate) async fn synced(&self) {
        futures::future::join_all(self.0.iter().map(Mirror::synced)).await;
    }

    /// Takes time linear in the number of bindings.
    pub(crate) fn roles(&self, user: &Value) -> Roles {
        let mut found = Roles::default();
        for mirror in &self.0 {
            mirror.for_each(|binding| {
                if binding.applies_to(user) {
                    let list = if binding.is_cluster_role {
                        &mut found.cluster_roles
                    } else {
                        &mut found.roles
                    };
                    list.push(binding.role.clone());
                }
            });
        }
        for list in [&mut found.roles, &mut found.cluster_roles] {
            list.sort();
            list.dedup();
        }
        found
    }
}

impl Binding {
    fn read(object: &Value) -> Self {
        let name = object["roleRef"]["name"].text();
        let is_cluster_role = object["roleRef"]["kind"] == "ClusterRole";
        let role = if is_cluster_role {
            name.into()
        } else {
            format_str!("{}:{name}", object.namespace())
        };
        let mut binding = Self {
            role,
            is_cluster_role,
            users: Vec::new(),
            groups: Vec::new(),
        };
        for subject in object["subjects"].items() {
            let name = subject["name"].text();
            match subject["kind"].text() {
                "Group" => binding.groups.push(name.into()),
                "ServiceAccount" => {
                    let namespace = subject["namespace"].as_str().unwrap_or(object.namespace());
                    binding
                        .users
                        .push(format_str!("system:serviceaccount:{namespace}:{name}"));
                }
                _ => binding.users.push(name.into()),
            }
        }
        binding
    }

    fn bytes(&self) -> usize {
        let names = self.users.iter().chain(&self.groups).chain([&self.role]);
        size_of::<Self>() + names.map(|name| size_of::<Str>() + name.len()).sum::<usize>()
    }

    fn applies_to(&self, user: &Value) -> bool {
        self.users.iter().any(|name| name == user["username"].text())
            || user["groups"]
                .items()
                .iter()
                .any(|group| self.groups.iter().any(|name| name == group.text()))
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn a_service_account_without_a_namespace_is_in_the_bindings() {
        let binding = Binding::read(&json!({
            "metadata": {"namespace": "shop"},
            "roleRef": {"kind": "Role", "name": "deployer"},
            "subjects": [{"kind": "ServiceAccount", "name": "ci"}],
        }));
        assert_eq!(binding.role, "shop:deployer");
        assert!(binding.applies_to(&json!({"username": "system:serviceaccount:shop:ci"})));
        assert!(!binding.applies_to(&json!({"username": "ci", "groups": ["ci"]})));
    }
}
