//! Makes up requests, guided by the branches that they take.
//!
//! A case is *interesting* if it takes a new branch, has a new result, or makes more conditions hold than any before.
//! Each interesting case is tried with every operation, as every Pod controller, and with every change to one field.
//! What is left of the limit goes to random combinations of changes, from a fixed seed.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use pintle_policy::matcher::{ApiType, Operation, TypePattern};
use pintle_schema::{Type, operations_of, resolve};
use pintle_value::{Str, Value};

use crate::branches::{Branches, Novelty, hash};
use crate::case::{Case, EXISTING, is_malformed, minimal, redacted};
use crate::edit::{self, Edit, Position};
use crate::hints::Hints;
use crate::observe::Kind;
use crate::shrink::shrink;
use crate::world::concrete;
use crate::{Difference, Options, Report, Side};

/// The random stage ends after so many cases in a row that are like earlier ones.
const PATIENCE: usize = 100;

/// How often one case is given the objects that its look-ups have missed. One look-up may lead to another.
const MAX_LOOK_UPS: usize = 4;

pub fn compare(old: &Side, new: &Side, options: Options<'_>) -> Report {
    let mut hints = Hints::default();
    [old, new].iter().for_each(|side| hints.read(&side.set));
    let (types, known) = types(old, new, options);
    let mut search = Search {
        sides: [old, new],
        hints,
        known,
        types,
        ..Search::new(old)
    };
    search.given(options.resources);
    search.limit = search.report.cases + options.limit;
    search.seed();
    // A quarter of the limit is kept for combinations.
    search.limit -= options.limit / 4;
    search.explore();
    search.limit += options.limit / 4;
    search.combine();
    search.finish()
}

/// The types that either side matches, and all that are known.
fn types(old: &Side, new: &Side, options: Options<'_>) -> (Vec<ApiType>, Vec<ApiType>) {
    let mut known = options.types.to_vec();
    for object in options.resources {
        let api = ApiType::new(
            object.api_version(),
            object.kind(),
            &pintle_schema::plural(object.kind()),
            !object.namespace().is_empty(),
        );
        if !known.iter().any(|it| it.kind == api.kind && it.group == api.group) {
            known.push(api);
        }
    }
    let patterns = [old, new]
        .into_iter()
        .flat_map(|side| side.set.entries())
        .flat_map(|entry| entry.coverage.iter());
    let any_kind = ["v1/ConfigMap", "v1/Namespace", "v1/Pod"]
        .into_iter()
        .filter_map(TypePattern::parse);
    let patterns = patterns.flat_map(|it| match it.types.name.pattern().literal() {
        Some(_) => vec![it.types.clone()],
        None => any_kind.clone().collect(),
    });
    let named: Vec<_> = patterns.flat_map(|pattern| resolve(&pattern, &known)).collect();
    let mut types = Vec::new();
    for api in &named {
        // One side may name the kind, and the other the group.
        let alike = || named.iter().filter(|other| other.plural == api.plural);
        let group = alike()
            .map(|it| &it.group)
            .find(|group| api.group == "*" && *group != "*")
            .unwrap_or(&api.group);
        let kind = alike()
            .map(|it| &it.kind)
            .find(|kind| api.kind.is_empty() && !kind.is_empty())
            .unwrap_or(&api.kind);
        let subresource = if api.subresource == "*" {
            Str::default()
        } else {
            api.subresource.clone()
        };
        let api = concrete(
            &ApiType {
                group: group.clone(),
                kind: kind.clone(),
                subresource,
                ..api.clone()
            },
            &known,
        );
        if !types.contains(&api) {
            types.push(api);
        }
    }
    let unknown: Vec<_> = types
        .iter()
        .filter(|api| !known.iter().any(|it| it.plural == api.plural && it.group == api.group))
        .cloned()
        .collect();
    known.extend(unknown.iter().map(|api| api.with_subresource("")));
    (types, known)
}

