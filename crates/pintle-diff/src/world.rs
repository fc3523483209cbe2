//! What policies find when they look beyond the request: only what the case holds.

use std::cell::RefCell;

use jiff::Timestamp;
use pintle_engine::trace::Trace;
use pintle_engine::world::{
    ApiPath, Error, Finding, HttpAnswer, HttpCall, Names, Options, Roles, SignedArtifact, Verification, verifiers_in,
};
use pintle_engine::{Request, World};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_policy::signing::{Access, Proof, Signer};
use pintle_policy::{Entry, PolicySet};
use pintle_value::image::Reference;
use pintle_value::regex::Regex;
use pintle_value::{Gvk, Gvr, Str, Value, Wildcard, json};

use crate::case::{Case, DEFAULT_TEXT, minimal_object};

/// What every tag stands for.
pub(crate) const DIGEST: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";

pub(crate) struct CaseWorld<'a> {
    pub(crate) case: &'a Case,
    pub(crate) policies: &'a PolicySet,
    pub(crate) known: &'a [ApiType],
    /// Whether a policy asks for the user's roles, so that the bindings must agree with them.
    pub(crate) has_roles: bool,
    pub(crate) options: Options,
    pub(crate) trace: Trace,
    /// For each look-up that found nothing, the plural and an object that it would have found.
    pub(crate) missed: RefCell<Vec<(Str, Value)>>,
}

impl CaseWorld<'_> {
    fn stored(&self, api: &ApiType, namespace: &str) -> impl Iterator<Item = &Value> {
        let objects = self.case.document["stored"][api.plural.as_str()].items().iter();
        let namespace = Str::new(if api.namespaced { namespace } else { "" });
        objects.filter(move |object| namespace.is_empty() || object.namespace() == namespace)
    }

    fn miss(&self, api: &ApiType, namespace: &str, name: &str, labels: &Value) {
        let mut object = minimal_object(&api.with_subresource(""));
        object.set(&["metadata", "name"], name);
        object.set(&["metadata", "resourceVersion"], "1");
        if api.namespaced && !namespace.is_empty() {
            object.set(&["metadata", "namespace"], namespace);
        }
        if !labels.is_null() {
            object.set(&["metadata", "labels"], labels);
        }
        self.missed.borrow_mut().push((api.plural.clone(), object));
    }

    /// The bindings that give the user the case's roles.
    fn bindings(&self, api: &ApiType) -> Vec<Value> {
        let document = &self.case.document;
        let subjects = match document["userInfo"]["groups"].items().last() {
            Some(group) if !api.namespaced => json!([{"kind": "Group", "name": group}]),
            _ => json!([{"kind": "User", "name": document["userInfo"]["username"]}]),
        };
        let kind = if api.namespaced { "Role" } else { "ClusterRole" };
        let roles = &document[if api.namespaced { "roles" } else { "clusterRoles" }];
        let roles = roles.items().iter().map(|role| {
            let (namespace, name) = match role.text().split_once(':') {
                Some(qualified) if api.namespaced => qualified,
                _ => ("", role.text()),
            };
            json!({"metadata": {"namespace": namespace}, "roleRef": {"kind": kind, "name": name}, "subjects": subjects})
        });
        roles.collect()
    }

    fn data(&self, root: &str) -> Value {
        self.case.document.get(root).cloned().unwrap_or_else(|| json!({}))
    }
}

