//! Makes up requests, guided by the branches that they take.
//!
//! 1. The user's objects are run with every operation.
//! 2. Two seeds are made for each type: the smallest valid object, and one with a constant in every field that is read.
//! 3. A case is *interesting* if it takes a new branch, has a new result, or makes more conditions hold than any
//!    before.
//!    Each interesting case is tried with every operation, as every Pod controller, and with every change to one field.
//! 4. What is left of the limit goes to random combinations of changes, from a fixed seed.

mod state;

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use pintle_policy::matcher::{ApiType, Operation};
use pintle_schema::{Type, operations_of};
use pintle_value::{Str, Value};

use self::state::{Follow, State};
use crate::branches::Branches;
use crate::case::{Case, EXISTING, is_malformed, minimal_object, redacted};
use crate::edit::{self, Edit, Position};
use crate::hints::Hints;
use crate::observe::{self, Run};
use crate::shrink::shrink;
use crate::types::{is_controller, matched_and_known};

use crate::{Difference, DifferenceKind, Gap, Options, Report, Side, UncheckedRule, difference};

/// The random stage ends after so many cases in a row that are like earlier ones.
const MAX_CASES_WITHOUT_PROGRESS: usize = 100;

/// How often one case is given the objects that its look-ups have missed. One look-up may lead to another.
const MAX_LOOK_UPS: usize = 4;

/// What is left of the limit is shared among at most so many interesting cases at a time.
const MAX_SHARES: usize = 6;

pub fn compare(old: &Side, new: &Side, options: Options<'_>) -> Report {
    let mut hints = Hints::default();
    hints.read(&old.set);
    hints.read(&new.set);
    let (types, known) = matched_and_known(old, new, options);
    let mut search = Search {
        sides: [old, new],
        hints,
        known,
        types,
        state: State::default(),
    };
    search.run_given(options.resources);
    let end = search.state.report.cases + options.limit;
    search.seed();
    // A quarter of the limit is kept for combinations.
    search.explore(end - options.limit / 4);
    search.combine(end);
    search.finish()
}

struct Search<'a> {
    /// The old policies and the new ones.
    sides: [&'a Side; 2],
    hints: Hints,
    known: Vec<ApiType>,
    /// The types that either side matches.
    types: Vec<ApiType>,
    state: State,
}

/// Another request about the same object.
enum Variant {
    Operation(&'static str),
    UpdateOf(Value),
    EphemeralContainers(ApiType),
    Controller(ApiType),
}

impl Variant {
    fn of(&self, case: &Case) -> Case {
        match self {
            Self::Operation(operation) => case.with_operation(operation),
            Self::UpdateOf(old) => case.updating(old),
            Self::EphemeralContainers(api) => Case {
                api: api.clone(),
                ..case.with_operation("UPDATE")
            },
            Self::Controller(api) => case.in_controller(api),
        }
    }
}

impl Search<'_> {
    fn observe(&self, case: &Case) -> Option<[Run; 2]> {
        let request = case.request()?;
        Some(
            self.sides
                .map(|side| observe::run(side, case, &request, &self.known, self.hints.has_roles)),
        )
    }

    /// Runs a case, and again with the objects that its look-ups have missed. Gives the signature of the first run.
    fn run(&mut self, case: &Case, follow: Follow) -> u64 {
        let mut case = case.clone();
        let mut first_signature = None;
        for _ in 0..=MAX_LOOK_UPS {
            let Some([old, new]) = self.observe(&case) else { break };
            self.state.record_comparison(&case, &old, &new);
            let signature = self.state.record_coverage(&case, &old, &new, follow);
            first_signature.get_or_insert(signature);
            let Some((plural, object)) = old.missed.into_iter().chain(new.missed).next() else {
                break;
            };
            let mut stored = case.document["stored"][plural.as_str()].items().to_vec();
            stored.insert(0, object);
            case.document.set(&["stored", &plural], stored);
        }
        first_signature.unwrap_or_default()
    }

