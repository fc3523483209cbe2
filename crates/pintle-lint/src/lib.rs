//! Finds mistakes in policies and exceptions that compile.
//!
//! Every finding points at a place in the user's files. A check reports only what is wrong in any cluster: it says
//! nothing of a kind or a policy that the files do not show. It assumes that a cluster's built-in kinds are those of
//! `pintle_schema`, and that its custom kinds are as the CRDs among the files describe them.
//!
//! Internal to Pintle: this crate is not a stable API.

mod background;
mod images;
mod matching;
mod mutations;
mod paths;
mod permissions;
mod references;
mod rules;
mod yaml;

use pintle_files::{Diagnostic, Diagnostics, Policies, Source};
use pintle_offline::{Api, Inputs, OfflineCluster};
use rules::WrittenRule;

/// A finding, with the name of the check that made it.
pub type Lint = (&'static str, Diagnostic);

/// Checks the policies in `files`, which the user named as `given`, and tries their mutations on the resources in
/// `sources`. Gives the number of policies, and all findings, with those already `found`, in the order of their places.
pub fn lint(given: &str, files: &[Source], sources: Vec<Source>, mut found: Diagnostics) -> (usize, Vec<Lint>) {
    let documents: Vec<_> = files.iter().flat_map(|file| file.objects(&mut found)).collect();
    let policies = Policies::compile(&documents, &documents, &mut found);
    let mut offline = OfflineCluster {
        api: Api::Partial,
        inputs: Inputs::new(sources.clone()),
        ..OfflineCluster::default()
    };
    let resources: Vec<_> = sources.iter().flat_map(|source| source.objects(&mut found)).collect();
    offline
        .types
        .define(documents.iter().chain(&resources).map(|document| &document.value));
    let resources: Vec<_> = resources
        .into_iter()
        .map(|resource| offline.types.with_default_namespace(resource.value))
        .collect();
    let count = policies.set.policies().len() + policies.invalid.len();
    if count == 0 && policies.set.exceptions().is_empty() && found.errors() == 0 {
        found.push(Diagnostic::error(given, "there is no policy here"));
    }
    let mut lints: Vec<_> = found.into_iter().map(|diagnostic| ("document", diagnostic)).collect();
    lints.extend(rules::check(&policies, &offline.types));
    lints.extend(yaml::check(&documents));
    lints.extend(permissions::check(&policies));
    lints.extend(references::check(&policies, &documents));
    lints.extend(mutations::check(&policies, &offline, &resources));
    let key = |(_, lint): &Lint| {
        (
            lint.file.clone(),
            lint.position.map(|it| (it.line, it.column)),
            lint.message.clone(),
        )
    };
    lints.sort_by_cached_key(key);
    lints.dedup_by_key(|lint| key(lint));
    (count, lints)
}
