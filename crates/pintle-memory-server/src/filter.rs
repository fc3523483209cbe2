//! Label and field selectors.

use pintle_cluster::Error;
use pintle_cluster::client::Change;
use pintle_policy::matcher::Selector;
use pintle_value::{Str, Value};

use crate::status;

/// Some objects of a kind. An empty field does not narrow it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pub namespace: Str,
    pub name: Str,
    /// A `labelSelector` parameter.
    pub labels: Str,
    /// A `fieldSelector` parameter.
    pub fields: Str,
}

/// A scope with its selectors parsed.
pub struct Filter {
    pub(crate) scope: Scope,
    labels: Selector,
}

impl Filter {
    pub fn new(scope: Scope) -> Result<Self, Error> {
        Ok(Self {
            labels: label_selector(&scope.labels)?,
            scope,
        })
    }

    pub fn labels(&self) -> &Selector {
        &self.labels
    }

    pub fn takes(&self, object: &Value) -> bool {
        let Scope {
            namespace,
            name,
            fields,
            ..
        } = &self.scope;
        !object.is_null()
            && (name.is_empty() || name == object.name())
            && (namespace.is_empty() || namespace == object.namespace())
            && self.labels.matches(object.labels())
            && has_fields(object, fields)
    }

    /// What a watch shows of a write. An object that leaves the scope is shown as it was before.
    pub(crate) fn change(&self, revision: u64, old: &Value, new: &Value) -> Option<Change> {
        if self.takes(new) {
            return Some(Change::Applied(new.clone()));
        }
        let mut gone = self.takes(old).then(|| old.clone())?;
        gone.set(&["metadata", "resourceVersion"], revision.to_string());
        Some(Change::Deleted(gone))
    }
}

fn label_selector(text: &str) -> Result<Selector, Error> {
    text.parse()
        .map_err(|error| status::plain(400, format!("labelSelector {text:?}: {error}")))
}

fn has_fields(object: &Value, selector: &str) -> bool {
    selector
        .split(',')
        .filter_map(|term| term.split_once('='))
        .all(|(field, wanted)| {
            let found = field
                .trim_end_matches('!')
                .split('.')
                .fold(object, |value, key| &value[key]);
            let found = if matches!(found, Value::String(_) | Value::Null) {
                found.text().to_owned()
            } else {
                found.to_string()
            };
            let equal = found == wanted.trim_start_matches('=');
            equal != field.ends_with('!')
        })
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn selectors_read_as_the_api_server_reads_them() {
        let labels = json!({ "a": "1", "b": "2" });
        let holds = |text| label_selector(text).unwrap().matches(&labels);
        assert!(
            ["", "a=1,b==2", "a!=2,b,!c", "a in (0, 1),b notin (3,4)"]
                .into_iter()
                .all(holds)
        );
        assert!(!["a=2", "a!=1", "c", "!a", "b,a notin (0,1)"].into_iter().any(holds));
        let pod = json!({ "spec": { "nodeName": "n", "hostNetwork": true } });
        assert!(has_fields(
            &pod,
            "spec.nodeName==n,spec.hostNetwork=true,status.phase!=Failed"
        ));
        assert!(!has_fields(&pod, "spec.nodeName!=n"));
    }
}
