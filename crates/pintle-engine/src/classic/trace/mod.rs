//! Reports the steps of patterns, overlays and other checks to a trace. `scope/trace.rs` reports variables and conditions.

pub(super) mod findings;
pub(super) mod shapes;
