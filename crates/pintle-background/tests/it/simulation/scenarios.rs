//! Small scenarios, each run with a crash at every call of the leader, with a user's step in the middle of every call,
//! and in every order of its steps while each kind of event comes late.

use std::time::Duration;

use super::check;
use super::policies::Trigger::{A, B, Team};
use super::policies::{Rule, Spec};
use super::run::History;
use super::steps::Edit::{AddFinalizer, Delete, Deselect, Select};
use super::steps::Step::{Copy, Policy, Refused, Remake, Source, Start, Trigger, Wait};
use super::steps::{Change, CopyEdit, SourceType, Step};
use crate::cluster::Crash;

struct Scenario {
    rules: &'static [Rule],
    /// Done without faults, once the policy is in force.
    before: &'static [Step],
    steps: &'static [Step],
}

macro_rules! scenarios {
    ($($name:ident: $rules:expr, $before:expr => $steps:expr;)*) => {$(
        #[test]
        fn $name() {
            let scenario = Scenario { rules: &$rules, before: &$before, steps: &$steps };
            scenario.crash_at_every_call();
            scenario.interrupt_every_call();
            scenario.take_in_every_order();
        }
    )*};
}

scenarios! {
    a_trigger_comes_and_goes: [Rule::Data], [] => [Trigger(A, Select), Trigger(A, Delete), Trigger(A, Select)];
    a_backup_is_restored: [Rule::Data], [Trigger(A, Select)]
        => [Trigger(A, Delete), Copy(Rule::Data, A, CopyEdit::Restore), Trigger(A, Select)];
    a_copy_is_restored_without_its_trigger: [Rule::Data], [Trigger(A, Select)]
        => [Trigger(A, Delete), Copy(Rule::Data, A, CopyEdit::Restore)];
    a_policy_orphans_and_goes: [Rule::Data], [Trigger(A, Select)]
        => [Policy(0, Change::Orphan(true)), Policy(0, Change::Delete), Trigger(A, Delete)];
    a_policy_goes_and_returns: [Rule::Data], [Trigger(A, Select)]
        => [Policy(0, Change::Delete), Policy(0, Change::Apply), Trigger(A, Select)];
    sync_is_off_for_a_while: [Rule::Data], [Trigger(A, Select)]
        => [Policy(0, Change::Sync(false)), Trigger(A, Deselect), Policy(0, Change::Sync(true))];
    a_rule_orphans_and_goes: [Rule::Data, Rule::Shared], [Trigger(A, Select)]
        => [Policy(0, Change::Orphan(true)), Policy(0, Change::Toggle(Rule::Data))];
    two_triggers_want_one_object: [Rule::Shared], [Trigger(A, Select)] => [Trigger(B, Select), Trigger(A, Delete)];
    a_source_is_replaced: [Rule::Clone], [Source(0, Select), Trigger(A, Select)]
        => [Source(0, Delete), Remake(0, SourceType::Typed), Refused(A, Delete)];
    a_user_was_there_first: [Rule::Data], [Copy(Rule::Data, A, CopyEdit::Own { clashes: true })]
        => [Trigger(A, Select), Trigger(A, Delete)];
    a_namespace_is_deleted: [Rule::Tenant], [] => [Trigger(Team, Select), Trigger(Team, Delete), Step::FinishNamespace];
    a_change_rolls_once_by_random: [Rule::RestartByRandom], [Trigger(A, Select)] => [Trigger(A, Select), Refused(A, Select)];
    a_change_rolls_once_by_version: [Rule::RestartByVersion], [Trigger(A, Select), Trigger(A, AddFinalizer)]
        => [Trigger(A, Select), Trigger(A, Delete)];
}

impl Scenario {
    fn crash_at_every_call(&self) {
        // A read has no effect, so only a write can do harm by landing late.
        for (of_writes, lands_after) in [(false, Duration::ZERO), (true, Duration::from_secs(20))] {
            for after_calls in 0.. {
                let crash = Crash {
                    after_calls,
                    of_writes,
                    lands_after,
                    with_webhook: !of_writes,
                };
                let steps = self
                    .steps
                    .iter()
                    .flat_map(|step| [step.clone(), Wait(1000), Start, Wait(1000)]);
                if !self.check([Step::Crash(crash)].into_iter().chain(steps)) {
                    break;
                }
            }
        }
    }

    fn interrupt_every_call(&self) {
        for next in 1..self.steps.len() {
            let (earlier, later) = self.steps.split_at(next - 1);
            for calls in 0.. {
                let earlier = earlier.iter().flat_map(|step| [step.clone(), Wait(5000)]);
                let stalled = [Step::Stall(calls), later[0].clone(), Step::AwaitStall];
                if !self.check(earlier.chain(stalled).chain(later[1..].iter().cloned())) {
                    break;
                }
            }
        }
    }

    fn take_in_every_order(&self) {
        let late = ["ClusterPolicy", "UpdateRequest", "Secret"].map(|kind| Step::Lag(kind, 30));
        for order in permutations(self.steps) {
            for fault in late.iter().chain(&[Wait(0), Step::KillLeader, Step::KillAll]) {
                let steps = order.iter().flat_map(|step| [step.clone(), Wait(5000)]);
                self.check([fault.clone()].into_iter().chain(steps));
            }
        }
    }

    /// Says whether the crash or the stall came to pass.
    fn check(&self, steps: impl Iterator<Item = Step>) -> bool {
        let opening = [Policy(0, Change::Apply), Wait(5000)]
            .into_iter()
            .chain(self.before.iter().cloned());
        let rounds = vec![opening.collect(), steps.collect()];
        let history = History {
            seed: 0,
            policies: vec![Spec::of(self.rules)],
            one_process: false,
            may_watch: true,
            rounds,
        };
        check(&history, "the scenario").1
    }
}

fn permutations(steps: &[Step]) -> Vec<Vec<Step>> {
    let Some((first, rest)) = steps.split_first() else {
        return vec![Vec::new()];
    };
    let with_first = |order: Vec<Step>| {
        (0..=order.len()).map(move |position| {
            let mut order = order.clone();
            order.insert(position, first.clone());
            order
        })
    };
    permutations(rest).into_iter().flat_map(with_first).collect()
}
