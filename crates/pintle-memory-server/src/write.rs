//! A write, from what was asked to what is stored: prepare, then admission, then commit.

use pintle_cluster::client::Verb;
use pintle_cluster::{Error, types};
use pintle_policy::matcher::ApiType;
use pintle_value::{Str, Value, json};

use crate::collection::key_of;
use crate::{Request, Server, defaults, merge, status};

/// The metadata that only the server writes.
const SERVER_METADATA: [&str; 5] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
];

/// A write as admission sees it. For a subresource too, the objects are whole.
#[derive(Clone, Debug)]
pub struct Write {
    pub user: Str,
    pub api: ApiType,
    /// Null for a creation.
    pub old: Value,
    /// Null for a deletion.
    pub new: Value,
    pub dry_run: bool,
}

impl Write {
    /// The new object, or the one that is deleted.
    pub fn subject(&self) -> &Value {
        if self.new.is_null() { &self.old } else { &self.new }
    }
}

/// Works out what a request would write. That a name is taken is found out only by [`commit`].
pub(crate) fn prepare(server: &Server, request: &Request) -> Result<Write, Error> {
    let Request {
        verb,
        api,
        namespace,
        name,
        body,
        ..
    } = request;
    if api.namespaced && namespace.is_empty() {
        return Err(status::plain(400, format!("a {} needs a namespace", api.kind)));
    }
    let old = if *verb == Verb::Create {
        Value::Null
    } else {
        server.get(api, namespace, name)?
    };
    if old.is_null() && !matches!(verb, Verb::Create | Verb::Apply) {
        return Err(status::not_found(&api.plural, name));
    }
    let expected = &body[if *verb == Verb::Delete {
        "preconditions"
    } else {
        "metadata"
    }];
    let differs = |key: &str| !expected[key].text().is_empty() && expected[key] != old["metadata"][key];
    if *verb == Verb::Create && differs("resourceVersion") {
        return Err(status::plain(
            500,
            "resourceVersion should not be set on objects to be created",
        ));
    }
    if *verb != Verb::Create && (differs("uid") || differs("resourceVersion") && !old.is_null()) {
        return Err(status::conflict(api, name));
    }
    let new = match verb {
        Verb::Delete => Value::Null,
        Verb::Merge => writable_part(server, request, &old, merge::patch(old.clone(), body)),
        Verb::Apply => writable_part(
            server,
            request,
            &old,
            merge::apply(&old, &last_applied(server, api, &old), body),
        ),
        _ => writable_part(server, request, &old, body.clone()),
    };
    let new = if new.is_null() {
        new
    } else {
        inherit(server, api, &old, defaults::complete(new, Value::NULL))
    };
    let write = Write {
        user: request.user.clone(),
        api: api.clone(),
        old,
        new,
        dry_run: request.dry_run,
    };
    check(server, &write)?;
    Ok(write)
}

/// Validates a write, and that its namespace takes new objects.
pub fn check(server: &Server, write: &Write) -> Result<(), Error> {
    if write.new.is_null() {
        return Ok(());
    }
    let (namespace, name) = (write.new.namespace(), write.new.name());
    if write.old.is_null() && write.api.namespaced {
        match server.get(&types::namespaces(), "", namespace)? {
            Value::Null if !server.setup.implies_namespaces => {
                return Err(status::not_found("namespaces", namespace));
            }
            found if found.is_terminating() => return Err(status::terminating(namespace, name)),
            _ => {}
        }
    }
    validate(&write.old, &write.new)
}

/// Stores an admitted write, provided that the object is still as it was. Gives what is stored now.
pub fn commit(server: &Server, write: &Write) -> Result<Value, Error> {
    let Write { api, old, new, .. } = write;
    // This also reads the name from the source, where it may be taken.
    server.get(api, write.subject().namespace(), write.subject().name())?;
    let mut new = if new.is_null() {
        deleted(server, api, old)
    } else {
        new.clone()
    };
    let may_be_removed = write.new.is_null() || has_finalizers(api, old);
    if new.is_terminating() && may_be_removed && !has_finalizers(api, &new) {
        new = Value::Null;
    }
    if old.generation() > 0 && !new.is_null() {
        let has_changed = !content(old).eq(content(&new)) || old.is_terminating() != new.is_terminating();
        new.set(&["metadata", "generation"], old.generation() + i64::from(has_changed));
    }
    let mut state = server.state.lock();
    let stored = state.collection(api).get(&key_of(write.subject()));
    match (old.is_null(), stored.is_null()) {
        (true, false) => Err(status::already_exists(api, stored.name())),
        _ if stored.resource_version() != old.resource_version() => Err(status::conflict(api, old.name())),
        _ if write.dry_run || new == *old => Ok(new),
        _ => Ok(state.store(api, old, new)),
    }
}

/// Gives an object the metadata that the server keeps for it, which is new if `old` is null.
pub fn inherit(server: &Server, api: &ApiType, old: &Value, mut new: Value) -> Value {
    for key in SERVER_METADATA {
        match old["metadata"].get(key) {
            Some(value) if new["metadata"][key] == *value => {}
            Some(value) => new.set(&["metadata", key], value),
            None => _ = new.unset(&["metadata", key]),
        }
    }
    if old.is_null() { stamp(server, api, new) } else { new }
}

