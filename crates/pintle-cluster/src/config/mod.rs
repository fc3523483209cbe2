//! The settings in the main ConfigMap, which apply without a restart.

#[cfg(test)]
mod tests;
mod webhooks;

use pintle_engine::world::{Options, Roles};
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_value::duration::Duration;
use pintle_value::quantity::Quantity;
use pintle_value::{Str, Value, Wildcard, json};

/// The annotation in which webhook configurations carry the exclusions in force, for a process that starts when the
/// ConfigMap cannot be read.
const EXCLUSIONS: &str = "webhook.kyverno.io/exclusions";

/// A key's value, and what was wrong with its text.
type Read<T> = (T, Vec<String>);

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
    /// The value of the TTL label that new UpdateRequests get, if they get one.
    pub update_request_ttl: Option<Str>,
    filters: Vec<Filter>,
    usernames: Exclusion,
    groups: Exclusion,
    roles: Exclusion,
    cluster_roles: Exclusion,
}

impl Config {
    /// The settings to fall back on when the process starts: the exclusions that are recorded in the `annotations` of a
    /// webhook configuration, or else the chart's defaults for an installation in `namespace`.
    pub fn before_start(namespace: &str, annotations: &Value, flags: &Options) -> Self {
        let recorded = json::parse(annotations[EXCLUSIONS].text())
            .unwrap_or_else(|_| Value::object([("webhooks", webhooks::default_selectors(namespace))]));
        let data = Value::object(recorded.entries().map(|(key, value)| (key.clone(), value.to_string())));
        Self {
            data: Value::Null,
            ..Self::parse(&data, flags, &Self::default()).0
        }
    }

    /// Reads a ConfigMap's `data` over the options that flags gave. What cannot be read is named in the second
    /// result and keeps the value that it had `before`, so that a typo drops no exclusion.
    pub fn parse(data: &Value, flags: &Options, before: &Self) -> (Self, Vec<String>) {
        let mut keys = Keys {
            data,
            faults: Vec::new(),
        };
        let old = &before.options;
        let options = Options {
            default_registry: keys.read(
                "defaultRegistry",
                &flags.default_registry,
                &old.default_registry,
                |text| Ok(text.into()),
            ),
            default_registry_mutation: keys.read(
                "enableDefaultRegistryMutation",
                &true,
                &old.default_registry_mutation,
                boolean,
            ),
            max_context_size: keys.read("maxContextSize", &flags.max_context_size, &old.max_context_size, size),
            ..flags.clone()
        };
        let had_ttl = before.update_request_ttl.is_some();
        let wants_ttl = keys.read("enableUpdateRequestCleanup", &false, &had_ttl, boolean);
        let ttl = keys.read("updateRequestCleanupTTL", &None, &before.update_request_ttl, ttl);
        let mut config = Self {
            data: data.clone(),
            options,
            webhook_selectors: keys.read_parts("webhooks", &before.webhook_selectors, webhooks::selectors),
            webhook_annotations: keys.read_parts("webhookAnnotations", &before.webhook_annotations, webhooks::strings),
            webhook_labels: keys.read_parts("webhookLabels", &before.webhook_labels, webhooks::strings),
            match_conditions: keys.read_parts("matchConditions", &before.match_conditions, webhooks::conditions),
            update_request_ttl: if wants_ttl { ttl } else { None },
            filters: keys.read_parts("resourceFilters", &before.filters, |text, before| {
                Filter::parse_all(text, before)
            }),
            usernames: Exclusion::parse(data["excludeUsernames"].text()),
            groups: Exclusion::parse(data["excludeGroups"].text()),
            roles: Exclusion::parse(data["excludeRoles"].text()),
            cluster_roles: Exclusion::parse(data["excludeClusterRoles"].text()),
        };
        let exclusions = [
            ("webhooks", &config.webhook_selectors),
            ("matchConditions", &config.match_conditions),
        ];
        config
            .webhook_annotations
            .set(&[EXCLUSIONS], Value::object(exclusions).to_string());
        (config, keys.faults)
    }

