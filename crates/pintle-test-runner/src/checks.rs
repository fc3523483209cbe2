//! Checks a test's `checks`: assertion trees over the outcomes that they select.

use pintle_api::cli::Check;
use pintle_engine::Outcome;
use pintle_policy::Phase;
use pintle_value::{Path, Value, json};

use crate::case::Case;
use crate::input::Input;
use crate::item::label;
use crate::{Report, Row};

pub(crate) fn check(case: &Case, report: &mut Report) {
    for (index, check) in case.checks.iter().enumerate() {
        let at = Path::root().key("checks").index(index);
        let before = report.rows.len();
        let mut outcomes = case
            .inputs
            .iter()
            .zip(case.object_results(None))
            .flat_map(|(input, object_results)| {
                let (Input::Resource(object) | Input::Payload(_, _, object)) = input;
                object_results.outcomes().map(move |outcome| (object, outcome))
            });
        let checked = outcomes.try_for_each(|(object, outcome)| check_one(check, object, outcome, report));
        if let Err(error) = checked {
            report.diagnostics.push(case.origin.error(&at, error));
        } else if report.rows.len() == before {
            let error = case
                .origin
                .error(&at, "this check selects no result, or asserts nothing");
            report.diagnostics.push(error);
        }
    }
}

fn check_one(check: &Check, object: &Value, outcome: &Outcome, report: &mut Report) -> anyhow::Result<()> {
    let rule = describe(outcome);
    for (tree, value) in [
        (&check.r#match.resource, object),
        (&check.r#match.policy, &outcome.policy.source),
        (&check.r#match.rule, &rule),
    ] {
        if !tree.is_null() && !mismatches(tree, value)?.is_empty() {
            return Ok(());
        }
    }
    report.coverage.record(outcome);
    for (tree, should_hold) in [(&check.assert, true), (&check.error, false)] {
        if tree.is_null() {
            continue;
        }
        let mismatches = mismatches(tree, &rule)?;
        let reason = match (mismatches.is_empty(), should_hold) {
            (true, true) => "Ok".into(),
            (true, false) => "The assertion succeeded but was expected to fail".into(),
            (false, _) => mismatches.join(", "),
        };
        report.rows.push(Row {
            policy: outcome.policy.id.name.clone(),
            rule: outcome.rule_name().into(),
            resource: label(object),
            passed: mismatches.is_empty() == should_hold,
            reason,
            message: outcome.verdict.message.to_string(),
        });
    }
    Ok(())
}

fn mismatches(tree: &Value, value: &Value) -> anyhow::Result<Vec<String>> {
    Ok(pintle_engine::assert::check(tree, value)?)
}

/// An outcome as assertions see it.
fn describe(outcome: &Outcome) -> Value {
    let rule_type = match outcome.rule.action.phase() {
        Phase::Mutate | Phase::MutateExisting => "Mutation",
        Phase::VerifyImages => "ImageVerify",
        Phase::Validate => "Validation",
        Phase::Generate => "Generation",
        Phase::Delete => "Deletion",
    };
    let exceptions: Vec<_> = outcome
        .verdict
        .exceptions
        .iter()
        .map(|exception| &exception.source)
        .collect();
    json!({
        "name": outcome.rule_name(),
        "ruleType": rule_type,
        "status": outcome.status().as_str(),
        "message": outcome.verdict.message,
        "exceptions": exceptions,
    })
}
