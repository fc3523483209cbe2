//! Evaluates resources and payloads on all cores, a batch at a time, and keeps their order.

use parking_lot::Mutex;
use pintle_engine::trace::RuleTrace;
use pintle_files::{Diagnostic, Diagnostics, Finder, Manifest, Origin, Source, Unparsed};
use pintle_offline::{ObjectResults, OfflineCluster};
use pintle_policy::PolicySet;
use pintle_policy::matcher::Payload;
use pintle_value::Value;
use rayon::prelude::*;

use super::args;

/// A batch ends at either bound. Together they set how much memory a run takes, however long its input.
const BATCH_ITEMS: usize = 128;
const BATCH_BYTES: usize = 2 << 20;

/// Something that has yet to be parsed or evaluated.
pub(super) enum Pending {
    Document(Unparsed),
    Stored(Value),
    Payload(Payload, Manifest),
    Unreadable(Box<Diagnostic>),
}

/// An object or a payload, with its results.
pub(super) struct Evaluated {
    /// The object before any mutation, or null for a payload.
    pub(super) resource: Value,
    /// `None` for what came from a cluster.
    pub(super) origin: Option<Origin>,
    pub(super) object_results: ObjectResults,
    /// How each rule ran, if a trace was asked for.
    pub(super) rule_traces: Vec<RuleTrace>,
}

impl Evaluated {
    /// `namespace/Kind/name`.
    pub(super) fn label(&self) -> String {
        let resource = &self.resource;
        if resource.is_null() {
            return "JSON payload".into();
        }
        format!("{}/{}/{}", resource.namespace(), resource.kind(), resource.name())
    }
}

pub(super) fn documents(sources: &[Source]) -> impl Iterator<Item = Pending> {
    sources
        .iter()
        .flat_map(Source::documents)
        .map(|document| document.map_or_else(Pending::Unreadable, Pending::Document))
}

pub(super) fn payloads(args: &args::Inputs, finder: &Finder, found: &mut Diagnostics) -> Vec<Pending> {
    let forms = [
        (Payload::Json, &args.json),
        (Payload::Http, &args.http_payload),
        (Payload::Envoy, &args.envoy_payload),
    ];
    let mut payloads = Vec::new();
    for (form, paths) in forms {
        for source in finder.files(paths, found) {
            payloads.extend(
                source
                    .values(found)
                    .into_iter()
                    .map(|document| Pending::Payload(form, document)),
            );
        }
    }
    payloads
}

/// Calls `take` in the order of the input, with the results of each item and what was wrong with it.
pub(super) fn all(
    pending: impl Iterator<Item = Pending>,
    offline: &OfflineCluster,
    policies: &PolicySet,
    mut take: impl FnMut(Vec<Evaluated>, Diagnostics) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut pending = pending.fuse();
    let mut batch = next_batch(&mut pending);
    let mut finished = Vec::new();
    while !(batch.is_empty() && finished.is_empty()) {
        let ready = std::mem::take(&mut finished);
        // While the pool evaluates one batch, this thread hands on the one before it and reads the one after.
        batch = rayon::in_place_scope(|pool| {
            pool.spawn(|_| {
                finished = batch
                    .into_par_iter()
                    .map(|item| evaluate(item, offline, policies))
                    .collect()
            });
            ready
                .into_iter()
                .try_for_each(|(results, found)| take(results, found))?;
            anyhow::Ok(next_batch(&mut pending))
        })?;
    }
    Ok(())
}

fn next_batch(pending: &mut impl Iterator<Item = Pending>) -> Vec<Pending> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    while batch.len() < BATCH_ITEMS
        && bytes < BATCH_BYTES
        && let Some(item) = pending.next()
    {
        if let Pending::Document(document) = &item {
            bytes += document.text().len();
        }
        batch.push(item);
    }
    batch
}

fn evaluate(item: Pending, offline: &OfflineCluster, policies: &PolicySet) -> (Vec<Evaluated>, Diagnostics) {
    let mut found = Diagnostics::default();
    let resource = |value, origin| {
        let resource = offline.types.with_default_namespace(value);
        let (object_results, rule_traces) = traced(offline, || offline.evaluate_object(policies, &resource, None));
        Evaluated {
            resource,
            origin,
            object_results,
            rule_traces,
        }
    };
    let results = match item {
        Pending::Document(document) => {
            let objects = found
                .keep(document.parse())
                .map(|it| it.into_objects(&mut found))
                .unwrap_or_default();
            found.extend(objects.iter().filter_map(|object| offline.types.check_spelling(object)));
            objects
                .into_par_iter()
                .map(|object| resource(object.value, Some(object.origin)))
                .collect()
        }
        Pending::Stored(object) => vec![resource(object, None)],
        Pending::Payload(form, Manifest { value, origin }) => {
            let (object_results, rule_traces) = traced(offline, || offline.evaluate_payload(policies, form, &value));
            vec![Evaluated {
                resource: Value::Null,
                origin: Some(origin),
                object_results,
                rule_traces,
            }]
        }
        Pending::Unreadable(diagnostic) => {
            found.push(*diagnostic);
            Vec::new()
        }
    };
    (results, found)
}

/// A trace takes one evaluation at a time.
fn traced(offline: &OfflineCluster, evaluate: impl FnOnce() -> ObjectResults) -> (ObjectResults, Vec<RuleTrace>) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let Some(trace) = &offline.trace else {
        return (evaluate(), Vec::new());
    };
    let _guard = ONE_AT_A_TIME.lock();
    (evaluate(), trace.take())
}
