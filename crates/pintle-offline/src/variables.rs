//! The variables that `--set` and a Values file fix, and what they do to a request.

use std::borrow::Cow;
use std::collections::HashMap;

use pintle_api::cli::Values;
use pintle_engine::Request;
use pintle_policy::matcher::Operation;
use pintle_policy::{Entry, Policy};
use pintle_value::{Str, Value, json};

/// Each set of variables is one object, with the dotted names spelled out as nesting. Null stands for none.
#[derive(Default)]
pub struct Variables {
    global: Value,
    /// The variables of each policy and resource name, merged over the global ones.
    by_resource: HashMap<Str, HashMap<Str, Value>>,
    /// The variables of each policy and rule name.
    by_rule: HashMap<Str, HashMap<Str, Value>>,
    /// The Namespaces that the values describe, by name.
    pub(crate) namespaces: HashMap<Str, Value>,
}

impl Variables {
    pub fn new(values: &Values) -> Self {
        let mut variables = Self {
            global: nest(Value::Null, &values.global_values),
            ..Self::default()
        };
        for policy in &values.policies {
            let resources = policy
                .resources
                .iter()
                .map(|it| (it.name.clone(), nest(variables.global.clone(), &it.values)));
            variables
                .by_resource
                .entry(policy.name.clone())
                .or_default()
                .extend(resources);
            let rules = policy.rules.iter().map(|rule| {
                let first = rule
                    .foreach_values
                    .entries()
                    .map(|(name, values)| (name.clone(), values[0].clone()));
                (
                    rule.name.clone(),
                    nest(nest(Value::Null, &rule.values), &Value::object(first)),
                )
            });
            variables.by_rule.entry(policy.name.clone()).or_default().extend(rules);
        }
        let labelled = values.namespace_selector.iter().map(|namespace| {
            let metadata = json!({ "name": namespace.name, "labels": namespace.labels });
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata })
        });
        for namespace in values.namespaces.iter().cloned().chain(labelled) {
            variables.namespaces.entry(namespace.name().into()).or_insert(namespace);
        }
        variables
    }

    /// The variables of a policy for the object of this name.
    ///
    /// The CEL kinds have no such variables. They take only the two that describe the request: the global
    /// `request.operation`, and `request.oldObject`, without which no test could show an update that changes something.
    pub(crate) fn for_object(&self, policy: &Policy, name: &str) -> Value {
        let resources = self.by_resource.get(&policy.id.name);
        let all = resources
            .and_then(|resources| resources.get(name))
            .unwrap_or(&self.global);
        if policy.id.kind.takes_variables_from_values() {
            return all.clone();
        }
        let mut taken = Value::Null;
        for (field, variables) in [("operation", &self.global), ("oldObject", all)] {
            if let Some(value) = variables.at(&["request", field]) {
                taken.set(&["request", field], value);
            }
        }
        taken
    }

    /// Adds a rule's own variables to those of [`Variables::for_object`]. Autogen's rules share their source's.
    pub(crate) fn for_rule(&self, entry: &Entry, for_object: &Value) -> Option<Value> {
        let names = [entry.rule.name.as_str(), entry.rule.written_name()];
        let rules = self.by_rule.get(&entry.policy.id.name);
        let own = rules.and_then(|rules| names.into_iter().find_map(|name| rules.get(name)));
        let mut values = merged(for_object, own.unwrap_or(Value::NULL));
        // The request itself carries these, and keeps its object up to date as rules change it.
        let is_operation = Operation::named(for_object["request"]["operation"].text()).is_some();
        for field in ["object", "oldObject"]
            .into_iter()
            .chain(is_operation.then_some("operation"))
        {
            if own.is_none_or(|own| own.at(&["request", field]).is_none()) {
                values.unset(&["request", field]);
            }
        }
        (!values.is_null()).then_some(values)
    }
}

/// Turns a create into the request that the variables describe. An update's old object is the same as its new one,
/// but for what the variables say of either. Any other request is left as it is.
pub(crate) fn apply_to_request<'a>(
    create: &'a Request,
    values: &Value,
    operation: Option<Operation>,
) -> Cow<'a, Request> {
    let given = &values["request"];
    let operation = operation
        .or_else(|| Operation::named(given["operation"].text()))
        .unwrap_or(Operation::Create);
    if create.operation() != Operation::Create || (operation == Operation::Create && given.is_null()) {
        return Cow::Borrowed(create);
    }
    let (object, old) = match operation {
        Operation::Update => (create.object(), create.object()),
        Operation::Delete => (Value::NULL, create.object()),
        Operation::Create | Operation::Connect => (create.object(), Value::NULL),
    };
    let request = create
        .clone()
        .with_operation(operation)
        .with_object(merged(object, &given["object"]));
    Cow::Owned(request.with_old_object(merged(old, &given["oldObject"])))
}

/// Writes each value under its dotted name. A part of a name that holds dots is written in double quotes.
fn nest(base: Value, dotted: &Value) -> Value {
    dotted.entries().fold(base, |base, (name, value)| {
        let mut quoted = false;
        let parts = name.split(|c| {
            quoted ^= c == '"';
            c == '.' && !quoted
        });
        let mut nested = Value::Null;
        nested.set(&parts.map(|part| part.trim_matches('"')).collect::<Vec<_>>(), value);
        merged(&base, &nested)
    })
}

/// Objects are merged key by key; otherwise the upper value wins, unless it is null.
fn merged(lower: &Value, upper: &Value) -> Value {
    match (lower, upper) {
        (_, Value::Null) => lower.clone(),
        (Value::Object(object), Value::Object(changes)) => {
            let mut object = object.clone();
            object.extend(
                changes
                    .iter()
                    .map(|(key, value)| (key.clone(), merged(&lower[key.as_str()], value))),
            );
            Value::Object(object)
        }
        _ => upper.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotted_names_become_nesting() {
        let nested = nest(
            json!({ "a": { "kept": 0 } }),
            &json!({ "a.b": 1, "a.\"c.d/e\".f": [2] }),
        );
        assert_eq!(nested, json!({ "a": { "kept": 0, "b": 1, "c.d/e": { "f": [2] } } }));
    }
}
