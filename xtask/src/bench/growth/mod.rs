//! `cargo xtask bench growth`: each case measures at a size and at a tenth of it, so that a cost shows how it grows.

pub(super) mod apply;
pub(super) mod cluster;
mod copies;
mod exceptions;
mod large;
mod memory;
mod metrics;
mod objects;
mod policies;
mod reload;
pub(super) mod server;
mod soak;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::table::Table;

#[derive(clap::Args)]
pub(super) struct Args {
    /// By default all
    cases: Vec<Case>,
    /// The sizes, in percent of the stated ones
    #[arg(long, default_value_t = 100, value_name = "PERCENT", value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) scale: u32,
}

impl Args {
    pub(super) fn cases(&self) -> impl Iterator<Item = Case> {
        let cases = if self.cases.is_empty() {
            Case::value_variants()
        } else {
            &self.cases
        };
        cases.iter().copied()
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Case {
    /// 1,000 policies for other kinds, and one policy's change among them
    Policies,
    /// 1,000 policies for the Pods of other namespaces, and one policy's change among them
    Tenants,
    /// 10,000 exceptions for other Pods
    Exceptions,
    /// A Pod with 100 containers, and one of 1 MiB
    Objects,
    /// `pintle apply` on 100,000 resources
    Apply,
    /// A million mixed requests while policies change
    Soak,
    /// 2,000 Namespaces and 10,000 Pods with their reports
    Cluster,
    /// `pintle status` with 10,000 copies
    Copies,
    /// Restarts by annotation, with 2,000 Secrets of 50 KB and 100 Deployments
    Reload,
    /// Peak memory of a scan of 2,500 ConfigMaps of 700 KB
    Scan,
    /// Peak memory of finding a target by a wildcard among 20,000 Helm Secrets
    Targets,
    /// Peak memory of 60 requests at once that each list 6,000 Pods
    Lists,
    /// 50,000 Pods, 5,000 Namespaces with copies and 200 policies, through a restart and a failover
    Large,
}

pub(super) struct Settings<'a> {
    pub(super) pintle: &'a Path,
    pub(super) duration: Duration,
    pub(super) scale: u32,
}

impl Settings<'_> {
    /// A tenth of a size and the whole of it, both to scale and at least 1.
    fn sizes(&self, stated: usize) -> [usize; 2] {
        let scaled = stated * self.scale as usize;
        [scaled.div_ceil(1000), scaled.div_ceil(100)]
    }
}

impl Case {
    /// Fails if the case has a target, and its figures miss it.
    pub(super) fn check(self, table: &Table) -> Result<()> {
        match self {
            Self::Scan | Self::Targets | Self::Lists => memory::check(table),
            Self::Large => large::check(table),
            _ => Ok(()),
        }
    }

    /// Each case has a cluster of its own.
    pub(super) fn run(self, settings: &Settings) -> Result<Table> {
        match self {
            Self::Policies => policies::for_other_kinds(settings),
            Self::Tenants => policies::for_other_namespaces(settings),
            Self::Exceptions => exceptions::run(settings),
            Self::Objects => objects::run(settings),
            Self::Apply => apply::run(settings),
            Self::Soak => soak::run(settings),
            Self::Reload => reload::run(settings),
            Self::Cluster => cluster::run(settings),
            Self::Copies => copies::run(settings),
            Self::Scan => memory::scan(settings),
            Self::Targets => memory::targets(settings),
            Self::Lists => memory::lists(settings),
            Self::Large => large::run(settings),
        }
        .with_context(|| format!("cannot measure {self:?}"))
    }
}
