//! The value type, JSON and YAML, patches, and Kubernetes' scalar formats.
//!
//! A [`Value`] is cloned in constant time, and a write copies only the path that it changes. The parsers take untrusted
//! input: they do not panic, and they refuse what is nested too deeply. Code that walks a value by recursion relies on
//! that, so whoever builds values in another way must bound their depth too.
//!
//! Internal to Pintle: this crate is not a stable API.

mod array;
mod convert;
mod deserializer;
pub mod duration;
mod footprint;
pub mod image;
pub mod json;
mod object;
pub mod patch;
mod path;
pub mod quantity;
pub mod regex;
mod resource;
mod value;
mod wildcard;
pub mod yaml;

pub use array::Array;
pub use object::Object;
pub use path::{Path, Step};
pub use resource::{Gvk, Gvr, LAST_APPLIED};
/// A string that is cloned in constant time, and needs no allocation up to 23 bytes.
pub use smol_str::SmolStr as Str;
/// Like `format!`, giving a [`Str`].
pub use smol_str::format_smolstr as format_str;
pub use value::Value;
pub use wildcard::Wildcard;
