//! The kinds of the `kyverno.io` group: ClusterPolicy and Policy, their exceptions, and cleanup policies.

mod conditions;
mod context;
mod generate;
mod images;
mod matching;
mod mutate;
mod policy;
mod status;
mod validate;

pub use conditions::*;
pub use context::*;
pub use generate::*;
pub use images::*;
pub use matching::*;
pub use mutate::*;
pub use policy::*;
pub use status::*;
pub use validate::*;
