//! Loads a test and all the files that it names.

use std::sync::{Arc, OnceLock};

use pintle_api::cli::{Check, Expectation, Test};
use pintle_files::{CompileOptions, Diagnostics, Finder, Manifest, Origin, Policies};
use pintle_offline::{ObjectResults, OfflineCluster};
use pintle_policy::matcher::Operation;
use pintle_value::{Path, Str, Value};
use rayon::prelude::*;

use crate::input::{self, Input};
use crate::{Options, environment};

/// A test whose files have been read and whose policies are compiled.
pub struct Case {
    name: Str,
    pub(crate) origin: Origin,
    pub(crate) finder: Finder,
    pub policies: Policies,
    pub offline: OfflineCluster,
    pub(crate) inputs: Vec<Input>,
    pub(crate) targets: Vec<Value>,
    /// The selected expectations, each with its path in the test.
    pub(crate) expectations: Vec<(Path, Expectation)>,
    pub(crate) checks: Vec<Check>,
    /// The results for the operation that the test's values give, and then for each of [`Operation::ALL`].
    object_results: [OnceLock<Vec<ObjectResults>>; 5],
}

/// What a test has loaded.
pub struct Loaded {
    pub name: Str,
    pub file: Arc<str>,
    pub policies: usize,
    pub resources: usize,
    pub exceptions: usize,
}

impl Case {
    /// Gives `None` if the selector leaves nothing to check, or if a file other than a policy has an error.
    pub(crate) fn load(
        manifest: &Manifest,
        finder: &Finder,
        options: &Options,
        found: &mut Diagnostics,
    ) -> Option<Self> {
        let test: Test = manifest.read(found)?;
        let origin = manifest.origin.clone();
        if test.results.is_empty() && test.checks.is_empty() {
            found.push(origin.error(&Path::root(), "the test expects nothing").into_warning());
            return None;
        }
        let mut expectations = Vec::new();
        for (index, written) in test.results.iter().enumerate() {
            let at = Path::root().key("results").index(index);
            let expectation = normalize(written.clone(), &at, &origin, found);
            if let Some(selected) = options.selector.narrow(expectation) {
                expectations.push((at, selected));
            }
        }
        if expectations.is_empty() && !test.results.is_empty() {
            return None;
        }

        let finder = finder.beside(&origin.source);
        let mut offline = environment::load(&test, &finder, found);
        environment::mock_global_context(&mut offline, &test, &finder, &origin, found);
        offline.registry = options.registry;
        let targets = offline.read(&test.target_resources, &finder, found);
        offline.store(targets.iter().cloned());
        let inputs = input::read(&test, &finder, &mut offline, found);
        let documents = finder.objects(&test.policies, found);
        let exceptions = finder.objects(&test.exceptions, found);
        if found.errors() > 0 {
            return None;
        }
        let compile_options = CompileOptions {
            deny_deprecated: options.deny_deprecated,
            ..CompileOptions::default()
        };
        Some(Self {
            name: test.metadata["name"].as_str().map_or(test.name, Str::new),
            policies: Policies::compile_with(&documents, &exceptions, compile_options, found),
            origin,
            finder,
            offline,
            inputs,
            targets,
            expectations,
            checks: test.checks,
            object_results: Default::default(),
        })
    }

    /// The results for each input. They are computed once for each operation that is asked for.
    pub(crate) fn object_results(&self, operation: Option<Operation>) -> &[ObjectResults] {
        let position = operation.map_or(0, |operation| 1 + operation as usize);
        let Some(cached) = self.object_results.get(position) else {
            return &[];
        };
        let evaluate = |input: &Input| match input {
            Input::Resource(object) => self.offline.evaluate_object(&self.policies.set, object, operation),
            Input::Payload(form, _, document) => self.offline.evaluate_payload(&self.policies.set, *form, document),
        };
        cached.get_or_init(|| self.inputs.par_iter().map(evaluate).collect())
    }

    /// The Kubernetes objects that the policies are run on.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.inputs.iter().filter_map(Input::resource)
    }

    pub(crate) fn loaded(&self) -> Loaded {
        Loaded {
            name: self.name.clone(),
            file: self.origin.source.name.clone(),
            policies: self.policies.set.policies().len(),
            resources: self.inputs.len(),
            exceptions: self.policies.set.exceptions().len(),
        }
    }
}

/// Moves the old spellings into the new ones with a warning, and checks what serde cannot.
fn normalize(mut expectation: Expectation, at: &Path, origin: &Origin, found: &mut Diagnostics) -> Expectation {
    let it = &mut expectation;
    let old = [
        ("status", "result", it.status.is_some()),
        ("resource", "resources", it.resource.is_some()),
        ("namespace", "resources: [NAMESPACE/NAME]", it.namespace.is_some()),
        ("patchedResource", "patchedResources", it.patched_resource.is_some()),
    ];
    for (old, new, _) in old.into_iter().filter(|(.., used)| *used) {
        let warning = origin
            .error_at_key(&at.key(old), format!("`{old}` is an old spelling"))
            .into_warning();
        found.push(warning.hint(Some(format!("write `{new}`, or run `pintle fix test --save`"))));
    }
    it.result = it.result.or(it.status);
    it.patched_resources = it.patched_resources.take().or(it.patched_resource.take());
    it.resources.extend(it.resource.take());
    if let Some(namespace) = &it.namespace {
        for name in it.resources.iter_mut().filter(|name| !name.contains('/')) {
            *name = format!("{namespace}/{name}").into();
        }
    }
    for (field, missing) in [("policy", it.policy.is_empty()), ("result", it.result.is_none())] {
        if missing {
            found.push(origin.error(at, format!("{}: this field is required", at.key(field))));
        }
    }
    if !it.operation.is_empty() && Operation::named(&it.operation).is_none() {
        let message = format!(
            "{:?} is not one of CREATE, UPDATE, DELETE, CONNECT",
            it.operation.as_str()
        );
        found.push(origin.error(&at.key("operation"), message));
    }
    expectation
}
