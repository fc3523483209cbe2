//! The server's refusals, made from a `Status` as the real one words it.

use pintle_cluster::Error;
use pintle_policy::matcher::ApiType;
use pintle_value::{Value, json};

use crate::Request;

fn about(code: u16, reason: &str, message: String, name: &str, causes: Value) -> Error {
    let status = json!({"reason": reason, "message": message, "details": {"name": name, "causes": causes}});
    Error::from_status(code, &status, None)
}

/// A refusal that names no object.
pub fn plain(code: u16, message: impl Into<String>) -> Error {
    Error::from_status(code, &json!({"message": message.into()}), None)
}

pub fn not_served() -> Error {
    plain(404, "the server could not find the requested resource")
}

pub(crate) fn not_found(plural: &str, name: &str) -> Error {
    about(
        404,
        "NotFound",
        format!("{plural} {name:?} not found"),
        name,
        Value::Null,
    )
}

pub(crate) fn already_exists(api: &ApiType, name: &str) -> Error {
    about(
        409,
        "AlreadyExists",
        format!("{} {name:?} already exists", api.plural),
        name,
        Value::Null,
    )
}

pub(crate) fn conflict(api: &ApiType, name: &str) -> Error {
    let message = format!(
        "Operation cannot be fulfilled on {} {name:?}: the object has been modified",
        api.plural
    );
    about(409, "Conflict", message, name, Value::Null)
}

pub(crate) fn forbidden(request: &Request) -> Error {
    let Request { user, api, name, .. } = request;
    let message = format!(
        "User {user:?} cannot {} resource {:?}",
        request.permission(),
        api.plural
    );
    about(403, "Forbidden", message, name, Value::Null)
}

pub(crate) fn terminating(namespace: &str, name: &str) -> Error {
    let message = format!("unable to create new content in namespace {namespace} because it is being terminated");
    about(
        403,
        "Forbidden",
        message,
        name,
        json!([{"reason": "NamespaceTerminating", "field": "metadata.namespace"}]),
    )
}

/// `reason` is that of the cause, such as `FieldValueInvalid`.
pub(crate) fn invalid(object: &Value, field: &str, reason: &str, detail: &str) -> Error {
    let message = format!("{} {:?} is invalid: {field}: {detail}", object.kind(), object.name());
    about(
        422,
        "Invalid",
        message,
        object.name(),
        json!([{"reason": reason, "field": field, "message": detail}]),
    )
}

/// With a token, the list may go on from the same place.
pub(crate) fn expired(token: Option<String>) -> Error {
    let status = json!({"reason": "Expired", "message": "too old resource version", "metadata": {"continue": token}});
    Error::from_status(410, &status, None)
}