impl World for CaseWorld<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::constant(1_750_000_000, 0)
    }

    fn random_seed(&self) -> u64 {
        1
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn trace(&self) -> Option<&Trace> {
        Some(&self.trace)
    }

    fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        Ok(pintle_schema::resolve(pattern, self.known)
            .iter()
            .map(|api| concrete(api, self.known))
            .collect())
    }

    fn schema(&self, _: &Gvk) -> Result<Option<Value>, Error> {
        Ok(None)
    }

    fn namespace(&self, name: &str) -> Result<Value, Error> {
        let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        namespace.set(&["metadata", "labels"], &self.case.document["namespaceLabels"]);
        namespace.set(&["metadata", "labels", "kubernetes.io/metadata.name"], name);
        Ok(namespace)
    }

    fn roles(&self, user: &Value) -> Result<Roles, Error> {
        let names = |root: &str| {
            self.case.document[root]
                .items()
                .iter()
                .map(|name| name.text().into())
                .collect()
        };
        let has_user = !user["username"].is_null();
        Ok(if has_user {
            Roles {
                roles: names("roles"),
                cluster_roles: names("clusterRoles"),
            }
        } else {
            Roles::default()
        })
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        let found = self
            .stored(api, namespace)
            .find(|object| object.name() == name)
            .cloned();
        if found.is_none() && !name.is_empty() {
            self.miss(api, namespace, name, Value::NULL);
        }
        Ok(found)
    }

    fn list_named(
        &self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Vec<Value>, Error> {
        if api.plural.ends_with("rolebindings") && self.has_roles {
            return Ok(self.bindings(api).into_iter().filter(|it| names.matches(it)).collect());
        }
        if self.stored(api, "").next().is_none() {
            self.miss(api, namespace, DEFAULT_TEXT, &selector.to_value()["matchLabels"]);
        }
        Ok(self
            .stored(api, namespace)
            .filter(|object| names.matches(object) && selector.matches(object.labels()))
            .cloned()
            .collect())
    }

    fn call(&self, path: &ApiPath, body: Option<&Value>) -> Result<Value, Error> {
        let (Some((group, version, segments)), None) = (path.split(), body) else {
            return Ok(self.data("response"));
        };
        let (namespace, plural, name) = match segments.iter().map(Str::as_str).collect::<Vec<_>>().as_slice() {
            ["namespaces", namespace, plural, name @ ..] => (*namespace, *plural, name.first().copied()),
            [plural, name @ ..] => ("", *plural, name.first().copied()),
            [] => return Ok(self.data("response")),
        };
        let api_version = Gvr {
            group: group.into(),
            version: version.into(),
            resource: plural.into(),
        }
        .api_version();
        let api = self
            .types(&TypePattern::plural(&api_version, plural))?
            .pop()
            .unwrap_or_default();
        if let Some(name) = name {
            return self
                .get(&api, namespace, name)?
                .ok_or_else(|| Error::NotFound(format!("{plural} {name:?} not found")));
        }
        let pairs = path
            .parameter("labelSelector")
            .unwrap_or_default()
            .split(',')
            .filter_map(|pair| pair.split_once('='));
        let labels = Value::object(pairs.map(|(key, value)| (key, value.trim_start_matches('='))));
        Ok(Value::object([(
            "items",
            self.list(&api, namespace, &Selector::labels(&labels))?,
        )]))
    }

    fn authorize(&self, _: &Value) -> Result<Value, Error> {
        Ok(json!({"allowed": self.case.document["response"]["status"]["allowed"].as_bool().unwrap_or_default()}))
    }

    fn http(&self, _: &HttpCall) -> Result<HttpAnswer, Error> {
        Ok(HttpAnswer {
            status: 200,
            body: self.data("response"),
        })
    }

    fn global_context(&self, _: &str, _: &str) -> Result<Value, Error> {
        Ok(self.case.document.get("global").cloned().unwrap_or_else(|| json!([])))
    }

    fn image(&self, written: &str, _: &Access) -> Result<Value, Error> {
        let image = Reference::parse(written, "docker.io").map_err(|error| Error::NotFound(error.to_string()))?;
        let given = |part: &str| {
            self.case.document["image"]
                .get(part)
                .cloned()
                .unwrap_or_else(|| json!({}))
        };
        Ok(json!({
            "image": written,
            "resolvedImage": format!("{}@{DIGEST}", image.with_tag()),
            "registry": image.registry,
            "repository": image.path,
            "tag": image.tag.clone().unwrap_or_default(),
            "identifier": image.identifier(),
            "manifest": given("manifest"),
            "config": given("config"),
            "configData": given("config"),
        }))
    }

    fn digest(&self, _: &Reference, _: &Access) -> Result<String, Error> {
        Ok(DIGEST.into())
    }

    fn verify(&self, Verification { signer, subject, .. }: &Verification) -> Result<Finding, Error> {
        let fits = |text: &Value, wildcard: &str, regex: &str| {
            (wildcard.is_empty() || Wildcard::test(wildcard, text.text()))
                && Regex::new(regex).is_ok_and(|it| it.is_match(text.text()))
        };
        let is_by_signer = |signature: &Value| match &signer.proof {
            _ if signature["signer"] != signature_by(signer)["signer"] => false,
            Proof::Keyless { identities, .. } => identities.iter().any(|it| {
                fits(&signature["subject"], &it.subject, &it.subject_regex)
                    && fits(&signature["issuer"], &it.issuer, &it.issuer_regex)
            }),
            _ => true,
        };
        Ok(match subject {
            _ if !self.case.document["signatures"].items().iter().any(is_by_signer) => {
                Finding::Refused("not signed".into())
            }
            SignedArtifact::Statements(_, ty) | SignedArtifact::Referrers(_, ty) => {
                Finding::Verified(json!([{"predicateType": ty, "predicate": {}}]))
            }
            _ => Finding::Verified(json!([])),
        })
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        verifiers_in(self.policies, request)
    }
}

/// A signature that only this signer, with these logs and annotations, accepts.
pub(crate) fn signature_by(signer: &Signer) -> Value {
    let mut signature = Value::Null;
    let proof = match &signer.proof {
        Proof::Key { source, hash } => format!("{} {hash}", source.trim()),
        Proof::Notary { roots, timestamp_roots } => format!("{} {timestamp_roots}", roots.trim()),
        Proof::Certificate { leaf, chain } => format!("{leaf} {chain}"),
        Proof::Keyless {
            identities,
            roots,
            extensions,
        } => {
            for identity in identities {
                let parts = [
                    ("subject", &identity.subject, &identity.subject_regex),
                    ("issuer", &identity.issuer, &identity.issuer_regex),
                ];
                for (field, wildcard, regex) in parts {
                    let example = match crate::values::matching(regex).pop() {
                        Some(example) if wildcard.is_empty() => example,
                        _ => wildcard.replace(['*', '?'], "x").into(),
                    };
                    signature.set(&[field], example);
                }
            }
            format!("{roots} {extensions:?}")
        }
    };
    signature.set(
        &["signer"],
        format!(
            "{proof} {:?} {:?} {}",
            signer.trust, signer.annotations, signer.repository
        ),
    );
    signature
}

/// A type with a group, a version and a kind where a policy has left them open.
pub(crate) fn concrete(api: &ApiType, known: &[ApiType]) -> ApiType {
    let same = known
        .iter()
        .find(|it| it.plural == api.plural && (it.group == api.group || api.group == "*"));
    let or = |own: &Str, other: Option<&Str>, made_up: &str| match own.as_str() {
        "" | "*" => other.cloned().unwrap_or_else(|| made_up.into()),
        _ => own.clone(),
    };
    ApiType {
        group: if api.group.is_empty() {
            Str::default()
        } else {
            or(&api.group, same.map(|it| &it.group), "example.com")
        },
        version: or(&api.version, same.map(|it| &it.version), "v1"),
        kind: or(&api.kind, same.map(|it| &it.kind), &api.plural.to_ascii_uppercase()),
        ..api.clone()
    }
}
