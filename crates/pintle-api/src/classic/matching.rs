//! `match` and `exclude`.

use pintle_value::Str;

use crate::meta::{LabelSelector, StrMap};

objects! {
    /// Filters under `any` or `all`, or in the older form one filter's fields in place.
    #[schemars(extend("not" = { "required": ["any", "all"] }))]
    pub struct Match {
        /// One of these must match.
        any: Vec<Filter>,
        /// Each of these must match.
        all: Vec<Filter>,
        resources: ResourceDescription,
        subjects: Vec<Subject>,
        roles: Vec<Str>,
        cluster_roles: Vec<Str>,
    }

    pub struct Filter {
        resources: ResourceDescription,
        /// Users, groups or ServiceAccounts that make the request.
        subjects: Vec<Subject>,
        /// Roles that the requester is bound to, as namespace:name.
        roles: Vec<Str>,
        /// ClusterRoles that the requester is bound to.
        cluster_roles: Vec<Str>,
    }

    /// Describes objects. Names, namespaces, labels and annotations may hold wildcards.
    #[schemars(extend("not" = { "required": ["name", "names"] }))]
    pub struct ResourceDescription {
        /// Each as [group/][version/]kind[/subresource].
        kinds: Vec<Str>,
        names: Vec<Str>,
        /// The older form of names.
        name: Str,
        namespaces: Vec<Str>,
        operations: Vec<Operation>,
        annotations: StrMap,
        selector: Option<LabelSelector>,
        namespace_selector: Option<LabelSelector>,
    }

    pub struct Subject {
        /// User, Group or ServiceAccount.
        required kind: Str,
        required name: Str,
        namespace: Str,
        api_group: Str,
    }
}

words! {
    #[serde(rename_all = "UPPERCASE")]
    pub enum Operation { Create, Connect, Update, Delete }
}
