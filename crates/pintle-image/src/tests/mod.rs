//! Tests against servers on loopback: real ones where they can be had, and stand-ins for the rest.

mod clouds;
mod faults;
mod manifests;
mod matching;
mod notary;
mod policies;
mod registries;
mod rekor;
mod revocation;
mod server;
mod signers;
mod suite;
mod tools;
mod world;
