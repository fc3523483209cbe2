//! The default output, in Kyverno's words: the objects that policies made, then the failures, then a summary.

use std::io::{self, Write};

use pintle_engine::{Effect, Outcome, Secrecy, Status};
use pintle_offline::Response;
use pintle_policy::Phase;
use pintle_value::Value;

use super::{Counting, Evaluated, Renderer, Totals};
use crate::output::style::{BAD, DOUBTFUL, NAME};
use crate::output::{Spool, indented, sorted_yaml};

pub(super) struct Text {
    counting: Counting,
    /// `None` when the objects are written elsewhere.
    objects: Option<Spool>,
    findings: Spool,
}

impl Text {
    pub(super) fn new(counting: Counting, with_objects: bool) -> Self {
        Self {
            counting,
            objects: with_objects.then(Spool::default),
            findings: Spool::default(),
        }
    }

    fn write_findings(&mut self, response: &Response, evaluated: &Evaluated) -> io::Result<()> {
        let out = &mut self.findings;
        let counting = self.counting;
        let label = evaluated.label();
        let heading = format!(
            "policy {NAME}{}{NAME:#} -> resource {}",
            indented(&response.policy.id.name),
            indented(&label)
        );
        let verb = match response.phase {
            Phase::Mutate | Phase::MutateExisting => "mutate ",
            Phase::Generate => "generate ",
            _ => "",
        };
        for outcome in &response.outcomes {
            match outcome.status() {
                Status::Skip if verb == "mutate " => writeln!(out, "\nskipped {verb}{heading}")?,
                Status::Error => {
                    let message = indented(&outcome.verdict.message);
                    writeln!(
                        out,
                        "\n{BAD}error while applying{BAD:#} {verb}{heading} \nerror:  {message}"
                    )?;
                }
                _ => {}
            }
        }
        let failed: Vec<_> = response
            .outcomes
            .iter()
            .filter(|outcome| outcome.status() == Status::Fail)
            .collect();
        if failed.iter().any(|outcome| counting.status(outcome) == Status::Fail) {
            writeln!(out, "{heading} {BAD}failed:{BAD:#}")?;
        } else if !failed.is_empty() {
            let manner = if counting.audit_warn { " as audit warning" } else { "" };
            writeln!(out, "{heading} {DOUBTFUL}failed{manner}:{DOUBTFUL:#}")?;
        }
        for (outcome, number) in failed.iter().zip(1..) {
            let message = match outcome.verdict.message.as_str() {
                "" => "validation failed",
                message => message,
            };
            writeln!(out, "{number} - {} {}", indented(rule_name(outcome)), indented(message))?;
        }
        Ok(())
    }
}

impl Renderer for Text {
    fn add(&mut self, evaluated: &Evaluated) -> io::Result<()> {
        for response in &evaluated.object_results.responses {
            if let Some(out) = &mut self.objects {
                write_objects(out, response, evaluated)?;
            }
            if response.outcomes.iter().any(|outcome| outcome.status() != Status::Pass) {
                self.write_findings(response, evaluated)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, totals: &Totals, out: &mut dyn Write) -> io::Result<()> {
        totals.write_heading(out)?;
        if let Some(objects) = &mut self.objects {
            objects.drain_into(out)?;
        }
        self.findings.drain_into(out)?;
        totals.write_summary(out)
    }
}

/// This output ends up in the logs of CI, so it is masked. `--output` and `--stdin` give the objects themselves.
fn write_objects(out: &mut Spool, response: &Response, evaluated: &Evaluated) -> io::Result<()> {
    let mut passed = response
        .outcomes
        .iter()
        .filter(|outcome| outcome.status() == Status::Pass)
        .peekable();
    let write = |out: &mut Spool, object: &Value, secrecy: &Secrecy| {
        let heading = format!("policy {} applied to {}:", response.policy.id.name, evaluated.label());
        writeln!(
            out,
            "\n{}\n{}\n---",
            indented(&heading),
            sorted_yaml(&secrecy.mask_value(object))
        )
    };
    match response.phase {
        Phase::Mutate | Phase::MutateExisting if passed.peek().is_some() => {
            let patches = evaluated
                .object_results
                .outcomes()
                .filter(|it| matches!(it.verdict.effect, Effect::Patched(_)));
            write(out, &response.object, &Secrecy::of_outcomes(patches))?;
            if response.phase == Phase::MutateExisting {
                writeln!(out, "patched targets: ")?;
            }
            for outcome in passed {
                if let Effect::Target(target) = &outcome.verdict.effect {
                    writeln!(
                        out,
                        "\n{}\n---",
                        sorted_yaml(&outcome.secrecy.mask_value(&target.after))
                    )?;
                }
            }
            writeln!(out, "\n\nMutation:\nMutation has been applied successfully.")
        }
        Phase::Generate => passed.try_for_each(|outcome| {
            pintle_background::labelled_objects(outcome, &evaluated.resource)
                .iter()
                .try_for_each(|object| {
                    write(out, object, &outcome.secrecy)?;
                    writeln!(out, "\n\nGenerate:\nGeneration completed successfully.")
                })
        }),
        _ => Ok(()),
    }
}

fn rule_name(outcome: &Outcome) -> &str {
    match outcome.rule_name() {
        "" if outcome.policy.id.kind.names_result_after_policy() => &outcome.policy.id.name,
        name => name,
    }
}
