//! The kinds of the `policies.kyverno.io` group. A namespaced kind has the spec of its cluster-wide twin.

mod attestors;
mod evaluation;
mod policy;
mod status;

pub use attestors::*;
pub use evaluation::*;
pub use policy::*;
pub use status::*;