    fn operations(&self, api: &ApiType) -> Vec<&'static str> {
        let mut operations: Vec<_> = operations_of(api).members().map(Operation::as_str).collect();
        // The API server runs its own policies only at admission.
        let mut policies = self.sides.iter().flat_map(|side| side.set.policies());
        if api.subresource.is_empty() && !policies.any(|it| it.id.kind.is_native()) {
            operations.push(EXISTING);
        }
        operations
    }

    /// Runs the user's objects. Policies can also look them up.
    fn run_given(&mut self, resources: &[Value]) {
        let mut stored = BTreeMap::<Str, Vec<Value>>::new();
        let mut cases = Vec::new();
        for object in resources {
            let gvk = object.gvk();
            let Some(known) = self
                .known
                .iter()
                .find(|it| it.kind == gvk.kind && it.group == gvk.group)
            else {
                continue;
            };
            let api = ApiType {
                version: gvk.version,
                ..known.clone()
            };
            let entries = self.sides.iter().flat_map(|side| side.set.entries());
            let is_matched = entries
                .flat_map(|entry| entry.coverage.iter())
                .any(|it| it.types.matches(&api));
            let is_looked_up = self
                .hints
                .fields
                .iter()
                .any(|(field, _)| field.get(1) == Some(&api.plural));
            if !is_matched && !is_looked_up {
                continue;
            }
            let Some(object) = Type::of(&api).conform(&redacted(object)).filter(|it| !is_malformed(it)) else {
                self.state.report.invalid += 1;
                continue;
            };
            if is_looked_up {
                stored.entry(api.plural.clone()).or_default().push(object.clone());
            }
            if is_matched {
                cases.push(Case::new(&api, object));
            }
        }
        let stored = Value::object(stored);
        self.state.report.given = cases.len();
        for mut case in cases {
            if stored.entries().len() > 0 {
                case.document.set(&["stored"], &stored);
            }
            for operation in self.operations(&case.api) {
                self.run(&case.with_operation(operation), Follow::No);
            }
        }
        // Small cases make better starting points, so what the user's objects have reached counts as new again.
        self.state.results.clear();
        self.state.progress = 0;
        self.state.new_branches = Branches::default();
    }

    fn edits(&mut self, case: &Case) -> Rc<[Edit]> {
        let edits = self.state.edits.entry(case.api.clone());
        Rc::clone(edits.or_insert_with(|| edit::all(case, &self.hints, &self.known).into()))
    }

    fn seed(&mut self) {
        let has_pods = self.types.iter().any(|api| api.kind == "Pod");
        let policies = self.sides.iter().flat_map(|side| side.set.policies());
        let policy_namespace = policies
            .map(|policy| policy.id.namespace.clone())
            .max()
            .unwrap_or_default();
        for api in self.types.clone() {
            let mut smallest = Case::new(&api, minimal_object(&api));
            if api.namespaced && !policy_namespace.is_empty() {
                self.run(&smallest, Follow::No);
                smallest
                    .document
                    .set(&["object", "metadata", "namespace"], &policy_namespace);
            }
            let mut filled = smallest.clone();
            for edit in self.edits(&smallest).iter().filter(|edit| edit.is_first_choice) {
                filled = edit.apply(&filled, Position::First).unwrap_or(filled);
            }
            // The cases for Pods are tried as these too.
            let is_variant_of_pod = has_pods && (is_controller(&api) || api.subresource == "ephemeralcontainers");
            for case in [smallest, filled] {
                let waiting = self.state.pending.len();
                self.run(&case, Follow::Explore);
                if self.state.pending.len() == waiting && !is_variant_of_pod {
                    self.state.pending.push_back(case);
                }
            }
        }
    }

    fn variants(&self, case: &Case) -> Vec<Variant> {
        let mut operations = self.operations(&case.api);
        operations.retain(|operation| *operation != case.operation());
        let mut variants: Vec<_> = operations.into_iter().map(Variant::Operation).collect();
        if operations_of(&case.api).has(Operation::Update) {
            variants.extend(self.state.compliant.get(&case.api).cloned().map(Variant::UpdateOf));
        }
        if case.api.kind == "Pod" && case.api.subresource.is_empty() {
            for api in &self.types {
                if api.subresource == "ephemeralcontainers" {
                    variants.push(Variant::EphemeralContainers(api.clone()));
                } else if is_controller(api) {
                    variants.push(Variant::Controller(api.clone()));
                }
            }
        }
        variants
    }

    /// Changes each interesting case in one field at a time, until `end` cases have run.
    fn explore(&mut self, end: usize) {
        while let Some(base) = self.state.pending.pop_front() {
            let signature = self.run(&base, Follow::No);
            let edits = self.edits(&base);
            // Each waiting case gets its share, so that the first do not use up the limit.
            let shares = MAX_SHARES.min(self.state.pending.len() + 1);
            let share = (end.saturating_sub(self.state.report.cases) / shares).max(1);
            let stride = edits.len().div_ceil(share).max(1);
            for variant in self.variants(&base) {
                let case = variant.of(&base);
                self.run(
                    &case,
                    if case.api == base.api {
                        Follow::Explore
                    } else {
                        Follow::No
                    },
                );
            }
            let mut signatures = HashSet::from([signature]);
            for edit in edits.iter().skip(self.state.report.cases % stride).step_by(stride) {
                if self.state.report.cases >= end {
                    return;
                }
                let Some(changed) = edit.apply(&base, Position::First) else {
                    continue;
                };
                // A change that has an effect in the first item of a list is tried in the others too.
                if signatures.insert(self.run(&changed, Follow::Explore)) {
                    for case in edit
                        .other_positions()
                        .filter_map(|position| edit.apply(&base, position))
                    {
                        self.run(&case, Follow::No);
                    }
                }
            }
        }
    }

    /// Makes several random changes at once, until `end` cases have run or nothing new turns up.
    fn combine(&mut self, end: usize) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut fruitless = 0;
        while self.state.report.cases < end {
            // While a rule is unchecked, the search uses all of its limit.
            if fruitless >= end.max(MAX_CASES_WITHOUT_PROGRESS)
                || (fruitless == MAX_CASES_WITHOUT_PROGRESS && self.unchecked().is_empty())
            {
                return;
            }
            let Some(mut case) = random.choice(&self.state.corpus).cloned() else {
                return;
            };
            let edits = self.edits(&case);
            for _ in 0..random.usize(1..=4) {
                let Some(edit) = random.choice(edits.iter()) else { break };
                let positions: Vec<_> = edit.other_positions().chain([Position::First; 2]).collect();
                let position = random.choice(positions).unwrap_or(Position::First);
                case = edit.apply(&case, position).unwrap_or(case);
            }
            if random.usize(..4) == 0
                && let Some(variant) = random.choice(self.variants(&case))
            {
                case = variant.of(&case);
            }
            let known = self.state.signatures.len();
            self.run(&case, Follow::No);
            fruitless = if self.state.signatures.len() > known {
                0
            } else {
                fruitless + 1
            };
        }
    }

    /// The unchecked old rules, or if there are none, the new ones. A gap on one side is mostly one on the other too.
    fn unchecked(&self) -> Vec<UncheckedRule> {
        let [old, new] = self.sides;
        let [of_old, of_new] = &self.state.activity;
        let mut unchecked = of_old.unchecked(old, new);
        if unchecked.is_empty() {
            unchecked = of_new.unchecked(new, old);
            // A new rule may refuse all that it matches, if its match conditions do the work.
            unchecked.retain(|rule| rule.gap != Gap::NeverPassed);
        }
        unchecked
    }

    fn finish(self) -> Report {
        let difference = |kind: DifferenceKind, case: &Case| {
            let [old, new] = self.observe(case)?.map(|run| run.observation);
            if difference::between(&old, &new) == Err(kind) {
                Some(Difference {
                    kind,
                    case: case.clone(),
                    old,
                    new,
                })
            } else {
                None
            }
        };
        let shrunk = self.state.smallest.iter().filter_map(|((kind, ..), case)| {
            let smallest = shrink(case.clone(), &|case| difference(*kind, case).is_some());
            difference(*kind, &smallest)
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
        let unchecked = self.unchecked();
        Report {
            differences,
            unchecked,
            ..self.state.report
        }
    }
}
