//! Loads what a test gives its policies in place of a cluster: variables, a user, stored objects and mocked calls.

use std::collections::HashSet;

use pintle_api::cli::{ClusterResource, Context, MockEntry, Test};
use pintle_files::{Diagnostics, Finder, Origin};
use pintle_offline::{Api, OfflineCluster, Variables, project};
use pintle_value::{Path, Value};

pub(crate) fn load(test: &Test, finder: &Finder, found: &mut Diagnostics) -> OfflineCluster {
    let api = if test.cluster_resources.is_empty() {
        Api::Absent
    } else {
        Api::Complete
    };
    let mut offline = OfflineCluster {
        api,
        calls: test.api_call_responses.clone(),
        ..OfflineCluster::default()
    };
    let values = test
        .values
        .clone()
        .or_else(|| finder.read(test.variables.as_slice(), found).pop())
        .unwrap_or_default();
    offline.variables = Variables::new(&values);
    offline.user = finder.read(test.userinfo.as_slice(), found).pop().unwrap_or_default();
    for ClusterResource { spec, .. } in finder.read(&test.cluster_resources, found) {
        offline.store(offline.read(&spec.crds, finder, found));
        offline.store(spec.resources);
    }
    offline.types.define_subresources(&values.subresources);
    for context in finder.read::<Context>(test.context.as_slice(), found) {
        offline.add_context(context);
    }
    offline.store(offline.read(&test.param_resources, finder, found));
    add_clone_sources(&mut offline, test, finder, found);
    offline
}

/// Each file is read once for a policy, however many expectations name it.
fn add_clone_sources(offline: &mut OfflineCluster, test: &Test, finder: &Finder, found: &mut Diagnostics) {
    let mut already_read = HashSet::new();
    for expectation in &test.results {
        let policy = expectation.policy.rsplit('/').next().unwrap_or_default();
        if let Some(path) = &expectation.clone_source_resource
            && already_read.insert((policy, path))
        {
            for source in offline.read(&[path], finder, found) {
                offline.clone_sources.push((policy.into(), source));
            }
        }
    }
}

pub(crate) fn mock_global_context(
    offline: &mut OfflineCluster,
    test: &Test,
    finder: &Finder,
    origin: &Origin,
    found: &mut Diagnostics,
) {
    for (index, entry) in test.global_context_entries.iter().enumerate() {
        match mocked_data(entry, offline.read(&entry.resource_files, finder, found)) {
            Ok(data) => offline.global_context.push((entry.name.clone(), data)),
            Err(error) => found.push(origin.error(&Path::root().key("globalContextEntries").index(index), error)),
        }
    }
}

/// With projections, the data is an object of their results.
fn mocked_data(entry: &MockEntry, from_files: Vec<Value>) -> Result<Value, String> {
    let mut data = match &entry.data {
        Value::Null => Value::array(entry.resources.iter().cloned().chain(from_files)),
        data => data.clone(),
    };
    if !entry.field_path.is_empty() {
        data = project("", ("fieldPath", &entry.field_path), &data)?;
    }
    if entry.projections.is_empty() {
        return Ok(data);
    }
    let projections = entry
        .projections
        .iter()
        .map(|it| Ok((it.name.clone(), project(&it.expression, ("path", &it.path), &data)?)));
    Ok(Value::object(projections.collect::<Result<Vec<_>, String>>()?))
}
