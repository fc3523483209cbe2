use std::ops::Deref;
use std::sync::Arc;

use crate::addresses::{Address, Addresses, pick};
use crate::cel::SLOTS;
use crate::{Exception, Guard};

/// The exceptions of one rule, in order, indexed so that those for other namespaces and names cost a request nothing.
/// Cloning takes constant time.
#[derive(Clone, Debug, Default)]
pub struct Exceptions(Option<Arc<(Vec<Arc<Exception>>, Addresses)>>);

impl Exceptions {
    pub(crate) fn new(all: Vec<Arc<Exception>>) -> Self {
        let mut addresses = Addresses::default();
        for (position, exception) in all.iter().enumerate() {
            let [namespaces, names] = match &exception.guard {
                Some(Guard::Cel(guard)) => ["namespace", "name"].map(|field| {
                    guard
                        .conditions
                        .iter()
                        .find_map(|it| it.required_texts(SLOTS.object, &["metadata", field]))
                }),
                _ => [exception.matcher.namespaces(), exception.matcher.names()],
            };
            addresses.insert(position, namespaces, names);
        }
        Self((!all.is_empty()).then(|| Arc::new((all, addresses))))
    }

    /// Those that may hold at an address, in order; all of them if it is not known.
    pub fn candidates(&self, address: Option<Address<'_>>) -> impl Iterator<Item = &Arc<Exception>> + use<'_> {
        let indexed = self
            .0
            .as_ref()
            .zip(address)
            .map(|(index, address)| index.1.at(address).collect());
        pick(self, indexed.unwrap_or_else(|| (0..self.len()).collect()))
    }
}

impl Deref for Exceptions {
    type Target = [Arc<Exception>];

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().map_or(&[], |index| &index.0)
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::{Str, Value, json};

    use super::*;

    fn exception(api_version: &str, name: &str, spec: &Value) -> Arc<Exception> {
        let head = json!({ "name": name });
        let document = json!({ "apiVersion": api_version, "kind": "PolicyException", "metadata": head, "spec": spec });
        Arc::new(Exception::compile(&document).filter(|it| it.guard.is_some()).unwrap())
    }

    fn candidates(exceptions: &Exceptions, namespace: &str, name: &str) -> Vec<Str> {
        exceptions
            .candidates(Some(Address { namespace, name }))
            .map(|it| it.key())
            .collect()
    }

    #[test]
    fn only_exceptions_that_may_match_are_candidates() {
        let matching = |name: &str, alternatives: Value| {
            let any: Vec<_> = alternatives
                .items()
                .iter()
                .map(|it| json!({ "resources": it }))
                .collect();
            let spec = json!({ "exceptions": [{ "policyName": "p", "ruleNames": ["r"] }], "match": { "any": any } });
            exception("kyverno.io/v2", name, &spec)
        };
        let pods = |namespaces: &[&str]| json!({ "kinds": ["Pod"], "namespaces": namespaces });
        let exceptions = Exceptions::new(vec![
            matching("named", json!([{ "kinds": ["Pod"], "names": ["web"] }])),
            matching("shop", json!([pods(&["shop"]), pods(&["shop", "b"])])),
            matching("pattern", json!([pods(&["a", "s*"])])),
            matching("either", json!([pods(&["a"]), { "kinds": ["Job"] }])),
            matching(
                "both",
                json!([{ "kinds": ["Pod"], "namespaces": ["shop", "other"], "names": ["web"] }]),
            ),
        ]);
        assert_eq!(
            candidates(&exceptions, "shop", "web"),
            ["named", "shop", "pattern", "either", "both"]
        );
        assert_eq!(candidates(&exceptions, "other", "db"), ["pattern", "either"]);
        assert_eq!(exceptions.candidates(None).count(), 5);
    }

    #[test]
    fn conditions_that_spell_out_a_name_or_namespace_are_indexed() {
        let when = |(name, expression): (&str, &str)| {
            let conditions = json!([{ "name": "when", "expression": expression }]);
            let spec =
                json!({ "policyRefs": [{ "kind": "ValidatingPolicy", "name": "p" }], "matchConditions": conditions });
            exception("policies.kyverno.io/v1", name, &spec)
        };
        let all = [
            ("named", "'web' == object.metadata.name && has(object.spec)"),
            (
                "listed",
                "object.metadata.namespace in ['a', 'shop'] || object.metadata.namespace == 'b'",
            ),
            ("either", "object.metadata.name == 'x' || has(object.spec)"),
            ("negated", "object.metadata.name != 'web'"),
            ("old", "oldObject.metadata.name == 'web'"),
        ];
        let exceptions = Exceptions::new(all.map(when).into());
        assert_eq!(candidates(&exceptions, "shop", "web"), all.map(|(name, _)| name));
        assert_eq!(candidates(&exceptions, "other", "db"), ["either", "negated", "old"]);
    }
}
