//! From a ClusterPolicy whose one rule is `validate.cel`. The work is in turning `match` into resource rules.

use pintle_value::{Str, Value, json};

use super::{Discovery, Specs, TranslationError, add_condition, list_literal, pick, refuse};
use crate::matcher::{ApiType, TypePattern};
use crate::{Actions, Exceptions, Policy};

pub(super) fn specs(policy: &Policy, exceptions: &Exceptions, types: Discovery<'_>) -> Result<Specs, TranslationError> {
    let rules = policy.source["spec"]["rules"].items();
    if !rules
        .iter()
        .any(|rule| rule["validate"]["cel"]["generate"].as_bool() == Some(true))
    {
        return Err(TranslationError::NotEnabled);
    }
    let [rule] = rules else {
        return Err(TranslationError::SeveralRules);
    };
    let enforcement = policy
        .rules
        .first()
        .and_then(|rule| rule.action.enforcement())
        .cloned()
        .unwrap_or_default();
    refuse(!enforcement.overrides.is_empty(), "validationFailureActionOverrides")?;
    refuse(!rule["preconditions"].is_null(), "preconditions")?;

    let cel = &rule["validate"]["cel"];
    let mut spec = pick(cel, &["paramKind", "variables", "auditAnnotations"]);
    let validations = cel["expressions"]
        .items()
        .iter()
        .map(|entry| with_message(entry, &rule["validate"]["message"]));
    spec.set(&["validations"], Value::array(validations));
    if !rule["celPreconditions"].is_null() {
        spec.set(&["matchConditions"], &rule["celPreconditions"]);
    }
    spec.set(&["matchConstraints"], included(&descriptions(&rule["match"])?, types)?);
    let mut excluded = descriptions(&rule["exclude"])?;
    for source in exceptions.iter().map(|exception| &exception.source["spec"]) {
        refuse(!source["conditions"].is_null(), "Conditions in PolicyException")?;
        excluded.extend(descriptions(&source["match"])?);
    }
    exclude(&mut spec, &excluded, types)?;

    let mut binding = pick(cel, &["paramRef"]);
    let denies = enforcement.actions.contains(Actions::DENY);
    binding.set(
        &["validationActions"],
        if denies {
            json!(["Deny"])
        } else {
            json!(["Audit", "Warn"])
        },
    );
    Ok(Specs { policy: spec, binding })
}

/// The API server takes only messages of one line.
fn with_message(validation: &Value, fallback: &Value) -> Value {
    let mut validation = validation.clone();
    let fallback = fallback.text().trim();
    if validation["message"].text().is_empty() && !fallback.is_empty() {
        validation.set(&["message"], fallback.replace('\n', " "));
    }
    validation
}

fn is_set(value: &Value) -> bool {
    !value.text().is_empty() || !value.items().is_empty() || value.entries().len() > 0
}

/// The `resources` of a `match` or `exclude` block, of which any one must fit.
fn descriptions(block: &Value) -> Result<Vec<&Value>, TranslationError> {
    refuse(
        block["all"].items().len() > 1,
        "multiple 'all' in a match or exclude block",
    )?;
    let mut descriptions = Vec::new();
    for filter in std::iter::once(block)
        .chain(block["any"].items())
        .chain(block["all"].items())
    {
        let about_user = ["subjects", "roles", "clusterRoles"]
            .into_iter()
            .any(|field| is_set(&filter[field]));
        refuse(about_user, "Roles / ClusterRoles / Subjects in `any/all`")?;
        let resources = &filter["resources"];
        let wild = |value: &Value| value.text().contains(['*', '?']);
        let mut labels = ["selector", "namespaceSelector"]
            .into_iter()
            .flat_map(|it| resources[it]["matchLabels"].entries());
        refuse(is_set(&resources["annotations"]), "Annotations in resource description")?;
        refuse(names(resources).iter().any(wild), "wildcards in resource name")?;
        refuse(
            resources["namespaces"].items().iter().any(wild),
            "wildcards in namespace name",
        )?;
        refuse(
            labels.any(|(key, value)| wild(&key.into()) || wild(value)),
            "wildcards in a selector",
        )?;
        descriptions.extend(is_set(resources).then_some(resources));
    }
    Ok(descriptions)
}

fn names(description: &Value) -> Vec<Value> {
    description["names"]
        .items()
        .iter()
        .chain([&description["name"]])
        .filter(|name| is_set(name))
        .cloned()
        .collect()
}

fn has_selector(description: &Value) -> bool {
    !description["selector"].is_null() || !description["namespaceSelector"].is_null()
}

