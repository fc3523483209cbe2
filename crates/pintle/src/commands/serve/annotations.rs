//! The flags about restarts and copies by annotation.

use clap::ArgAction::Set;
use pintle_background::{ReflectOptions, ReloadOptions, Strategy};
use pintle_policy::matcher::Selector;
use pintle_value::{Str, Wildcard};

#[derive(Debug, clap::Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Annotations {
    /// Restart workloads by Reloader's annotations
    #[arg(long)]
    reload: bool,
    /// What a restart writes to the Pod template
    #[arg(long, default_value = "env-vars")]
    reload_strategy: StrategyName,
    /// Restart a workload without annotations when any Secret or ConfigMap that it references changes
    #[arg(long)]
    auto_reload_all: bool,
    /// Also restart when a source is created
    #[arg(long)]
    reload_on_create: bool,
    /// Also restart when a source is deleted
    #[arg(long)]
    reload_on_delete: bool,
    /// The only namespaces in which to restart [default: all]
    #[arg(long, value_delimiter = ',', action = Set, value_name = "NAMES")]
    reload_namespaces: Vec<String>,
    /// Namespaces in which nothing is restarted
    #[arg(long, value_delimiter = ',', action = Set, value_name = "NAMES")]
    reload_ignore_namespaces: Vec<String>,
    /// Restart only in namespaces with these labels
    #[arg(long, value_name = "SELECTOR")]
    reload_namespace_selector: Option<Selector>,
    /// Follow only sources with these labels
    #[arg(long, value_name = "SELECTOR")]
    reload_resource_label_selector: Option<Selector>,
    /// Kinds of source and of workload to leave out
    #[arg(long, value_delimiter = ',', action = Set, value_name = "KINDS")]
    reload_ignore: Vec<Ignorable>,
    /// Also restart Argo Rollouts
    #[arg(long)]
    reload_argo_rollouts: bool,
    /// Also follow the SecretProviderClasses of the Secrets Store CSI driver
    #[arg(long = "reloadCSI")]
    reload_csi: bool,
    /// Annotations to read in place of Reloader's
    #[arg(long, value_delimiter = ',', action = Set, value_parser = renaming, value_name = "USUAL=OWN")]
    reload_annotations: Vec<(Str, Str)>,
    /// Copy Secrets and ConfigMaps by Reflector's annotations
    #[arg(long)]
    reflect: bool,
    /// The namespaces whose objects may be copied, with wildcards. Whoever can write there can write to every namespace
    #[arg(long, value_delimiter = ',', action = Set, value_name = "NAMES", required_if_eq("reflect", "true"))]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reflect_source_namespaces: Vec<String>,
    /// Namespaces in which nothing is a source or a copy, with wildcards
    #[arg(long, value_delimiter = ',', action = Set, value_name = "NAMES")]
    reflect_excluded_namespaces: Vec<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum StrategyName {
    EnvVars,
    Annotations,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[value(rename_all = "lower")]
enum Ignorable {
    Secrets,
    ConfigMaps,
    Jobs,
    CronJobs,
}

impl Annotations {
    pub(super) fn reload(&self) -> Option<ReloadOptions> {
        let ignored = self.reload_ignore.iter().map(|ignored| match ignored {
            Ignorable::Secrets => "Secret",
            Ignorable::ConfigMaps => "ConfigMap",
            Ignorable::Jobs => "Job",
            Ignorable::CronJobs => "CronJob",
        });
        let optional = [
            (self.reload_argo_rollouts, "Rollout"),
            (self.reload_csi, "SecretProviderClass"),
        ];
        let off = optional.into_iter().filter(|(is_on, _)| !is_on).map(|(_, kind)| kind);
        self.reload.then(|| ReloadOptions {
            strategy: match self.reload_strategy {
                StrategyName::EnvVars => Strategy::Variables,
                StrategyName::Annotations => Strategy::Annotation,
            },
            auto_all: self.auto_reload_all,
            on_create: self.reload_on_create,
            on_delete: self.reload_on_delete,
            namespaces: names(&self.reload_namespaces).collect(),
            ignored_namespaces: names(&self.reload_ignore_namespaces).collect(),
            namespace_selector: self.reload_namespace_selector.clone().unwrap_or_default(),
            source_selector: self.reload_resource_label_selector.clone().unwrap_or_default(),
            ignored_kinds: ignored.chain(off).collect(),
            renamed: self.reload_annotations.iter().cloned().collect(),
        })
    }

    pub(super) fn reflect(&self) -> Option<ReflectOptions> {
        self.reflect.then(|| ReflectOptions {
            source_namespaces: names(&self.reflect_source_namespaces).map(Wildcard::new).collect(),
            excluded_namespaces: names(&self.reflect_excluded_namespaces).map(Wildcard::new).collect(),
        })
    }
}

fn names(given: &[String]) -> impl Iterator<Item = Str> {
    given
        .iter()
        .map(|name| name.trim())
        .filter(|name| !name.is_empty())
        .map(Str::new)
}

fn renaming(text: &str) -> Result<(Str, Str), String> {
    match text.trim().split_once('=') {
        Some((usual, own)) if !own.is_empty() && ReloadOptions::annotations().any(|known| known == usual) => {
            Ok((usual.into(), own.into()))
        }
        _ => Err(format!(
            "use USUAL=OWN, where USUAL is one of {}",
            Vec::from_iter(ReloadOptions::annotations()).join(", ")
        )),
    }
}
