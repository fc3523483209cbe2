//! A request, with all that policies can look up while they decide it.

use pintle_engine::Request;
use pintle_policy::matcher::{ApiType, Operation, TypePattern};
use pintle_schema::Type;
use pintle_value::{LAST_APPLIED, Value, json};

/// The operation of a case that is no request, but a scan or background work on an object that exists.
pub(crate) const EXISTING: &str = "EXISTING";

/// The string that every field has until it is changed, so that fields which are compared start out equal.
pub(crate) const DEFAULT_TEXT: &str = "alpha";

#[derive(Clone)]
pub struct Case {
    pub api: ApiType,
    /// Has `operation` and `object`, and may have `oldObject`, `userInfo`, `roles`, `clusterRoles`, `namespaceLabels`,
    /// `stored` objects by their plural, the `signatures` and the metadata of every `image`, `global` context data,
    /// and the `response` to a POST or to an HTTP call.
    pub document: Value,
}

impl Case {
    pub(crate) fn new(api: &ApiType, object: Value) -> Self {
        let operation = pintle_schema::operations_of(api)
            .members()
            .next()
            .unwrap_or(Operation::Create);
        let user = json!({"username": DEFAULT_TEXT, "groups": ["system:authenticated"]});
        let members = [
            ("operation", operation.as_str().into()),
            ("object", object),
            ("userInfo", user),
        ];
        Self {
            api: api.clone(),
            document: Value::object(members),
        }
    }

    /// The type of `object`. Where the request's body has no metadata, the case still keeps its name there.
    pub(crate) fn object_type(&self) -> Type {
        match Type::of(&self.api) {
            Type::Unknown => Type::Resource,
            known => known,
        }
    }

    /// The type of a member of the document, and of the one within that if it is `stored`.
    pub(crate) fn root_type(&self, root: &str, plural: &str, known: &[ApiType]) -> Type {
        match root {
            "object" | "oldObject" => self.object_type(),
            "userInfo" => Type::user(),
            "roles" | "clusterRoles" => Type::list(Type::Name),
            "namespaceLabels" => Type::map(Type::Name),
            "stored" => {
                let found = pintle_schema::resolve(&TypePattern::plural("", plural), known);
                Type::list(found.first().map_or(Type::Resource, Type::of))
            }
            _ => Type::Unknown,
        }
    }

    pub fn operation(&self) -> &str {
        self.document["operation"].text()
    }

    pub(crate) fn with_operation(&self, operation: &str) -> Self {
        let mut case = self.clone();
        case.document.set(&["operation"], operation);
        case
    }

    /// The case as an update of `old`, which is given the same name.
    pub(crate) fn updating(&self, old: &Value) -> Self {
        let mut case = self.with_operation("UPDATE");
        case.document.set(&["oldObject"], old);
        for (key, value) in self.document["object"]["metadata"]
            .entries()
            .filter(|(key, _)| key.starts_with("name"))
        {
            case.document.set(&["oldObject", "metadata", key], value);
        }
        case
    }

    /// The request that the API server would send.
    pub(crate) fn request(&self) -> Option<Request> {
        let object = &self.document["object"];
        let Some(operation) = Operation::named(self.operation()) else {
            return Some(Request::existing(self.api.clone(), object.clone()));
        };
        let mut review = Request::new(operation, self.api.clone(), object.clone())
            .review()
            .clone();
        review.set(&["userInfo"], &self.document["userInfo"]);
        if operation == Operation::Update {
            review.set(&["oldObject"], self.document.get("oldObject").unwrap_or(object));
        }
        if Type::of(&self.api) == Type::Unknown {
            review.unset(&["object", "metadata"]);
        }
        if self.api.is_namespace() {
            review.set(&["namespace"], object.name());
        }
        for field in ["name", "namespace"] {
            if review[field] == "" {
                review.unset(&[field]);
            }
        }
        Some(
            Request::from_review(review)
                .ok()?
                .with_parent_kind(self.api.kind.clone()),
        )
    }