/// The `matchConstraints`. They have one pair of selectors for all their rules.
fn included(descriptions: &[&Value], types: Discovery<'_>) -> Result<Value, TranslationError> {
    let first = descriptions.first().copied().unwrap_or(Value::NULL);
    let several = descriptions.len() > 1;
    refuse(
        descriptions
            .iter()
            .any(|it| (several && has_selector(it)) || it["namespaces"] != first["namespaces"]),
        "NamespaceSelector / ObjectSelector across multiple resources in the match block",
    )?;
    let mut rules = Rules::default();
    descriptions
        .iter()
        .try_for_each(|description| rules.describe(description, types))?;
    let mut constraints = pick(first, &["namespaceSelector"]);
    constraints.set(&["resourceRules"], rules.0);
    if !first["selector"].is_null() {
        constraints.set(&["objectSelector"], &first["selector"]);
    }
    if is_set(&first["namespaces"]) {
        let named = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": first["namespaces"]});
        let others = first["namespaceSelector"]["matchExpressions"].items();
        constraints.set(&["namespaceSelector", "matchExpressions"], [&[named], others].concat());
    }
    Ok(constraints)
}

fn exclude(spec: &mut Value, descriptions: &[&Value], types: Discovery<'_>) -> Result<(), TranslationError> {
    let mut rules = Rules::default();
    for description in descriptions {
        refuse(
            has_selector(description),
            "NamespaceSelector / ObjectSelector in the exclude block",
        )?;
        let namespaces = description["namespaces"].items();
        if namespaces.is_empty() {
            rules.describe(description, types)?;
            continue;
        }
        let narrowed = is_set(&description["kinds"]) || !names(description).is_empty();
        refuse(narrowed, "excluding a resource within a namespace")?;
        // A resource rule can leave out the Namespaces themselves; what is in them takes a condition.
        let operations = operations(description);
        rules.add(["", "v1"], &["namespaces".into()], namespaces, &operations);
        let namespaces = list_literal(namespaces);
        let operations = list_literal(operations.items());
        let inside = format!("request.?namespace.orValue('') in {namespaces} && request.operation in {operations}");
        add_condition(spec, "excluded-namespaces", format!("!({inside})"));
    }
    if !rules.0.is_empty() {
        spec.set(&["matchConstraints", "excludeResourceRules"], rules.0);
    }
    Ok(())
}

fn operations(description: &Value) -> Value {
    let named = &description["operations"];
    if is_set(named) {
        named.clone()
    } else {
        json!(["CREATE", "UPDATE", "CONNECT", "DELETE"])
    }
}

/// Resource rules, of which no two differ only in their resources.
#[derive(Default)]
struct Rules(Vec<Value>);

impl Rules {
    fn describe(&mut self, description: &Value, types: Discovery<'_>) -> Result<(), TranslationError> {
        let names = names(description);
        let operations = operations(description);
        let kinds: Vec<_> = description["kinds"].items().iter().map(Value::text).collect();
        if kinds.is_empty() || kinds.contains(&"*") {
            self.add(["*", "*"], &["*".into()], &names, &operations);
        }
        for kind in kinds.into_iter().filter(|kind| *kind != "*") {
            let served = TypePattern::parse(kind)
                .map(|pattern| types(&pattern))
                .unwrap_or_default();
            let [api] = served.as_slice() else {
                return Err(TranslationError::Kind(kind.into()));
            };
            self.add([&api.group, &api.version], &resources(api), &names, &operations);
        }
        Ok(())
    }

    fn add(&mut self, [group, version]: [&str; 2], resources: &[Str], names: &[Value], operations: &Value) {
        let mut rule = json!({"apiGroups": [group], "apiVersions": [version], "operations": operations});
        if !names.is_empty() {
            rule.set(&["resourceNames"], names.to_vec());
        }
        let same = |known: &Value| pick(known, &["apiGroups", "apiVersions", "operations", "resourceNames"]) == rule;
        let known = self
            .0
            .iter()
            .position(same)
            .map(|position| self.0.remove(position))
            .unwrap_or_default();
        let mut all: Vec<_> = known["resources"]
            .items()
            .iter()
            .map(Value::text)
            .chain(resources.iter().map(Str::as_str))
            .collect();
        all.sort_unstable();
        all.dedup();
        rule.set(&["resources"], Value::array(all));
        self.0.push(rule);
    }
}

/// A classic rule for Pods also sees the adding of ephemeral containers.
fn resources(api: &ApiType) -> Vec<Str> {
    match (api.group.as_str(), api.plural.as_str(), api.subresource.as_str()) {
        ("", "pods", "") => vec!["pods".into(), "pods/ephemeralcontainers".into()],
        (_, plural, "") => vec![plural.into()],
        (_, plural, subresource) => vec![format!("{plural}/{subresource}").into()],
    }
}
