//! Where the values that expressions build live.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use bumpalo::Bump;
use pintle_value::Value;
use pintle_value::regex::Regex;

use crate::Error;

/// Holds what an [`Activation`](super::Activation) builds until it is dropped. Creating one allocates nothing.
#[derive(Default)]
pub struct Arena {
    pub(super) bump: Bump,
    pub(super) documents: OnceCell<typed_arena::Arena<Value>>,
    pub(super) errors: OnceCell<typed_arena::Arena<Error>>,
    pub(super) patterns: RefCell<VecDeque<Rc<Regex>>>,
}

impl Arena {
    pub fn new() -> Self {
        Self::default()
    }
}
