//! The settings in the main ConfigMap, which apply without a restart.

use pintle_api::meta::LabelSelector;
use pintle_engine::world::{Options, Roles};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::quantity::Quantity;
use pintle_value::{Str, Value, Wildcard, json};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// Every key, as it is stored.
    pub data: Value,
    pub options: Options,
    /// `{namespaceSelector, objectSelector}` for the resource webhooks.
    pub webhook_selectors: Value,
    pub webhook_annotations: Value,
    pub webhook_labels: Value,
    /// A list of `{name, expression}` for the resource webhooks.
    pub match_conditions: Value,
    filters: Vec<Filter>,
    usernames: Exclusion,
    groups: Exclusion,
    roles: Exclusion,
    cluster_roles: Exclusion,
}

impl Config {
    /// Reads a ConfigMap's `data` over the options that flags gave. A key that cannot be read is named in the second
    /// result and keeps the value that it had `before`, so that a slip of the hand drops no exclusion.
    pub fn parse(data: &Value, flags: &Options, before: &Self) -> (Self, Vec<String>) {
        let mut keys = Keys { data, faults: Vec::new() };
        let old = &before.options;
        let options = Options {
            default_registry: keys
                .read("defaultRegistry", &flags.default_registry, &old.default_registry, |text| Ok(text.into())),
            default_registry_mutation: keys.read(
                "enableDefaultRegistryMutation",
                &true,
                &old.default_registry_mutation,
                boolean,
            ),
            max_context_size: keys.read("maxContextSize", &flags.max_context_size, &old.max_context_size, size),
            mask_secrets: true,
            ..flags.clone()
        };
        let config = Self {
            data: data.clone(),
            options,
            webhook_selectors: keys.read("webhooks", Value::NULL, &before.webhook_selectors, selectors),
            webhook_annotations: keys.json("webhookAnnotations", "object", &before.webhook_annotations),
            webhook_labels: keys.json("webhookLabels", "object", &before.webhook_labels),
            match_conditions: keys.json("matchConditions", "array", &before.match_conditions),
            filters: keys.read("resourceFilters", &Vec::new(), &before.filters, Filter::parse_all),
            usernames: Exclusion::parse(data["excludeUsernames"].text()),
            groups: Exclusion::parse(data["excludeGroups"].text()),
            roles: Exclusion::parse(data["excludeRoles"].text()),
            cluster_roles: Exclusion::parse(data["excludeClusterRoles"].text()),
        };
        (config, keys.faults)
    }

    /// Whether `resourceFilters` puts an object out of policies' reach. A filter's namespace also takes in the
    /// Namespace of that name.
    pub fn filters(&self, api: &ApiType, namespace: &str, name: &str) -> bool {
        let is_namespace = api.is_namespace();
        self.filters.iter().any(|filter| {
            let named = filter.namespace.matches(namespace) && filter.name.matches(name);
            (named || (is_namespace && filter.namespace.matches(name))) && filter.types.matches(api)
        })
    }

    /// Whether requests by this `UserInfo` are left alone. A `!` entry in any list wins over all exclusions.
    pub fn excludes(&self, user: &Value, roles: &Roles) -> bool {
        let verdicts = (std::iter::once(self.usernames.verdict(user["username"].text())))
            .chain(user["groups"].items().iter().map(|group| self.groups.verdict(group.text())))
            .chain(roles.roles.iter().map(|role| self.roles.verdict(role)))
            .chain(roles.cluster_roles.iter().map(|role| self.cluster_roles.verdict(role)));
        verdicts.flatten().min().unwrap_or_default()
    }

    /// Whether [`Config::excludes`] needs the user's roles.
    pub fn reads_roles(&self) -> bool {
        !self.roles.0.is_empty() || !self.cluster_roles.0.is_empty()
    }
}

struct Keys<'a> {
    data: &'a Value,
    faults: Vec<String>,
}

impl Keys<'_> {
    fn read<T: Clone>(&mut self, key: &str, absent: &T, before: &T, parse: impl Fn(&str) -> Result<T, String>) -> T {
        match self.data[key].text().trim() {
            "" => absent.clone(),
            text => parse(text).unwrap_or_else(|fault| {
                self.faults.push(format!("{key}: {fault}"));
                before.clone()
            }),
        }
    }

    fn json(&mut self, key: &str, shape: &str, before: &Value) -> Value {
        self.read(key, Value::NULL, before, |text| shaped(text, shape))
    }
}

