//! What a search remembers of the cases that it has run.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::rc::Rc;

use pintle_policy::matcher::ApiType;
use pintle_value::Value;

use crate::branches::{Branches, CaseCoverage, hash};
use crate::edit::Edit;
use crate::observe::Run;
use crate::unchecked::Activity;
use crate::{Case, DifferenceKind, Report, difference};

/// What to do with a case that turns out to be interesting.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Follow {
    Explore,
    No,
}

/// What the search has found so far.
#[derive(Default)]
pub(super) struct State {
    pub(super) report: Report,
    /// The branches of the new policies. Those of the old ones are in the report.
    pub(super) new_branches: Branches,
    pub(super) activity: [Activity; 2],
    pub(super) edits: HashMap<ApiType, Rc<[Edit]>>,
    /// The hashes of the results that cases have had.
    pub(super) results: HashSet<u64>,
    /// The hashes of their results together with their branches.
    pub(super) signatures: HashSet<u64>,
    /// The most conditions that one case has made true.
    pub(super) progress: usize,
    /// Interesting cases that have not been changed yet.
    pub(super) pending: VecDeque<Case>,
    /// One case for each signature.
    pub(super) corpus: Vec<Case>,
    /// For each type, the first object that the old policies had nothing against.
    pub(super) compliant: HashMap<ApiType, Value>,
    /// The smallest case for each kind of difference and each type, for deletes and for the other operations.
    pub(super) smallest: BTreeMap<(DifferenceKind, ApiType, bool), Case>,
}

impl State {
    pub(super) fn record_comparison(&mut self, case: &Case, old: &Run, new: &Run) {
        self.report.cases += 1;
        match difference::between(&old.observation, &new.observation) {
            Ok(None) => {}
            Ok(Some(tolerated)) => *self.report.tolerated.entry(tolerated).or_default() += 1,
            Err(kind) => {
                let key = (kind, case.api.clone(), case.operation() == "DELETE");
                if self.smallest.get(&key).is_none_or(|known| case.size() < known.size()) {
                    self.smallest.insert(key, case.clone());
                }
            }
        }
        for (activity, run) in self.activity.iter_mut().zip([old, new]) {
            activity.record(&run.rule_traces);
        }
        if old.observation.problems.is_empty() && case.operation() == "CREATE" {
            self.compliant
                .entry(case.api.clone())
                .or_insert_with(|| case.document["object"].clone());
        }
    }

    /// Keeps the case if it is unlike the earlier ones. Gives its signature.
    pub(super) fn record_coverage(&mut self, case: &Case, old: &Run, new: &Run, follow: Follow) -> u64 {
        let mut case_coverage = CaseCoverage::default();
        self.report.branches.record(&old.rule_traces, &mut case_coverage);
        self.new_branches.record(&new.rule_traces, &mut case_coverage);
        let result = hash([old, new].map(|run| {
            let verdicts = run.rule_traces.iter().flat_map(|rule_trace| &rule_trace.verdicts);
            let statuses: Vec<_> = verdicts.map(|verdict| verdict.status).collect();
            let stored = case.document["stored"].entries().len();
            (
                statuses,
                run.observation.generated.len(),
                run.observation.targets.len(),
                stored,
            )
        }));
        let is_interesting =
            self.results.insert(result) || case_coverage.has_new_branch || case_coverage.progress > self.progress;
        self.progress = self.progress.max(case_coverage.progress);
        if is_interesting && follow == Follow::Explore {
            self.pending.push_back(case.clone());
        }
        let signature = hash((case_coverage.signature, result));
        if self.signatures.insert(signature) {
            self.corpus.push(case.clone());
        }
        signature
    }
}
