//! The flags that describe the world around the resources, for the commands that run policies.

use pintle_api::cli::{self, Values};
use pintle_cluster::{Cluster, Options};
use pintle_files::{Diagnostics, Finder, Source};
use pintle_offline::{Api, Inputs, OfflineCluster, Variables};
use pintle_value::Value;
use tokio::runtime::Runtime;

use super::flags::{Connection, pair};

#[derive(clap::Args)]
#[command(next_help_heading = "Context")]
pub(super) struct Context {
    /// Existing resources, for rules that mutate targets
    #[arg(long, visible_alias = "target-resources", value_delimiter = ',', value_name = "PATH")]
    target_resource: Vec<String>,
    /// Parameters of Kubernetes' admission policies
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    parameter_resource: Vec<String>,
    /// CustomResourceDefinitions, which give custom kinds their scope, plural and schema
    #[arg(long, alias = "crd-path", value_delimiter = ',', value_name = "PATH")]
    crd_paths: Vec<String>,
    /// Variables, such as `request.operation=UPDATE`
    #[arg(short, long, value_delimiter = ',', value_name = "NAME=VALUE", value_parser = pair)]
    #[arg(conflicts_with = "values_file")]
    set: Vec<(String, String)>,
    /// A Values file: variables, namespaces and subresources
    #[arg(short = 'f', long, value_name = "FILE")]
    values_file: Option<String>,
    /// A UserInfo file: who makes the requests
    #[arg(short, long, value_name = "FILE")]
    userinfo: Option<String>,
    /// A Context file: resources and images for policies to look up
    #[arg(long, value_name = "FILE")]
    context_file: Option<String>,
    /// Let policies read image registries, with Docker's credentials
    #[arg(long)]
    registry: bool,
}

impl Context {
    /// Objects that name no namespace are in `namespace`, or else in `default`.
    pub(super) fn offline(
        &self,
        finder: &Finder,
        resources: &[Source],
        namespace: Option<&str>,
        found: &mut Diagnostics,
    ) -> OfflineCluster {
        let mut offline = OfflineCluster {
            api: Api::Partial,
            registry: self.registry,
            inputs: Inputs::new(resources.to_vec()),
            ..OfflineCluster::default()
        };
        offline.types.default_namespace = namespace.map(Into::into);
        let set = || Values {
            global_values: Value::object(self.set.iter().cloned()),
            ..Values::default()
        };
        let values = finder
            .read(self.values_file.as_slice(), found)
            .pop()
            .unwrap_or_else(set);
        offline.variables = Variables::new(&values);
        offline.user = finder.read(self.userinfo.as_slice(), found).pop().unwrap_or_default();
        let definitions = finder.objects(&self.crd_paths, found);
        offline
            .types
            .define(definitions.iter().map(|definition| &definition.value));
        offline.types.define_subresources(&values.subresources);
        for paths in [&self.target_resource, &self.parameter_resource] {
            offline.store(offline.read(paths, finder, found));
        }
        for context in finder.read::<cli::Context>(self.context_file.as_slice(), found) {
            offline.add_context(context);
        }
        offline
    }

    pub(super) fn names_user(&self) -> bool {
        self.userinfo.is_some()
    }
}

/// Lets `offline` take types and look-ups from a real cluster, for as long as the runtime is kept.
pub(super) fn connect(connection: &Connection, offline: &mut OfflineCluster) -> anyhow::Result<(Cluster, Runtime)> {
    let (runtime, client) = connection.open()?;
    let options = Options {
        cache_config_maps: false,
        ..Options::default()
    };
    let cluster = offline.connect(&runtime, client, options)?;
    let served = cluster.discovery().served();
    offline.types.add(
        served
            .iter()
            .map(|served| served.api.clone())
            .filter(|api| api.subresource.is_empty()),
    );
    Ok((cluster, runtime))
}
