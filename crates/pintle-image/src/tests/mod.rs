//! Tests against servers on loopback: real ones where they can be had, and stand-ins for the rest.

mod clouds;
mod faults;
mod policies;
mod server;
mod signers;
mod suite;
mod tools;
mod world;