pub(crate) fn stamp(server: &Server, api: &ApiType, mut object: Value) -> Value {
    let number = {
        let mut state = server.state.lock();
        state.uids += 1;
        state.uids
    };
    if let ("", Some(stem)) = (object.name(), object["metadata"]["generateName"].as_str()) {
        let name = format!("{stem}{number:05x}");
        object.set(&["metadata", "name"], name);
    }
    let has_generation = !matches!(api.group.as_str(), "" | "rbac.authorization.k8s.io");
    let generation = has_generation.then(|| ("generation", Value::from(1)));
    let uid = Value::from(format!("00000000-0000-4000-8000-{number:012x}"));
    for (key, value) in [("uid", uid), ("creationTimestamp", timestamp(server))]
        .into_iter()
        .chain(generation)
    {
        if object["metadata"][key].is_null() {
            object.set(&["metadata", key], value);
        }
    }
    object
}

fn timestamp(server: &Server) -> Value {
    format!("{:.0}", server.now()).into()
}

/// What is left of an object that is deleted.
fn deleted(server: &Server, api: &ApiType, old: &Value) -> Value {
    let mut marked = old.clone();
    if !old.is_terminating() {
        marked.set(&["metadata", "deletionTimestamp"], timestamp(server));
        if api.is_namespace() {
            marked.set(&["status", "phase"], "Terminating");
        }
    }
    marked
}

/// The stored object with the part of `given` that the request's resource or subresource may write.
fn writable_part(server: &Server, request: &Request, old: &Value, mut given: Value) -> Value {
    let Request { api, namespace, .. } = request;
    let has_status = || {
        server
            .types
            .lock()
            .find(&api.group, &api.version, &api.plural, "status")
            .is_some()
    };
    let (mut new, keys, from): (_, &[&str], _) = match api.subresource.as_str() {
        "status" => (old.clone(), &["status"], &given),
        "scale" => (old.clone(), &["spec", "replicas"], &given),
        _ => {
            if given.kind().is_empty() {
                given.set(&["apiVersion"], api.api_version());
                given.set(&["kind"], &api.kind);
            }
            if namespace.is_empty() {
                given.unset(&["metadata", "namespace"]);
            }
            if !has_status() {
                return given;
            }
            (given, &["status"], old)
        }
    };
    match from.at(keys) {
        Some(value) => new.set(keys, value),
        None => _ = new.unset(keys),
    }
    new
}

/// An object that was never applied here is taken to be as its manager last asked, so all of its body is theirs.
fn last_applied(server: &Server, api: &ApiType, old: &Value) -> Value {
    let known = server.state.lock().collection(api).applied.get(&key_of(old)).cloned();
    known.unwrap_or_else(|| Value::object(content(old).map(|(key, value)| (key.clone(), value))))
}

pub(crate) fn note_applied(server: &Server, api: &ApiType, manifest: &Value) {
    server
        .state
        .lock()
        .collection(api)
        .applied
        .insert(key_of(manifest), manifest.clone());
}

/// A Namespace always has one, which [`Server::finalize`] removes.
fn has_finalizers(api: &ApiType, object: &Value) -> bool {
    api.is_namespace() || !object["metadata"]["finalizers"].items().is_empty()
}

/// What an object's generation counts the changes of.
fn content(object: &Value) -> impl Iterator<Item = (&Str, &Value)> {
    object
        .entries()
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"))
}

fn validate(old: &Value, new: &Value) -> Result<(), Error> {
    if new.name().is_empty() {
        return Err(status::invalid(
            new,
            "metadata.name",
            "FieldValueRequired",
            "Required value: name or generateName is required",
        ));
    }
    if new.labels().entries().any(|(_, value)| value.text().len() > 63) {
        return Err(status::invalid(
            new,
            "metadata.labels",
            "FieldValueInvalid",
            "Invalid value: must be no more than 63 bytes",
        ));
    }
    if old.is_null() || old.api_version() != "v1" || !matches!(old.kind(), "Secret" | "ConfigMap") {
        return Ok(());
    }
    if old["type"] != new["type"] {
        return Err(status::invalid(
            new,
            "type",
            "FieldValueInvalid",
            "Invalid value: field is immutable",
        ));
    }
    match ["immutable", "data", "binaryData"]
        .into_iter()
        .find(|field| old[*field] != new[*field])
    {
        Some(field) if old["immutable"] == Value::Bool(true) => Err(status::invalid(
            new,
            field,
            "FieldValueForbidden",
            "Forbidden: field is immutable when `immutable` is set",
        )),
        _ => Ok(()),
    }
}

/// What the `scale` subresource shows of an object.
pub fn scale(object: &Value) -> Value {
    let metadata = ["name", "namespace", "uid", "resourceVersion"].map(|key| (key, &object["metadata"][key]));
    json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": Value::object(metadata),
        "spec": {"replicas": object["spec"]["replicas"]}, "status": {"replicas": object["status"]["replicas"]},
    })
}
