//! Seeded histories. Each has few objects and only some kinds of fault, so that its steps meet.

use std::time::Duration;

use fastrand::Rng;

use super::policies::{Rule, Spec, Trigger};
use super::run::History;
use super::steps::{Change, CopyEdit, Edit, SourceType, Step};
use crate::cluster::Crash;

const RIGHTS: [(&str, &str); 9] = [
    ("get", "Secret"),
    ("list", "Secret"),
    ("create", "Secret"),
    ("update", "Secret"),
    ("delete", "Secret"),
    ("update", "Deployment"),
    ("create", "UpdateRequest"),
    ("delete", "UpdateRequest"),
    ("update", "ConfigMap"),
];
const WATCHED: [&str; 7] = [
    "ClusterPolicy",
    "GeneratingPolicy",
    "Secret",
    "Secret",
    "UpdateRequest",
    "Namespace",
    "Deployment",
];

struct Generator {
    rng: Rng,
    policies: Vec<Spec>,
    triggers: Vec<Trigger>,
}

pub(super) fn history(seed: u64) -> History {
    let mut rng = Rng::with_seed(seed);
    let policies = policies(&mut rng);
    let rules = || policies.iter().flat_map(|spec| &spec.rules);
    let mut triggers = vec![Trigger::A, Trigger::A, Trigger::A];
    if rng.bool() || rules().any(|rule| *rule == Rule::Shared) {
        triggers.extend([Trigger::B, Trigger::B]);
    }
    if rng.u8(..6) == 0 {
        triggers.push(Trigger::Filtered);
    }
    if rules().any(|rule| *rule == Rule::Tenant) {
        triggers.extend([Trigger::Team; 4]);
    }
    let one_process = rng.bool();
    let may_watch = rng.u8(..10) > 0;
    let mut generator = Generator {
        rng,
        policies: policies.clone(),
        triggers,
    };
    let rounds = vec![generator.opening(), generator.round(), generator.round()];
    History {
        seed,
        policies,
        one_process,
        may_watch,
        rounds,
    }
}

