//! The cel front end.

use pintle_value::Path;

use crate::{Exception, Policy};

#[derive(Debug)]
pub enum Program {}

#[derive(Debug)]
pub enum Guard {}

/// Fills in a policy's settings, rules, autogen status and problems from its source.
pub(crate) fn compile(policy: &mut Policy, _bindings: &[pintle_value::Value]) {
    policy.problems.error(&Path::root().key("kind"), "this kind is not supported");
}

/// Fills in an exception from its source.
pub(crate) fn compile_exception(exception: &mut Exception) {
    exception.problems.error(&Path::root().key("kind"), "this kind is not supported");
}
