//! A test's items and outcomes, indexed so that an expectation costs only as much as what it names.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use pintle_engine::{Effect, Outcome};
use pintle_offline::ObjectResults;
use pintle_policy::matcher::Operation;

use crate::case::Case;
use crate::input::Input;
use crate::item::{Item, label};

/// The items of a test, with their results for one operation.
#[derive(Default)]
pub(crate) struct Catalog<'a> {
    /// The targets, and then the inputs.
    pub(crate) items: Vec<Item<'a>>,
    /// Each object is under `name` and under `namespace/name`.
    by_name: HashMap<String, Vec<Item<'a>>>,
    /// Payloads, by the last part of their path.
    by_file: HashMap<&'a str, Vec<Item<'a>>>,
    /// The kinds of the resources, the targets and the generated objects.
    kinds: HashSet<&'a str>,
    input_labels: HashSet<String>,
    /// The outcomes of mutate-existing rules, by the label of their target.
    target_outcomes: HashMap<String, Vec<&'a Outcome>>,
}

impl<'a> Catalog<'a> {
    pub(crate) fn new(case: &'a Case, operation: Option<Operation>) -> Self {
        let object_results = case.object_results(operation);
        let mut catalog = Self::default();
        for target in &case.targets {
            catalog.add(Item::Target(target));
        }
        for (input, object_results) in case.inputs.iter().zip(object_results) {
            catalog.add(Item::Input(input, object_results));
        }
        for outcome in object_results.iter().flat_map(ObjectResults::outcomes) {
            catalog
                .kinds
                .extend(outcome.generated().iter().map(|it| it.object.kind()));
            if let Effect::Target(target) = &outcome.verdict.effect {
                catalog
                    .target_outcomes
                    .entry(label(&target.before))
                    .or_default()
                    .push(outcome);
            }
        }
        catalog
    }

    fn add(&mut self, item: Item<'a>) {
        self.items.push(item);
        if let Item::Input(Input::Payload(_, path, _), _) = item {
            return self.by_file.entry(file_name(path)).or_default().push(item);
        }
        let object = item.object();
        self.kinds.insert(object.kind());
        for name in [
            object.name().to_owned(),
            format!("{}/{}", object.namespace(), object.name()),
        ] {
            self.by_name.entry(name).or_default().push(item);
        }
        if matches!(item, Item::Input(..)) {
            self.input_labels.insert(label(object));
        }
    }

    /// The items that go by this name.
    pub(crate) fn named(&self, name: &str) -> Vec<Item<'a>> {
        let objects = self.by_name.get(name).into_iter().flatten();
        let payloads = self.by_file.get(file_name(name)).into_iter().flatten();
        objects
            .chain(payloads)
            .filter(|item| item.is_named(name))
            .copied()
            .collect()
    }

    /// A payload can be of any kind.
    pub(crate) fn has_kind(&self, kind: &str) -> bool {
        kind.is_empty() || !self.by_file.is_empty() || self.kinds.contains(kind)
    }

    pub(crate) fn has_input(&self, label: &str) -> bool {
        self.input_labels.contains(label)
    }

    pub(crate) fn outcomes_for_target(&self, label: &str) -> &[&'a Outcome] {
        self.target_outcomes.get(label).map_or(&[], Vec::as_slice)
    }
}

fn file_name(path: &str) -> &str {
    Path::new(path)
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or(path)
}
