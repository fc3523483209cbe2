//! Decides what is to be done about one generated object, reflected copy or restarted workload.
//!
//! This is the only place that decides, and it is a pure function of what is true now. A test holds it to the table in
//! `docs/sync.md`, for every combination of its inputs.

/// What is known before the object itself is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub(crate) rule: RuleState,
    pub(crate) trigger: TriggerState,
    pub(crate) evaluation: Evaluation,
    pub(crate) claims: Claims,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RuleState {
    Synchronizing,
    /// The policy does not compile.
    Broken,
    /// The rule or its policy was removed, and is known to have asked that the object go with it.
    Removed,
    /// Sync was turned off, or the rule was removed and asked to orphan the object, or what it asked is not known.
    Orphaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TriggerState {
    Present,
    /// Deleted, being deleted, or replaced by another object of its name.
    Gone,
    /// The installation's configuration keeps it from all policies.
    Excluded,
}

/// What the rule says about the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Evaluation {
    Wanted,
    Unwanted,
    SourceMissing,
    /// It is unwanted only because the rule was edited to make other objects.
    Redefined,
    /// An error, an exception, or a condition that is no reason to delete.
    Undecided,
}

/// Whether other triggers, rules or policies ask for the same object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claims {
    Sole,
    /// Others do, and this one comes first.
    First,
    Outranked,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Live {
    Absent,
    Terminating,
    Present(Owner, Difference),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// This policy can prove that it made or adopted this very object.
    Policy,
    /// It has the policy's label, or appeared after the rule came to want it.
    Adoptable,
    /// It was there first.
    User,
}