struct Search<'a> {
    sides: [&'a Side; 2],
    hints: Hints,
    known: Vec<ApiType>,
    types: Vec<ApiType>,
    edits: HashMap<ApiType, Rc<[Edit]>>,
    limit: usize,
    report: Report,
    new_branches: Branches,
    results: HashSet<u64>,
    signatures: HashSet<u64>,
    progress: usize,
    /// Interesting cases that have not been changed yet.
    pending: VecDeque<Case>,
    /// One case for each signature.
    corpus: Vec<Case>,
    /// For each type, the first object that the old policies had nothing against.
    compliant: HashMap<ApiType, Value>,
    smallest: BTreeMap<(Kind, ApiType, bool), Case>,
}

impl<'a> Search<'a> {
    fn new(side: &'a Side) -> Self {
        Self {
            sides: [side; 2],
            hints: Hints::default(),
            known: Vec::new(),
            types: Vec::new(),
            edits: HashMap::new(),
            limit: usize::MAX,
            report: Report::default(),
            new_branches: Branches::default(),
            results: HashSet::new(),
            signatures: HashSet::new(),
            progress: 0,
            pending: VecDeque::new(),
            corpus: Vec::new(),
            compliant: HashMap::new(),
            smallest: BTreeMap::new(),
        }
    }

    fn is_spent(&self) -> bool {
        self.report.cases >= self.limit
    }

    /// Runs a case, and again with what its look-ups have missed. Gives its signature.
    fn run(&mut self, case: &Case, is_explored: bool) -> u64 {
        let (mut case, mut first) = (case.clone(), None);
        for _ in 0..=MAX_LOOK_UPS {
            let Some(request) = case.request() else { break };
            let [old, new] = self
                .sides
                .map(|side| side.run(&case, &request, &self.known, self.hints.has_roles));
            self.report.cases += 1;
            match old.observation.compare(&new.observation) {
                Ok(tolerated) => tolerated
                    .into_iter()
                    .for_each(|it| *self.report.tolerated.entry(it).or_default() += 1),
                Err(kind) => {
                    let key = (kind, case.api.clone(), case.operation() == "DELETE");
                    if self.smallest.get(&key).is_none_or(|known| case.size() < known.size()) {
                        self.smallest.insert(key, case.clone());
                    }
                }
            }
            if old.observation.problems.is_empty() && case.operation() == "CREATE" {
                self.compliant
                    .entry(case.api.clone())
                    .or_insert_with(|| case.document["object"].clone());
            }
            let mut novelty = Novelty::default();
            self.report.branches.record(&old.courses, &mut novelty);
            self.new_branches.record(&new.courses, &mut novelty);
            let result = hash([&old, &new].map(|run| {
                let (seen, statuses) = (
                    &run.observation,
                    run.courses
                        .iter()
                        .flat_map(|it| &it.verdicts)
                        .map(|it| it.status.as_str()),
                );
                (
                    statuses.collect::<Vec<_>>(),
                    seen.generated.len(),
                    seen.targets.len(),
                    case.document["stored"].entries().len(),
                )
            }));
            let is_new = self.results.insert(result) | novelty.has_new_branch | (novelty.progress > self.progress);
            self.progress = self.progress.max(novelty.progress);
            if is_new && is_explored {
                self.pending.push_back(case.clone());
            }
            let signature = hash((novelty.signature, result));
            if self.signatures.insert(signature) {
                self.corpus.push(case.clone());
            }
            first.get_or_insert(signature);
            let Some((plural, object)) = old.missed.into_iter().chain(new.missed).next() else {
                break;
            };
            let stored = case.document["stored"][plural.as_str()].items().iter().cloned();
            case.document.set(
                &["stored", &plural],
                Value::array([object].into_iter().chain(stored).collect::<Vec<_>>()),
            );
        }
        first.unwrap_or_default()
    }