    /// The same Pod as the template of a controller.
    pub(crate) fn in_controller(&self, api: &ApiType) -> Self {
        let place: &[&str] = if api.kind == "CronJob" {
            &["spec", "jobTemplate", "spec", "template"]
        } else {
            &["spec", "template"]
        };
        let mut case = Self {
            api: api.clone(),
            ..self.clone()
        };
        for root in ["object", "oldObject"]
            .into_iter()
            .filter(|root| self.document.get(root).is_some())
        {
            let pod = &self.document[root];
            let mut controller = minimal_object(api);
            let mut template = Value::object([("spec", &pod["spec"])]);
            for (key, member) in pod["metadata"].entries() {
                let holder = if key == "labels" || key == "annotations" {
                    &mut template
                } else {
                    &mut controller
                };
                holder.set(&["metadata", key], member);
            }
            controller.set(place, template);
            case.document.set(&[root], controller);
        }
        case
    }

    pub(crate) fn size(&self) -> usize {
        fn size(value: &Value) -> usize {
            1 + value
                .items()
                .iter()
                .chain(value.entries().map(|(_, member)| member))
                .map(size)
                .sum::<usize>()
        }
        size(&self.document)
    }
}

/// The smallest valid object of a type.
pub(crate) fn minimal_object(api: &ApiType) -> Value {
    let (api_version, kind) = match api.subresource.as_str() {
        "binding" => ("v1".into(), "Binding"),
        "eviction" => ("policy/v1".into(), "Eviction"),
        "scale" => ("autoscaling/v1".into(), "Scale"),
        "exec" => ("v1".into(), "PodExecOptions"),
        _ => (api.api_version(), api.kind.as_str()),
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": DEFAULT_TEXT}});
    if api.namespaced {
        object.set(&["metadata", "namespace"], DEFAULT_TEXT);
    }
    for (key, member) in minimal_value(&Type::of(api), "")
        .entries()
        .filter(|(key, _)| *key != "metadata")
    {
        object.set(&[key], member);
    }
    object
}

/// The smallest valid value of a field.
pub(crate) fn minimal_value(ty: &Type, field: &str) -> Value {
    match ty {
        Type::Bool => false.into(),
        Type::Int | Type::Number | Type::IntOrString => 1.into(),
        Type::Quantity => "1".into(),
        Type::String | Type::Name => DEFAULT_TEXT.into(),
        Type::List(item) if field == "containers" => Value::array([minimal_value(item, field)]),
        Type::List(_) => json!([]),
        _ => {
            let required = ty
                .required_fields()
                .into_iter()
                .filter_map(|name| Some((name, ty.field(name)?.ty)));
            let mut value = Value::object(required.map(|(name, ty)| (name, minimal_value(&ty, name))));
            // Names are unique across a Pod's lists of containers.
            if let Some(kind) = field.strip_suffix("Containers")
                && value.get("name").is_some()
            {
                value.set(&["name"], format!("{kind}-{DEFAULT_TEXT}"));
            }
            value
        }
    }
}

/// Whether a list has two entries of one name or mount path, a Pod has no container, or two of its containers have one
/// name.
pub(crate) fn is_malformed(value: &Value) -> bool {
    let repeats = |items: &mut dyn Iterator<Item = &Value>| {
        let mut names: Vec<_> = items
            .filter_map(|item| item.get("mountPath").or(item.get("name"))?.as_str())
            .collect();
        names.sort_unstable();
        names.windows(2).any(|pair| pair.first() == pair.last())
    };
    let mut containers = value
        .entries()
        .filter(|(key, _)| key.ends_with("ontainers"))
        .flat_map(|(_, list)| list.items());
    value["containers"].as_array().is_some_and(|list| list.is_empty())
        || repeats(&mut value.items().iter())
        || repeats(&mut containers)
        || value
            .items()
            .iter()
            .chain(value.entries().map(|(_, member)| member))
            .any(is_malformed)
}

/// The object with a constant in the place of each of a Secret's values, which must not reach a counter-example.
pub(crate) fn redacted(object: &Value) -> Value {
    let mut object = object.clone();
    object.unset(&["metadata", "managedFields"]);
    if object.kind() == "Secret" {
        object.unset(&["metadata", "annotations", LAST_APPLIED]);
        for map in ["data", "stringData"] {
            for (key, _) in object[map].clone().entries() {
                object.set(&[map, key], "cmVkYWN0ZWQ=");
            }
        }
    }
    object
}