/// What writing the desired object would do to the live one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Difference {
    None,
    Adds,
    Changes,
    /// It is a Secret or a ConfigMap that cannot be changed in place.
    Immutable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Keep(Keep),
    Write(Write),
    /// Leave the object as it is, and forget it.
    Release(Release),
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keep {
    /// It is as it should be, and is the policy's from now on.
    InSync,
    Untouched,
    /// Look again when it has gone.
    Wait,
    Conflict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Write {
    Create,
    /// It is the policy's from now on.
    Update,
    /// It stays the user's.
    Add,
    /// Delete and create.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Release {
    Orphaned,
    Excluded,
    Redefined,
    /// It passes to the next claim.
    Shared,
    AlreadyGone,
    Unproven,
}

pub(crate) fn decide(facts: Facts, live: Live) -> Action {
    if let Some(action) = decide_unread(facts) {
        return action;
    }
    match (facts.is_wanted(), live) {
        (true, Live::Absent) => Action::Write(Write::Create),
        (true, Live::Terminating) => Action::Keep(Keep::Wait),
        (true, Live::Present(Owner::User, Difference::None)) => Action::Keep(Keep::Untouched),
        (true, Live::Present(Owner::User, Difference::Adds)) => Action::Write(Write::Add),
        (true, Live::Present(Owner::User, _)) => Action::Keep(Keep::Conflict),
        (true, Live::Present(_, Difference::None)) => Action::Keep(Keep::InSync),
        (true, Live::Present(_, Difference::Immutable)) => Action::Write(Write::Replace),
        (true, Live::Present(..)) => Action::Write(Write::Update),
        (false, Live::Absent | Live::Terminating) => Action::Release(Release::AlreadyGone),
        (false, Live::Present(Owner::Policy, _)) => Action::Delete,
        (false, Live::Present(..)) => Action::Release(Release::Unproven),
    }
}

/// The first part of [`decide`]: the answer, if it is the same whatever the live object is.
pub(crate) fn decide_unread(facts: Facts) -> Option<Action> {
    Some(match (facts.rule, facts.trigger, facts.evaluation) {
        (RuleState::Broken, ..) => Action::Keep(Keep::Untouched),
        (RuleState::Orphaning, ..) => Action::Release(Release::Orphaned),
        (_, TriggerState::Excluded, _) => Action::Release(Release::Excluded),
        (_, _, Evaluation::Undecided) => Action::Keep(Keep::Untouched),
        (_, _, Evaluation::Redefined) => Action::Release(Release::Redefined),
        _ => match (facts.is_wanted(), facts.claims) {
            (true, Claims::Outranked) => Action::Keep(Keep::Untouched),
            (false, Claims::First | Claims::Outranked) => Action::Release(Release::Shared),
            _ => return None,
        },
    })
}

impl Facts {
    /// The facts about an object that is wanted, and that nothing else has a claim on.
    pub(crate) const WANTED: Self = Self {
        rule: RuleState::Synchronizing,
        trigger: TriggerState::Present,
        evaluation: Evaluation::Wanted,
        claims: Claims::Sole,
    };

    pub(crate) fn is_wanted(self) -> bool {
        self.rule == RuleState::Synchronizing
            && self.trigger == TriggerState::Present
            && self.evaluation == Evaluation::Wanted
    }

    /// Why the object is not wanted.
    pub(crate) fn reason(self) -> &'static str {
        match (self.rule, self.trigger, self.evaluation) {
            (RuleState::Removed, ..) => "its rule or policy was deleted",
            (_, TriggerState::Gone, _) => "its trigger was deleted",
            (.., Evaluation::SourceMissing) => "its source was deleted",
            _ => "the rule no longer asks for it",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows of the manual's table, as cells.
    fn rows() -> Vec<Vec<&'static str>> {
        let page = include_str!("../../../../docs/sync.md");
        let table = page
            .lines()
            .skip_while(|line| !line.starts_with("| Rule | Trigger |"))
            .skip(2);
        let rows = table.take_while(|line| line.starts_with('|'));
        rows.map(|row| row.split('|').skip(1).map(str::trim).collect())
            .collect()
    }

    fn word(action: Action) -> &'static str {
        match action {
            Action::Keep(Keep::InSync) => "keep, and own it",
            Action::Keep(Keep::Untouched) => "keep",
            Action::Keep(Keep::Wait) => "keep, and wait",
            Action::Keep(Keep::Conflict) => "keep, and report a conflict",
            Action::Write(Write::Create) => "write: create",
            Action::Write(Write::Update) => "write: update, and own it",
            Action::Write(Write::Add) => "write: add",
            Action::Write(Write::Replace) => "write: delete and create",
            Action::Release(Release::Excluded | Release::Unproven) => "release, and report",
            Action::Release(_) => "release",
            Action::Delete => "**delete**",
        }
    }

    fn all_facts() -> Vec<(Facts, [&'static str; 4])> {
        use {Evaluation::*, RuleState::*, TriggerState::*};
        let rules = [
            (Synchronizing, "syncs"),
            (Broken, "broken"),
            (Removed, "removed"),
            (Orphaning, "orphans"),
        ];
        let triggers = [(Present, "exists"), (Gone, "gone"), (Excluded, "excluded")];
        let evaluations = [
            (Wanted, "wanted"),
            (Unwanted, "unwanted"),
            (SourceMissing, "unwanted"),
            (Redefined, "redefined"),
            (Undecided, "undecided"),
        ];
        let mut all = Vec::new();
        for (rule, a) in rules {
            for (trigger, b) in triggers {
                for (evaluation, c) in evaluations {
                    for (claims, d) in [
                        (Claims::Sole, "none"),
                        (Claims::First, "weaker"),
                        (Claims::Outranked, "stronger"),
                    ] {
                        all.push((
                            Facts {
                                rule,
                                trigger,
                                evaluation,
                                claims,
                            },
                            [a, b, c, d],
                        ));
                    }
                }
            }
        }
        all
    }

    fn all_live() -> Vec<(Live, [&'static str; 2])> {
        use Difference::{Adds, Changes, Immutable};
        let owners = [
            (Owner::Policy, "owned"),
            (Owner::Adoptable, "adoptable"),
            (Owner::User, "the user's"),
        ];
        let differences = [
            (Difference::None, "none"),
            (Adds, "adds"),
            (Changes, "changes"),
            (Immutable, "immutable"),
        ];
        let present = owners
            .into_iter()
            .flat_map(|(owner, a)| differences.map(|(it, b)| (Live::Present(owner, it), [a, b])));
        present
            .chain([
                (Live::Absent, ["absent", "-"]),
                (Live::Terminating, ["terminating", "-"]),
            ])
            .collect()
    }

    #[test]
    fn every_combination_gives_what_the_first_matching_row_of_the_manual_says() {
        let rows = rows();
        let mut used = std::collections::BTreeSet::new();
        for (facts, known) in all_facts() {
            for (live, read) in all_live() {
                let fits = |(cell, word): (&&str, &&str)| cell.is_empty() || cell.split(", ").any(|it| it == *word);
                let row = rows
                    .iter()
                    .position(|row| row.iter().zip(known.iter().chain(&read)).all(fits))
                    .unwrap();
                assert_eq!(word(decide(facts, live)), rows[row][6], "{facts:?} {live:?}");
                used.insert(row);
            }
        }
        assert_eq!(used.len(), rows.len());
    }
}
