//! Replaces old spellings in policies and tests with the current ones, for `pintle fix` and `pintle lint --fix`.
//!
//! [`policy()`] and [`test()`] change a document's value, and [`rewrite`] carries such a change into the file's text. The
//! edited text is parsed again and must give exactly the new value. Comments and layout are kept, or else the document
//! is left alone unless the caller allows their loss. A file is replaced in one step, and only if its changed documents
//! are still as they were read.
//!
//! Internal to Pintle: this crate is not a stable API.

mod edit;
mod file;
mod layout;
mod pairing;
mod policy;
mod test;

pub use file::{Mode, Rewritten, rewrite};
use pintle_value::Value;
pub use policy::fix as policy;
pub use test::fix as test;

/// The items of the list under a key, or none if there is no such list.
fn items_mut<'a>(object: &'a mut Value, key: &str) -> &'a mut [Value] {
    match object.get_mut(key) {
        Some(Value::Array(items)) => items.make_mut(),
        _ => &mut [],
    }
}

/// Moves a value from its old field to its new one. If both are set, the new one wins.
fn relocate(object: &mut Value, old: &[&str], new: &[&str]) {
    if let Some(value) = object.unset(old)
        && object.at(new).is_none()
    {
        object.set(new, value);
    }
}
