//! The notation in which this crate declares its types, so that reading, writing and schema never disagree.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// Declares structs whose fields are public and spelled in camel case on the wire. A field takes one of four forms:
///
/// - `required name: T` must be given, and is always written.
/// - `name: T` may be absent, which reads as `T::default()`; that value is not written.
/// - `name: T = value` is stored as an `Option<T>`, with a method `name()` that applies the default, as the API server
///   does from the schema.
/// - `name: Option<Value>` holds any JSON; `name: Option<Value> as T` also gives the API server `T`'s schema.
macro_rules! objects {
    ($($(#[$meta:meta])* pub struct $name:ident { $($fields:tt)* })*) => {
        $(objects!(@ $name [$(#[$meta])*] [] $($fields)*);)*
    };
    (@ $name:ident [$($meta:tt)*] [$($done:tt)*]) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $($meta)*
        pub struct $name { $($done)* }
    };
    (@ $name:ident $meta:tt [$($done:tt)*] $(#[$attr:meta])* required $field:ident: $type:ty, $($rest:tt)*) => {
        objects!(@ $name $meta [$($done)* $(#[$attr])* pub $field: $type,] $($rest)*);
    };
    (@ $name:ident $meta:tt $done:tt $(#[$attr:meta])* $field:ident: Option<Value>, $($rest:tt)*) => {
        objects!(@ $name $meta $done $(#[$attr])* $field: Option<Value> as crate::declare::Any, $($rest)*);
    };
    (@ $name:ident $meta:tt [$($done:tt)*] $(#[$attr:meta])* $field:ident: Option<Value> as $schema:ty, $($rest:tt)*) => {
        objects!(@ $name $meta [
            $($done)* $(#[$attr])*
            #[serde(default, skip_serializing_if = "Option::is_none")]
            #[schemars(with = "crate::declare::Any", transform = crate::declare::shaped_as::<$schema>)]
            pub $field: Option<pintle_value::Value>,
        ] $($rest)*);
    };
    (@ $name:ident $meta:tt [$($done:tt)*] $(#[$attr:meta])* $field:ident: $type:ty = $default:expr, $($rest:tt)*) => {
        impl $name {
            /// The field of this name, or its default.
            pub fn $field(&self) -> $type {
                Option::clone(&self.$field).unwrap_or($default)
            }
        }
        objects!(@ $name $meta [
            $($done)* $(#[$attr])*
            #[serde(default, skip_serializing_if = "Option::is_none")]
            #[schemars(extend("default" = $default))]
            pub $field: Option<$type>,
        ] $($rest)*);
    };
    (@ $name:ident $meta:tt [$($done:tt)*] $(#[$attr:meta])* $field:ident: $type:ty, $($rest:tt)*) => {
        objects!(@ $name $meta [
            $($done)* $(#[$attr])*
            #[serde(default, skip_serializing_if = "crate::declare::is_default")]
            pub $field: $type,
        ] $($rest)*);
    };
}

/// Declares enums of plain words.
macro_rules! words {
    ($($(#[$meta:meta])* pub enum $name:ident { $($variants:tt)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name { $($variants)* }
    )*};
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Adds `T`'s schema to a field's own.
pub(crate) fn shaped_as<T: JsonSchema>(schema: &mut Schema) {
    schema.ensure_object().extend(
        std::mem::take(inlined::<T>().ensure_object())
            .into_iter()
            .filter(is_shape),
    );
}

fn is_shape((keyword, _): &(String, serde_json::Value)) -> bool {
    keyword != "description"
}

/// `T`'s schema without references, which Kubernetes does not follow.
pub(crate) fn inlined<T: JsonSchema>() -> Schema {
    let settings = schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>()
}

/// The schema of a field that the API server keeps whatever it holds.
pub(crate) struct Any;

impl JsonSchema for Any {
    fn schema_name() -> Cow<'static, str> {
        "Any".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-preserve-unknown-fields": true })
    }
}

/// Has the API server refuse two elements of one name.
pub(crate) fn keyed_by_name(schema: &mut Schema) {
    schema.insert("x-kubernetes-list-type".into(), "map".into());
    schema.insert("x-kubernetes-list-map-keys".into(), vec!["name"].into());
}