    /// Whether `resourceFilters` excludes an object from policies. A filter's namespace also matches the
    /// Namespace of that name.
    pub fn filters(&self, api: &ApiType, namespace: &str, name: &str) -> bool {
        let is_namespace = api.is_namespace();
        self.filters.iter().any(|filter| {
            let named = filter.namespace.matches(namespace) && filter.name.matches(name);
            (named || (is_namespace && filter.namespace.matches(name))) && filter.types.matches(api)
        })
    }

    /// The objects of a cluster-wide type that `resourceFilters` names one by one.
    pub fn filtered_names(&self, api: &ApiType) -> Vec<Str> {
        let filters = self
            .filters
            .iter()
            .filter(|filter| filter.namespace.matches("") && filter.types.matches(api));
        filters.filter_map(|filter| filter.name.literal().cloned()).collect()
    }

    /// Whether requests by this `UserInfo` are left alone. A `!` entry in any list wins over all exclusions.
    pub fn excludes(&self, user: &Value, roles: &Roles) -> bool {
        let verdicts = (std::iter::once(self.usernames.verdict(user["username"].text())))
            .chain(
                user["groups"]
                    .items()
                    .iter()
                    .map(|group| self.groups.verdict(group.text())),
            )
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

    /// For a key whose parts can be read one by one. `parse` is given the earlier value.
    fn read_parts<T: Default>(&mut self, key: &str, before: &T, parse: impl Fn(&str, &T) -> Read<T>) -> T {
        let text = self.data[key].text().trim();
        if text.is_empty() {
            return T::default();
        }
        let (value, faults) = parse(text, before);
        self.faults.extend(faults.iter().map(|fault| format!("{key}: {fault}")));
        value
    }
}

fn boolean(text: &str) -> Result<bool, String> {
    text.to_lowercase()
        .parse()
        .map_err(|_| format!("{text:?} is neither true nor false"))
}

/// A duration that is also a valid label value, or the API server would refuse every UpdateRequest.
fn ttl(text: &str) -> Result<Option<Str>, String> {
    let is_positive = text.parse::<Duration>().is_ok_and(|ttl| ttl.nanos() > 0);
    let is_label = text.len() <= 63 && text.is_ascii() && text.starts_with(|first: char| first.is_ascii_digit());
    if is_positive && is_label {
        Ok(Some(text.into()))
    } else {
        Err(format!("{text:?} is not a duration such as 1h"))
    }
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = text
        .parse::<Quantity>()
        .ok()
        .and_then(|size| size.to_i64()?.try_into().ok());
    bytes.ok_or_else(|| format!("{text:?} is not a size such as 2Mi"))
}

#[derive(Clone, Debug, PartialEq)]
struct Filter {
    types: TypePattern,
    namespace: Wildcard,
    name: Wildcard,
}

impl Filter {
    /// Reads a run of `[kind,namespace,name]`. With a bad entry, the earlier filters stay as well.
    fn parse_all(text: &str, before: &[Self]) -> Read<Vec<Self>> {
        let mut filters = Vec::new();
        let mut faults = Vec::new();
        if !text.contains('[') {
            faults.push(format!("{text:?} is not [kind,namespace,name]"));
        }
        for entry in text
            .split('[')
            .skip(1)
            .filter(|entry| !entry.trim_start().starts_with(']'))
        {
            match Self::parse(entry) {
                Some(filter) => filters.push(filter),
                None => faults.push(format!("\"[{}\" is not [kind,namespace,name]", entry.trim())),
            }
        }
        if !faults.is_empty() {
            let kept: Vec<_> = before
                .iter()
                .filter(|earlier| !filters.contains(earlier))
                .cloned()
                .collect();
            filters.extend(kept);
        }
        (filters, faults)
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
                .map(|entry| {
                    (
                        Wildcard::new(Str::from(entry.trim_start_matches('!').trim())),
                        !entry.starts_with('!'),
                    )
                })
                .collect(),
        )
    }

    fn verdict(&self, name: &str) -> Option<bool> {
        self.0
            .iter()
            .filter(|(pattern, _)| pattern.matches(name))
            .map(|(_, excludes)| *excludes)
            .min()
    }
}