fn shaped(text: &str, shape: &str) -> Result<Value, String> {
    match json::parse(text) {
        Ok(value) if value.is_null() || value.type_name() == shape => Ok(value),
        Ok(value) => Err(format!("expected a JSON {shape}, found a JSON {}", value.type_name())),
        Err(error) => Err(error.to_string()),
    }
}

fn selectors(text: &str) -> Result<Value, String> {
    let selectors = shaped(text, "object")?;
    for (name, selector) in selectors.entries() {
        json::from_value::<Option<LabelSelector>>(selector).map_err(|error| format!("{name}: {error}"))?;
        Selector::parse(selector).map_err(|error| format!("{name}: {error}"))?;
    }
    Ok(selectors)
}

fn boolean(text: &str) -> Result<bool, String> {
    text.to_lowercase().parse().map_err(|_| format!("{text:?} is neither true nor false"))
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<Quantity>().ok().and_then(|size| size.to_i64()?.try_into().ok());
    bytes.ok_or_else(|| format!("{text:?} is not a size such as 2Mi"))
}

#[derive(Clone, Debug, PartialEq)]
struct Filter {
    types: TypePattern,
    namespace: Wildcard,
    name: Wildcard,
}

impl Filter {
    /// Reads a run of `[kind,namespace,name]`.
    fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let entries = text.split('[').skip(1).filter(|entry| !entry.trim_start().starts_with(']'));
        entries
            .map(|entry| {
                Self::parse(entry).ok_or_else(|| format!("\"[{}\" is not [kind,namespace,name]", entry.trim()))
            })
            .collect()
    }

    fn parse(entry: &str) -> Option<Self> {
        let mut parts = entry.split_once(']')?.0.split(',').map(str::trim);
        let types = TypePattern::parse(parts.next()?)?;
        let [namespace, name] = [(); 2].map(|()| parts.next().map_or(Wildcard::any(), Wildcard::new));
        Some(Self { types, namespace, name })
    }
}

/// Patterns, each with whether it excludes; one written with a leading `!` includes.
#[derive(Clone, Debug, Default, PartialEq)]
struct Exclusion(Vec<(Wildcard, bool)>);

impl Exclusion {
    fn parse(list: &str) -> Self {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        Self(
            entries
                .map(|entry| (Wildcard::new(Str::from(entry.trim_start_matches('!').trim())), !entry.starts_with('!')))
                .collect(),
        )
    }

    fn verdict(&self, name: &str) -> Option<bool> {
        self.0.iter().filter(|(pattern, _)| pattern.matches(name)).map(|(_, excludes)| *excludes).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types;

    fn parse(data: &Value) -> Config {
        let (config, faults) = Config::parse(data, &Options::default(), &Config::default());
        assert_eq!(faults, [""; 0]);
        config
    }

    #[test]
    fn filters_objects_and_their_namespaces() {
        let config = parse(&json!({"resourceFilters": "[*/*,kube-*,*] [Secret, shop, tls-?]\n[Pod/binding,*,*]"}));
        assert!(config.filters(&types::secrets(), "shop", "tls-1"));
        assert!(config.filters(&types::namespaces(), "", "kube-system"));
        assert!(!config.filters(&types::namespaces(), "", "shop"));
        let pods = ApiType::new("v1", "Pod", "pods", true);
        assert!(config.filters(&pods.with_subresource("binding"), "shop", "a") && !config.filters(&pods, "shop", "a"));
    }

    #[test]
    fn an_inclusion_wins() {
        let config = parse(&json!({"excludeGroups": "system:*", "excludeUsernames": "!ada"}));
        let excludes = |name, group| config.excludes(&json!({"username": name, "groups": [group]}), &Roles::default());
        assert_eq!(
            [excludes("bo", "system:nodes"), excludes("ada", "system:nodes"), excludes("bo", "dev")],
            [true, false, false]
        );
    }

    #[test]
    fn a_bad_key_is_named_and_keeps_its_value() {
        let before = parse(&json!({"webhooks": r#"{"objectSelector": {}}"#, "maxContextSize": "1Ki"}));
        let (config, faults) =
            Config::parse(&json!({"webhooks": "[]", "maxContextSize": "big"}), &Options::default(), &before);
        assert_eq!(
            faults,
            [
                "maxContextSize: \"big\" is not a size such as 2Mi",
                "webhooks: expected a JSON object, found a JSON array"
            ]
        );
        assert_eq!((config.webhook_selectors, config.options.max_context_size), (before.webhook_selectors, 1024));
    }
}
