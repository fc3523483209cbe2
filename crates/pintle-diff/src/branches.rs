//! Which way each condition of a policy has gone.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use pintle_engine::trace::{Kind, RuleTrace, Step};
use pintle_policy::Id;
use pintle_value::Path;

/// A condition, a leaf or an anchor of a pattern, or a boolean part of a CEL expression.
#[derive(Clone)]
pub struct Branch {
    pub policy: Id,
    pub path: Path,
    /// For a part of an expression, its text.
    pub text: String,
    /// Whether it has been false, and whether true.
    pub outcomes: [bool; 2],
}

/// The branches that some case has reached.
#[derive(Default)]
pub struct Branches {
    positions: HashMap<u64, usize>,
    /// Each branch, and whether it is a part of matching.
    all: Vec<(Branch, bool)>,
}

/// Which branches one case has taken.
#[derive(Default)]
pub(crate) struct CaseCoverage {
    pub(crate) has_new_branch: bool,
    /// The same for cases that take the same branches.
    pub(crate) signature: u64,
    /// How many conditions hold.
    pub(crate) progress: usize,
}

impl Branches {
    /// The branches outside `match` and `exclude`. The other way of those is mostly a kind that is never sent.
    pub fn iter(&self) -> impl Iterator<Item = &Branch> {
        self.all
            .iter()
            .filter(|(_, is_matching)| !is_matching)
            .map(|(branch, _)| branch)
    }

    /// How many ways they have gone, and how many they could go.
    pub fn coverage(&self) -> (usize, usize) {
        (
            self.iter()
                .flat_map(|branch| branch.outcomes)
                .filter(|seen| *seen)
                .count(),
            2 * self.iter().count(),
        )
    }

    pub(crate) fn record(&mut self, rule_traces: &[RuleTrace], case_coverage: &mut CaseCoverage) {
        let mut taken = Vec::new();
        for rule_trace in rule_traces {
            rule_trace
                .steps
                .iter()
                .for_each(|step| self.step(step, &Path::root(), rule_trace, case_coverage, &mut taken));
        }
        taken.sort_unstable();
        taken.dedup();
        case_coverage.progress += taken.iter().filter(|(_, holds)| *holds).count();
        case_coverage.signature = hash((case_coverage.signature, taken));
    }

    fn step(
        &mut self,
        step: &Step,
        outer: &Path,
        rule_trace: &RuleTrace,
        case_coverage: &mut CaseCoverage,
        taken: &mut Vec<(usize, bool)>,
    ) {
        let path = step.at.as_ref().unwrap_or(outer);
        step.steps
            .iter()
            .for_each(|inner| self.step(inner, path, rule_trace, case_coverage, taken));
        let text = match step.kind {
            Kind::Condition | Kind::Leaf | Kind::Anchor | Kind::Cel | Kind::Match | Kind::Exception(_) => "",
            Kind::Expression | Kind::Conjunction | Kind::Clause | Kind::Finding => &step.text,
            _ => return,
        };
        let Some(holds) = step.holds else { return };
        // A rule that autogen derives has the branches of its original, and has moved the text of its expressions.
        if rule_trace.entry.rule.derived && matches!(step.kind, Kind::Expression | Kind::Conjunction) {
            return;
        }
        let policy = &rule_trace.entry.policy.id;
        let position = *self
            .positions
            .entry(hash((policy.name.as_str(), path, text)))
            .or_insert_with(|| {
                let branch = Branch {
                    policy: policy.clone(),
                    path: path.clone(),
                    text: text.into(),
                    outcomes: [false; 2],
                };
                self.all
                    .push((branch, matches!(step.kind, Kind::Match | Kind::Clause | Kind::Finding)));
                self.all.len() - 1
            });
        if let Some(seen) = self
            .all
            .get_mut(position)
            .and_then(|(branch, _)| branch.outcomes.get_mut(usize::from(holds)))
        {
            case_coverage.has_new_branch |= !std::mem::replace(seen, true);
        }
        taken.push((position, holds));
    }
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
