//! What a call asks for, read from its path.

use pintle_cluster::Error;
use pintle_cluster::client::{Call, Form, Verb};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value};
use tokio::time::Instant;

use crate::{Scope, Server, status};

/// One call about a resource.
#[derive(Clone, Debug)]
pub struct Request {
    pub user: Str,
    /// A GET of a collection is a `List`, however it was made.
    pub verb: Verb,
    pub api: ApiType,
    pub namespace: Str,
    /// For a list or a watch, the name that its field selector asks for. For a creation, the object's.
    pub name: Str,
    pub labels: Str,
    pub fields: Str,
    pub metadata_only: bool,
    /// Null for a read.
    pub body: Value,
    pub dry_run: bool,
    /// When it was sent.
    pub sent: Instant,
}

impl Request {
    /// A call with no body, selector or option.
    pub fn new(user: &str, verb: Verb, api: &ApiType, namespace: &str, name: &str) -> Self {
        Self {
            user: user.into(),
            verb,
            api: api.clone(),
            namespace: namespace.into(),
            name: name.into(),
            labels: Str::default(),
            fields: Str::default(),
            metadata_only: false,
            body: Value::Null,
            dry_run: false,
            sent: Instant::now(),
        }
    }

    pub(crate) fn route(server: &Server, user: &str, call: &Call) -> Result<Self, Error> {
        let (group, version, segments) = call.path.split().ok_or_else(status::not_served)?;
        let types = server.types.lock();
        let find = |namespace: &str, rest: &[Str]| {
            let [plural, name, subresource, beyond] = [0, 1, 2, 3].map(|at| rest.get(at).map_or("", Str::as_str));
            if !beyond.is_empty() {
                return None;
            }
            let api = types.find(group, version, plural, subresource)?;
            (api.namespaced || namespace.is_empty()).then(|| Self::new(user, call.verb, api, namespace, name))
        };
        let namespaced = match segments {
            [marker, namespace, rest @ ..] if marker == "namespaces" => find(namespace, rest),
            _ => None,
        };
        let mut request = namespaced
            .or_else(|| find("", segments))
            .ok_or_else(status::not_served)?;
        let parameter = |key| Str::new(call.path.parameter(key).unwrap_or_default());
        request.labels = parameter("labelSelector");
        request.fields = parameter("fieldSelector");
        request.metadata_only = call.form == Form::Metadata;
        request.body = call.body.clone().unwrap_or_default();
        request.dry_run = match call.verb {
            Verb::Delete => !request.body["dryRun"].items().is_empty(),
            _ => call.path.parameter("dryRun").is_some(),
        };
        if request.name.is_empty() {
            if request.verb == Verb::Get {
                request.verb = Verb::List;
            }
            let selected = request
                .fields
                .split(',')
                .find_map(|term| term.strip_prefix("metadata.name="));
            request.name = selected
                .map_or(request.body.name(), |name| name.trim_start_matches('='))
                .into();
        }
        Ok(request)
    }

    /// The verb of the RBAC rule that it needs.
    pub fn permission(&self) -> &'static str {
        match self.verb {
            Verb::Get => "get",
            Verb::List => "list",
            Verb::Watch => "watch",
            Verb::Create => "create",
            Verb::Update => "update",
            Verb::Merge | Verb::Apply => "patch",
            Verb::Delete => "delete",
        }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
    }

    pub(crate) fn is_access_review(&self) -> bool {
        self.verb == Verb::Create && self.api.group == "authorization.k8s.io"
    }

    pub(crate) fn scope(&self) -> Scope {
        let [namespace, name, labels, fields] =
            [&self.namespace, &self.name, &self.labels, &self.fields].map(Str::clone);
        Scope {
            namespace,
            name,
            labels,
            fields,
        }
    }

    /// An object in the form that was asked for.
    pub(crate) fn show(&self, object: Value) -> Value {
        if self.api.subresource == "scale" {
            return crate::scale(&object);
        }
        if !self.metadata_only {
            return object;
        }
        Value::object([
            ("apiVersion", Value::from("meta.k8s.io/v1")),
            ("kind", Value::from("PartialObjectMetadata")),
            ("metadata", object["metadata"].clone()),
        ])
    }
}
