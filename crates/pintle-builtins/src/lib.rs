//! Functions that JMESPath and CEL both offer.
//!
//! Internal to Pintle: this crate is not a stable API.
