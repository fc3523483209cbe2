//! `--cluster`: lists what the policies can match, and lets them look things up.

use std::collections::BTreeMap;

use futures::StreamExt;
use pintle_cluster::{Cluster, Query};
use pintle_files::Diagnostic;
use pintle_offline::OfflineCluster;
use pintle_policy::PolicySet;
use pintle_policy::matcher::ApiType;
use tokio::runtime::Runtime;

use super::args;
use super::evaluate::Pending;
use crate::commands::context;

pub(super) struct Connected {
    cluster: Cluster,
    runtime: Runtime,
}

pub(super) fn connect(args: &args::Cluster, offline: &mut OfflineCluster) -> anyhow::Result<Connected> {
    let (cluster, runtime) = context::connect(&args.connection, offline)?;
    Ok(Connected { cluster, runtime })
}

impl Connected {
    /// Every object of each type that some rule can match, a page at a time. With `names`, only those so named.
    pub(super) fn list<'a>(
        &'a self,
        policies: &PolicySet,
        args: &'a args::Cluster,
        names: &'a [String],
    ) -> impl Iterator<Item = Pending> + use<'a> {
        let patterns = policies.entries().iter().flat_map(|entry| entry.coverage.iter());
        let served = patterns.flat_map(|coverage| self.cluster.discovery().matching(&coverage.types));
        let listable = served.filter(|served| served.api.subresource.is_empty() && served.supports("list"));
        // Every version of a type holds the same objects.
        let types: BTreeMap<_, _> = listable
            .map(|it| ((it.api.group.clone(), it.api.kind.clone()), it.api))
            .collect();
        let wanted = |api: &ApiType| {
            if api.namespaced {
                !args.cluster_wide_resources
            } else {
                args.cluster_wide_resources || args.namespace.is_none()
            }
        };
        types.into_values().filter(wanted).flat_map(move |api| {
            let namespace = if api.namespaced {
                args.namespace.as_deref().unwrap_or_default()
            } else {
                ""
            };
            let query = Query {
                page_size: Some(args.batch_size),
                ..Query::default()
            };
            let mut objects = self.cluster.client().stream(&api, namespace, &query);
            std::iter::from_fn(move || self.runtime.block_on(objects.next())).filter_map(move |object| match object {
                Ok(object) => (names.is_empty() || names.iter().any(|name| name == object.name()))
                    .then_some(Pending::Stored(object)),
                Err(error) => Some(Pending::Unreadable(Box::new(Diagnostic::error(
                    api.to_string(),
                    format!("cannot list them: {error}"),
                )))),
            })
        })
    }
}
