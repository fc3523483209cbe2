//! The served types, and the discovery documents that list them.

use std::collections::BTreeMap;

use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};

const VERBS: [&str; 7] = ["get", "create", "update", "patch", "delete", "list", "watch"];

#[derive(Default)]
pub(crate) struct Types {
    /// In order of preference, each with whether it can be listed.
    served: Vec<(ApiType, bool)>,
    /// Positions there, by group, plural, subresource and version.
    index: BTreeMap<[Str; 4], usize>,
    /// Those under `/api` and `/apis`, once they have been asked for.
    documents: Option<[Value; 2]>,
}

impl Types {
    pub(crate) fn add(&mut self, api: ApiType, listable: bool) {
        let key = [&api.group, &api.plural, &api.subresource, &api.version].map(Str::clone);
        self.index.entry(key).or_insert_with(|| {
            self.documents = None;
            self.served.push((api, listable));
            self.served.len() - 1
        });
    }

    /// An empty version stands for any.
    pub(crate) fn find(&self, group: &str, version: &str, plural: &str, subresource: &str) -> Option<&ApiType> {
        let wanted = [group, plural, subresource, version].map(Str::new);
        let (found, position) = self.index.range(wanted.clone()..).next()?;
        let compared = if version.is_empty() { 3 } else { 4 };
        if !found.iter().take(compared).eq(wanted.iter().take(compared)) {
            return None;
        }
        self.served.get(*position).map(|(api, _)| api)
    }

    /// The aggregated discovery document of the core group, or of all others.
    pub(crate) fn document(&mut self, core: bool) -> Value {
        let served = &self.served;
        let [of_core, of_others] = self
            .documents
            .get_or_insert_with(|| [true, false].map(|it| document(served, it)));
        if core { of_core.clone() } else { of_others.clone() }
    }
}

fn document(served: &[(ApiType, bool)], core: bool) -> Value {
    let resources = || {
        served
            .iter()
            .filter(|(api, _)| api.subresource.is_empty() && api.group.is_empty() == core)
    };
    let groups = distinct(resources().map(|(api, _)| &api.group))
        .into_iter()
        .map(|group| {
            let of_group = || resources().filter(move |(api, _)| api.group == *group);
            let versions = distinct(of_group().map(|(api, _)| &api.version))
                .into_iter()
                .map(|version| {
                    let of_version = of_group().filter(|(api, _)| api.version == *version);
                    let entries = of_version.map(|(api, listable)| resource(served, api, *listable));
                    Value::object([("version", Value::from(version)), ("resources", Value::array(entries))])
                });
            Value::object([
                ("metadata", Value::object([("name", group)])),
                ("versions", Value::array(versions)),
            ])
        });
    Value::object([
        ("kind", Value::from("APIGroupDiscoveryList")),
        ("items", Value::array(groups)),
    ])
}

fn resource(served: &[(ApiType, bool)], api: &ApiType, listable: bool) -> Value {
    let is_below = |other: &&ApiType| !other.subresource.is_empty() && other.with_subresource("") == *api;
    let subresources = served.iter().map(|(other, _)| other).filter(is_below).map(|other| {
        let kind = match other.subresource.as_str() {
            "scale" => json!({"group": "autoscaling", "version": "v1", "kind": "Scale"}),
            _ => json!({"kind": api.kind}),
        };
        json!({"subresource": other.subresource, "responseKind": kind, "verbs": ["get", "update", "patch"]})
    });
    let verbs = VERBS
        .into_iter()
        .filter(|verb| listable || !matches!(*verb, "list" | "watch"));
    Value::object([
        ("resource", Value::from(&api.plural)),
        ("responseKind", Value::object([("kind", &api.kind)])),
        (
            "scope",
            Value::from(if api.namespaced { "Namespaced" } else { "Cluster" }),
        ),
        ("verbs", Value::array(verbs)),
        ("subresources", Value::array(subresources)),
    ])
}

fn distinct<'a>(names: impl Iterator<Item = &'a Str>) -> Vec<&'a Str> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}
