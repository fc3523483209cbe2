//! A real local control plane with Pintle on it, behind `pintle sandbox` and the tests.
//!
//! A [`ControlPlane`] is etcd, kube-apiserver and kube-controller-manager on loopback. A [`Sandbox`] is one with the
//! chart's objects in it, on which [`Replica`]s of `pintle serve` run. Every call blocks, and none may be made from
//! async code. No process outlives the value that started it, even if this process is killed.
//!
//! Internal to Pintle: this crate is not a stable API.

mod control_plane;
mod credentials;
pub mod demo;
mod error;
mod extra_server;
mod http;
mod load;
mod port;
mod process;
mod programs;
mod replica;
mod sandbox;
mod service;

pub use control_plane::ControlPlane;
pub use error::{Error, Result};
pub use extra_server::ExtraServer;
pub use port::Port;
pub use process::Interrupt;
pub use programs::Program;
pub use replica::Replica;
pub use sandbox::Sandbox;
