//! Loads a test and all the files that it names.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::OnceLock;

use pintle_api::cli::{Check, Expectation, Test};
use pintle_files::{CompileOptions, Diagnostics, Finder, Manifest, Origin, Policies};
use pintle_offline::{Inputs, Judgement, Scene};
use pintle_policy::matcher::{Operation, Payload};
use pintle_value::{Path, Str, Value};
use rayon::prelude::*;

use super::{Selector, scene};
use crate::output::counted;

pub(crate) struct Case {
    name: Str,
    pub(super) origin: Origin,
    pub(super) finder: Finder,
    pub(crate) policies: Policies,
    pub(crate) scene: Scene,
    pub(super) subjects: Vec<Subject>,
    pub(super) targets: Vec<Value>,
    /// Each with its place in the test.
    pub(super) expectations: Vec<(Path, Expectation)>,
    pub(super) checks: Vec<Check>,
    /// For the values' operation, then for each of [`Operation::ALL`].
    judgements: [OnceLock<Vec<Judgement>>; 5],
}

pub(super) enum Subject {
    Resource(Value),
    /// With the path by which the test names it.
    Payload(Payload, Str, Value),
}

impl Case {
    /// Gives `None` if the selector leaves nothing to check, or if a file other than a policy has an error.
    pub(super) fn load(
        manifest: &Manifest,
        finder: &Finder,
        selector: &Selector,
        options: CompileOptions,
        found: &mut Diagnostics,
    ) -> Option<Self> {
        let test: Test = manifest.read(found)?;
        let (origin, finder) = (manifest.origin.clone(), finder.beside(&manifest.origin.source));
        let numbered = test
            .results
            .iter()
            .enumerate()
            .map(|(index, it)| (Path::root().key("results").index(index), it));
        let expectations: Vec<_> = numbered
            .filter_map(|(at, it)| Some((at.clone(), selector.narrow(modernize(it.clone(), &at, &origin, found))?)))
            .collect();
        if expectations.is_empty() && (test.checks.is_empty() || !test.results.is_empty()) {
            found.extend(
                test.results
                    .is_empty()
                    .then(|| origin.error(&Path::root(), "the test expects nothing").into_warning()),
            );
            return None;
        }
        let mut scene = scene::load(&test, &finder, &origin, found);
        let targets = scene.read(&test.target_resources, &finder, found);
        scene.store(targets.iter().cloned());
        let subjects = subjects(&test, &finder, &mut scene, found);
        let documents = finder.objects(&test.policies, found);
        let exceptions = finder.objects(&test.exceptions, found);
        if found.errors() > 0 {
            return None;
        }
        Some(Self {
            name: test.metadata["name"].as_str().map_or(test.name, Str::new),
            policies: Policies::compile_with(&documents, &exceptions, options, found),
            origin,
            finder,
            scene,
            subjects,
            targets,
            expectations,
            checks: test.checks,
            judgements: Default::default(),
        })
    }

    /// What the policies make of each subject, worked out once for each operation that is asked for.
    pub(super) fn judgements(&self, operation: Option<Operation>) -> &[Judgement] {
        let judge = |subject: &Subject| match subject {
            Subject::Resource(object) => self.scene.judge(&self.policies.set, object, operation),
            Subject::Payload(form, _, document) => self.scene.judge_payload(&self.policies.set, *form, document),
        };
        let slot = self
            .judgements
            .get(operation.map_or(0, |operation| 1 + operation as usize));
        slot.map_or(&[], |slot| {
            slot.get_or_init(|| self.subjects.par_iter().map(judge).collect())
        })
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Value> {
        self.subjects.iter().filter_map(|subject| {
            if let Subject::Resource(object) = subject {
                Some(object)
            } else {
                None
            }
        })
    }

    pub(super) fn log(&self) -> String {
        let mut log = format!("Loading test {} ( {} ) ...\n", self.name, self.origin.source.name);
        for step in ["values/variables", "policies", "resources", "exceptions"] {
            _ = writeln!(log, "  Loading {step} ...");
        }
        let policies = counted(self.policies.set.policies().len(), "policy", "policies");
        let resources = counted(self.subjects.len(), "resource", "resources");
        let exceptions = counted(self.policies.set.exceptions().len(), "exception", "exceptions");
        log + &format!("  Applying {policies} to {resources} with {exceptions} ...\n  Checking results ...\n")
    }
}

/// Moves the old spellings into the new ones with a warning, and checks what serde cannot.
fn modernize(mut expectation: Expectation, at: &Path, origin: &Origin, found: &mut Diagnostics) -> Expectation {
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
        it.resources
            .iter_mut()
            .filter(|name| !name.contains('/'))
            .for_each(|name| *name = format!("{namespace}/{name}").into());
    }
    for (field, missing) in [("policy", it.policy.is_empty()), ("result", it.result.is_none())] {
        found.extend(missing.then(|| origin.error(at, format!("{}: this field is required", at.key(field)))));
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

/// Of two resources with one identity, the first is tested.
fn subjects(test: &Test, finder: &Finder, scene: &mut Scene, found: &mut Diagnostics) -> Vec<Subject> {
    let (mut subjects, mut seen) = (Vec::new(), HashSet::new());
    let sources = finder.files(&test.resources, found);
    for manifest in sources
        .iter()
        .flat_map(|source| source.objects(found))
        .collect::<Vec<_>>()
    {
        found.extend(scene.types.check_spelling(&manifest));
        let (object, origin) = (scene.types.place(manifest.value), manifest.origin);
        if seen.insert([&object.gvk().group, object.kind(), object.namespace(), object.name()].map(Str::new)) {
            subjects.push(Subject::Resource(object));
        } else {
            let warning = origin.error(
                &Path::root().key("metadata").key("name"),
                "this resource repeats an earlier one",
            );
            found.push(warning.into_warning().hint(Some("only the first is tested")));
        }
    }
    scene.inputs = Inputs::new(sources);
    let json = test
        .json_payload
        .iter()
        .chain(&test.json_payloads)
        .map(|path| (Payload::Json, path));
    let http = test.http_payloads.iter().map(|path| (Payload::Http, path));
    for (form, path) in json
        .chain(http)
        .chain(test.envoy_payloads.iter().map(|path| (Payload::Envoy, path)))
    {
        for source in finder.files(&[path], found) {
            subjects.extend(
                source
                    .values(found)
                    .into_iter()
                    .map(|it| Subject::Payload(form, path.clone(), it.value)),
            );
        }
    }
    subjects
}
