//! What is known about Kubernetes' built-in kinds without a cluster: their names, their fields and those fields' types.
//!
//! **Guarantees** that a field which it calls required is in every object that the API server accepts.
//!
//! **Assumes** that the cluster's built-in kinds are those of the version that `kubernetes.json` was written from. Of
//! any other kind it knows only `apiVersion`, `kind` and `metadata`.
//!
//! Internal to Pintle: this crate is not a stable API.

mod built_in;
mod resources;
mod types;

use std::sync::LazyLock;

use pintle_value::{Value, json};

pub use built_in::{KNOWN, plural};
pub use resources::{operations_of, resolve};
pub use types::{Field, Type};

/// The built-in kinds and their types, written by `cargo xtask schema`.
///
/// `kinds` names the type of each kind, `types` has the schema of each type, and `required` its required fields. A
/// schema is a value that looks like what it describes: an object lists its fields, with `*` for any key; a list holds
/// the schema of its items; `0` is a scalar; null may be anything; and a string names a type of the table.
pub fn table() -> &'static Value {
    static TABLE: LazyLock<Value> = LazyLock::new(|| json::parse(include_str!("kubernetes.json")).unwrap_or_default());
    &TABLE
}
