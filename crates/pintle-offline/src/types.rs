//! What discovery would say, when there is no cluster to ask.

use pintle_api::cli::Subresource;
use pintle_api::near_miss;
use pintle_files::{Diagnostic, Manifest};
use pintle_policy::matcher::{ApiType, TypeName, TypePattern};
use pintle_schema::{KNOWN, plural};
use pintle_value::{Gvk, Path, Str, Value};

/// The built-in types, and those that the user has described. Any other kind is taken to be namespaced, with a
/// regular plural.
#[derive(Default)]
pub struct Types {
    /// The namespace of an object that names none, unless that is `default`.
    pub default_namespace: Option<Str>,
    added: Vec<ApiType>,
    schemas: Vec<(Gvk, Value)>,
    /// The kind of a subresource's body, such as `Scale`, and the subresource.
    subresources: Vec<(Gvk, ApiType)>,
}

impl Types {
    pub fn add(&mut self, types: impl IntoIterator<Item = ApiType>) {
        self.added.extend(types);
    }

    /// Learns the types of the CustomResourceDefinitions among these objects.
    pub fn define<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) {
        for definition in objects
            .into_iter()
            .filter(|object| object.kind() == "CustomResourceDefinition")
        {
            let spec = &definition["spec"];
            let names = &spec["names"];
            for version in spec["versions"].items() {
                let api_version = format!("{}/{}", spec["group"].text(), version["name"].text());
                let api = ApiType::new(
                    &api_version,
                    names["kind"].text(),
                    names["plural"].text(),
                    spec["scope"] != "Cluster",
                );
                if let Some(schema) = version.at(&["schema", "openAPIV3Schema"]) {
                    self.schemas.push((api.gvk(), schema.clone()));
                }
                self.added.push(api);
            }
        }
    }

    pub fn define_subresources(&mut self, subresources: &[Subresource]) {
        let gvk = |resource: &Value| {
            let [group, version, kind] = ["group", "version", "kind"].map(|field| resource[field].text().into());
            Gvk { group, version, kind }
        };
        for Subresource {
            subresource,
            parent_resource,
        } in subresources
        {
            let name = subresource["name"].text().rsplit('/').next().unwrap_or_default();
            let api = self.of(&gvk(parent_resource)).with_subresource(name);
            self.subresources.push((gvk(subresource), api));
        }
    }

    /// The type under which objects of a kind are written.
    pub fn of(&self, gvk: &Gvk) -> ApiType {
        if let Some((_, subresource)) = self.subresources.iter().find(|(body, _)| body == gvk) {
            return subresource.clone();
        }
        match self.all().find(|api| api.kind == gvk.kind && api.group == gvk.group) {
            Some(api) => ApiType {
                version: gvk.version.clone(),
                ..api.clone()
            },
            None => ApiType::new(&gvk.api_version(), &gvk.kind, &plural(&gvk.kind), true),
        }
    }

    /// Puts an object that needs a namespace and names none in the default one, as kubectl would.
    pub fn with_default_namespace(&self, mut object: Value) -> Value {
        if object.namespace().is_empty() && self.of(&object.gvk()).namespaced {
            object.set(
                &["metadata", "namespace"],
                self.default_namespace.as_deref().unwrap_or("default"),
            );
        }
        object
    }

    /// A warning if the object's kind looks like a typo for a known one, since no policy for that one will match it.
    pub fn check_spelling(&self, Manifest { value, origin }: &Manifest) -> Option<Diagnostic> {
        let Gvk { group, kind, .. } = value.gvk();
        let known = || self.all().filter(|api| api.group == group).map(|api| api.kind.as_str());
        if known().any(|known| known == kind) {
            return None;
        }
        let meant = near_miss(&kind, known());
        if meant.is_none() && kind.is_ascii() {
            return None;
        }
        let message = format!("{} has no kind {kind}", value.api_version());
        let warning = origin.error(&Path::root().key("kind"), message).into_warning();
        Some(warning.hint(meant.map(|kind| format!("did you mean {kind:?}?"))))
    }

    pub fn schema(&self, kind: &Gvk) -> Option<Value> {
        self.schemas
            .iter()
            .find(|(gvk, _)| gvk == kind)
            .map(|(_, schema)| schema.clone())
    }

    /// The known types that match a pattern, and those of the `stored` objects. If none does, the type is guessed from
    /// the pattern, since a cluster that has the policy will have its types too.
    pub fn matching<'a>(&self, pattern: &TypePattern, stored: impl Iterator<Item = &'a Value>) -> Vec<ApiType> {
        let version = pattern.version.literal();
        let subresource = pattern.subresource.literal().map_or("", Str::as_str);
        let as_asked = |api: ApiType| ApiType {
            version: version.cloned().unwrap_or(api.version.clone()),
            ..api.with_subresource(subresource)
        };
        let mut found: Vec<ApiType> = Vec::new();
        let stored_types = stored.map(|object| self.of(&object.gvk()));
        for api in self.all().cloned().chain(stored_types).map(as_asked) {
            let is_new = found
                .iter()
                .all(|other| other.group != api.group || other.kind != api.kind);
            if is_new && pattern.matches(&api) {
                found.push(api);
            }
        }
        if found.is_empty()
            && let Some(name) = pattern.name.pattern().literal()
        {
            let (kind, plural) = match pattern.name {
                TypeName::Kind(_) => (name.clone(), plural(name)),
                TypeName::Plural(_) => (Str::default(), name.clone()),
            };
            let group = pattern.group.literal().cloned().unwrap_or_default();
            found.push(as_asked(ApiType {
                group,
                version: "v1".into(),
                kind,
                plural,
                namespaced: true,
                ..ApiType::default()
            }));
        }
        found
    }

    /// Every type that is known, and not guessed.
    pub fn all(&self) -> impl Iterator<Item = &ApiType> {
        self.added.iter().chain(KNOWN.iter())
    }
}