    fn operations(&self, api: &ApiType) -> Vec<&'static str> {
        // The API server runs its own policies only at admission.
        let is_native = self
            .sides
            .iter()
            .flat_map(|side| side.set.policies())
            .any(|it| it.id.kind.is_native());
        let existing = (api.subresource.is_empty() && !is_native).then_some(EXISTING);
        operations_of(api)
            .members()
            .map(Operation::as_str)
            .chain(existing)
            .collect()
    }

    /// The user's objects, among which policies can also look for others.
    fn given(&mut self, resources: &[Value]) {
        let type_of = |object: &Value| {
            let gvk = object.gvk();
            let api = self
                .known
                .iter()
                .find(|it| it.kind == gvk.kind && it.group == gvk.group)?;
            Some(ApiType {
                version: gvk.version,
                ..api.clone()
            })
        };
        let is_matched = |api: &ApiType| {
            let mut coverage = self
                .sides
                .iter()
                .flat_map(|side| side.set.entries())
                .flat_map(|entry| entry.coverage.iter());
            coverage.any(|it| it.types.matches(api))
        };
        let is_read = |api: &ApiType| {
            self.hints
                .fields
                .iter()
                .any(|(field, _)| field.get(1) == Some(&api.plural))
        };
        let (mut stored, mut cases) = (BTreeMap::<Str, Vec<Value>>::new(), Vec::new());
        for (object, api) in resources.iter().filter_map(|object| Some((object, type_of(object)?))) {
            if !is_matched(&api) && !is_read(&api) {
                continue;
            }
            let Some(object) = Type::of(&api).conform(&redacted(object)).filter(|it| !is_malformed(it)) else {
                self.report.invalid += 1;
                continue;
            };
            if is_read(&api) {
                stored.entry(api.plural.clone()).or_default().push(object.clone());
            }
            cases.extend(is_matched(&api).then(|| Case::new(&api, object)));
        }
        let stored = Value::object(stored);
        self.report.given = cases.len();
        for mut case in cases {
            if stored.entries().len() > 0 {
                case.document.set(&["stored"], &stored);
            }
            self.operations(&case.api)
                .iter()
                .for_each(|operation| _ = self.run(&case.with_operation(operation), false));
        }
        // Small cases make better starting points, so their branches are counted afresh.
        (self.results, self.progress, self.new_branches) = Default::default();
    }

    fn edits(&mut self, case: &Case) -> Rc<[Edit]> {
        Rc::clone(
            self.edits
                .entry(case.api.clone())
                .or_insert_with(|| edit::all(case, &self.hints, &self.known).into()),
        )
    }

    /// For each type, the least object, and one with the first value that the policies name in every field.
    fn seed(&mut self) {
        let has_pods = self.types.iter().any(|api| api.kind == "Pod");
        for api in self.types.clone() {
            let mut bare = Case::new(&api, minimal(&api));
            let homes = self
                .sides
                .iter()
                .flat_map(|side| side.set.policies())
                .map(|policy| &policy.id.namespace);
            if let Some(home) = homes.max().filter(|home| !home.is_empty() && api.namespaced) {
                self.run(&bare, false);
                bare.document.set(&["object", "metadata", "namespace"], home);
            }
            let edits = self.edits(&bare);
            let chosen = edits.iter().filter(|edit| edit.is_first_choice);
            let full = chosen.fold(bare.clone(), |case, edit| {
                edit.apply(&case, Position::First).unwrap_or(case)
            });
            for case in [bare, full] {
                let is_variant = has_pods && (is_controller(&api) || api.subresource == "ephemeralcontainers");
                let waiting = self.pending.len();
                self.run(&case, true);
                if self.pending.len() == waiting && !is_variant {
                    self.pending.push_back(case);
                }
            }
        }
    }

    /// The same object with another operation, as an update of a compliant one, or as another type that holds a Pod.
    fn variants(&self, case: &Case) -> Vec<Case> {
        let operations = self
            .operations(&case.api)
            .into_iter()
            .filter(|operation| *operation != case.operation());
        let holders = self
            .types
            .iter()
            .filter(|_| case.api.kind == "Pod" && case.api.subresource.is_empty());
        let holders = holders.filter_map(|api| match api.subresource.as_str() {
            "ephemeralcontainers" => Some(Case {
                api: api.clone(),
                ..case.with_operation("UPDATE")
            }),
            _ => is_controller(api).then(|| case.in_controller(api)),
        });
        let from_compliant = self
            .compliant
            .get(&case.api)
            .filter(|_| operations_of(&case.api).has(Operation::Update));
        let from_compliant = from_compliant.map(|old| case.updating(old));
        operations
            .map(|operation| case.with_operation(operation))
            .chain(from_compliant)
            .chain(holders)
            .collect()
    }

    fn explore(&mut self) {
        while let Some(base) = self.pending.pop_front() {
            let (signature, edits) = (self.run(&base, false), self.edits(&base));
            // Each waiting case gets its share, so that the first do not use up the limit.
            let share = (self.limit.saturating_sub(self.report.cases) / (self.pending.len() + 1).min(6)).max(1);
            let stride = edits.len().div_ceil(share).max(1);
            for variant in self.variants(&base) {
                self.run(&variant, variant.api == base.api);
            }
            let mut tried = HashSet::from([signature]);
            for edit in edits.iter().skip(self.report.cases % stride).step_by(stride) {
                if self.is_spent() {
                    return;
                }
                let Some(changed) = edit.apply(&base, Position::First) else {
                    continue;
                };
                if tried.insert(self.run(&changed, true)) {
                    edit.other_positions()
                        .filter_map(|it| edit.apply(&base, it))
                        .for_each(|it| _ = self.run(&it, false));
                }
            }
        }
    }

    fn combine(&mut self) {
        let (mut random, mut idle) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..self.limit {
            let Some(mut case) = random
                .choice(&self.corpus)
                .cloned()
                .filter(|_| idle < PATIENCE && !self.is_spent())
            else {
                return;
            };
            let edits = self.edits(&case);
            for _ in 0..random.usize(1..=4) {
                let Some(edit) = random.choice(edits.iter()) else { break };
                let positions: Vec<_> = edit.other_positions().chain([Position::First; 2]).collect();
                case = edit
                    .apply(&case, random.choice(positions).unwrap_or(Position::First))
                    .unwrap_or(case);
            }
            if random.usize(..4) == 0 {
                case = random.choice(self.variants(&case)).unwrap_or(case);
            }
            let known = self.signatures.len();
            self.run(&case, false);
            idle = if self.signatures.len() > known { 0 } else { idle + 1 };
        }
    }

    fn finish(self) -> Report {
        let observe = |case: &Case| {
            let request = case.request()?;
            Some(
                self.sides
                    .map(|side| side.run(case, &request, &self.known, self.hints.has_roles).observation),
            )
        };
        let shrunk = self.smallest.iter().filter_map(|((kind, ..), case)| {
            let differs = |case: &Case| observe(case).is_some_and(|[old, new]| old.compare(&new) == Err(*kind));
            let case = shrink(case.clone(), &differs);
            observe(&case).map(|[old, new]| Difference {
                kind: *kind,
                case,
                old,
                new,
            })
        });
        let mut differences: Vec<_> = shrunk.collect();
        differences.sort_by_key(|it| {
            (
                !it.case.api.subresource.is_empty(),
                is_controller(&it.case.api),
                it.kind,
                it.case.size(),
            )
        });
        Report {
            differences,
            ..self.report
        }
    }
}

fn is_controller(api: &ApiType) -> bool {
    const CONTROLLERS: [&str; 7] = [
        "CronJob",
        "DaemonSet",
        "Deployment",
        "Job",
        "ReplicaSet",
        "ReplicationController",
        "StatefulSet",
    ];
    CONTROLLERS.contains(&api.kind.as_str()) && api.subresource.is_empty()
}
