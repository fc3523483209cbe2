//! A Kubernetes policy engine that runs Kyverno's policies unchanged.

fn main() {}