fn policies(rng: &mut Rng) -> Vec<Spec> {
    use Rule::*;
    let classic = [Data, Clone, List, Shared, Tenant];
    let count = rng.usize(1..=2);
    let rules = match rng.u8(..10) {
        0..=4 => vec![rng.choose_multiple(classic, count)],
        5 => vec![vec![Shared], vec![Shared, Data]],
        6 => vec![vec![Cel]],
        7 => vec![vec![Data], vec![RestartByRandom]],
        8 => vec![vec![RestartByRandom]],
        _ => vec![vec![RestartByVersion]],
    };
    let mut specs: Vec<_> = rules.iter().map(|rules| Spec::of(rules)).collect();
    for (position, spec) in specs.iter_mut().enumerate() {
        (spec.orphan, spec.existing, spec.value) = (rng.u8(..4) == 0, rng.u8(..3) == 0, 500 + 100 * position as u32);
    }
    specs
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn trigger(&mut self) -> Trigger {
        self.pick(&self.triggers.clone())
    }

    /// The policies and what they work on, in any order, perhaps after a user's own object.
    fn opening(&mut self) -> Vec<Step> {
        let mut steps: Vec<_> = (0..self.policies.len())
            .map(|position| Step::Policy(position, Change::Apply))
            .collect();
        if self.has_sources() {
            steps.extend([Step::Source(0, Edit::Select), Step::Source(1, Edit::Select)]);
        }
        steps.extend([
            Step::Trigger(self.trigger(), Edit::Select),
            Step::Trigger(self.trigger(), Edit::Select),
        ]);
        if self.rng.u8(..4) == 0 {
            let clashes = self.rng.bool();
            steps.extend([
                self.copy(CopyEdit::Own { clashes }),
                Step::Trigger(self.trigger(), Edit::Deselect),
            ]);
        }
        if self.rng.u8(..3) == 0 {
            self.rng.shuffle(&mut steps);
        }
        let pause = self.pick(&[0, 100, 5000, 5000]);
        steps.into_iter().flat_map(|step| [step, Step::Wait(pause)]).collect()
    }

    fn round(&mut self) -> Vec<Step> {
        let has_faults = self.rng.u8(..4) > 0;
        let mut steps = Vec::new();
        if has_faults && self.rng.bool() {
            steps.push(Step::Network(self.pick(&[0, 3, 15]), self.pick(&[2, 10, 60])));
        }
        for _ in 0..self.rng.usize(1..12) {
            steps.push(if has_faults && self.rng.u8(..3) == 0 {
                self.fault()
            } else {
                self.edit()
            });
            let pause = self.pick(&[0, 0, 0, 3, 10, 30, 300, 2000, 6000, 40_000]);
            steps.extend((pause > 0).then_some(Step::Wait(pause)));
            if has_faults && self.rng.u8(..5) == 0 {
                steps.push(Step::Start);
            }
        }
        steps
    }

    fn fault(&mut self) -> Step {
        match self.rng.u8(..12) {
            0 => Step::KillLeader,
            1..=2 => Step::KillAll,
            3..=5 => Step::Crash(Crash {
                after_calls: self.rng.usize(..5),
                of_writes: true,
                lands_after: Duration::from_secs(self.pick(&[0, 0, 3, 20])),
                with_webhook: self.rng.bool(),
            }),
            6 => Step::Compact,
            7 => {
                let (verb, kind) = self.pick(&RIGHTS);
                Step::Deny(verb, kind)
            }
            _ => Step::Lag(self.pick(&WATCHED), self.pick(&[1, 10, 30])),
        }
    }

    fn edit(&mut self) -> Step {
        use Edit::*;
        let generates = self.policies.iter().any(|spec| !spec.rules[0].restarts());
        let edit = self.pick(&[
            Select,
            Select,
            Select,
            Select,
            Deselect,
            Delete,
            Delete,
            Delete,
            AddFinalizer,
            RemoveFinalizer,
        ]);
        match self.rng.u8(..40) {
            0..=1 => Step::Refused(self.trigger(), edit),
            2 => Step::DryRun(self.trigger(), edit),
            3..=9 if generates || self.rng.u8(..4) == 0 => self.policy(),
            10..=13 if self.has_sources() => {
                Step::Source(self.rng.usize(..2), self.pick(&[Select, Select, Deselect, Delete]))
            }
            14..=15 if self.has_sources() => Step::Remake(
                self.rng.usize(..2),
                self.pick(&[SourceType::Plain, SourceType::Immutable, SourceType::Typed]),
            ),
            16..=25 if generates => {
                use CopyEdit::*;
                let own = Own {
                    clashes: self.rng.bool(),
                };
                let edit = self.pick(&[
                    Edit,
                    Freeze,
                    Strip,
                    Delete,
                    Delete,
                    AddFinalizer,
                    Restore,
                    Restore,
                    Restore,
                    own,
                    own,
                    Forge,
                ]);
                self.copy(edit)
            }
            26 if self.triggers.contains(&Trigger::Team) => Step::FinishNamespace,
            27 if self.rng.u8(..4) == 0 => Step::DeleteKey,
            _ => Step::Trigger(self.trigger(), edit),
        }
    }

    fn policy(&mut self) -> Step {
        use Change::*;
        let position = self.rng.usize(..self.policies.len());
        let toggle = Toggle(self.pick(&self.policies[position].rules.clone()));
        let changes = [
            Apply,
            Apply,
            NewValue,
            Sync(false),
            Sync(true),
            Orphan(true),
            Orphan(false),
            toggle,
            Delete,
            Delete,
        ];
        Step::Policy(position, self.pick(&changes))
    }

    fn copy(&mut self, edit: CopyEdit) -> Step {
        let rules: Vec<_> = self.policies.iter().flat_map(|spec| spec.rules.clone()).collect();
        Step::Copy(self.pick(&rules), self.trigger(), edit)
    }

    fn has_sources(&self) -> bool {
        self.policies
            .iter()
            .flat_map(|spec| &spec.rules)
            .any(|rule| matches!(rule, Rule::Clone | Rule::List | Rule::Cel))
    }
}
