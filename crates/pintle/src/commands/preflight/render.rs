//! Shows the findings, the most serious first.

use std::io::{self, Write};

use pintle_value::json;

use super::findings::{Findings, Section};
use crate::output::style::{BAD, DOUBTFUL, GOOD, HEADING};
use crate::output::{counted, printable};

pub(super) fn text(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    let policies = counted(findings.policies, "policy", "policies");
    writeln!(
        out,
        "Read {policies} and {}.",
        counted(findings.exceptions, "exception", "exceptions")
    )?;
    for (section, style, title) in [
        (Section::Blocker, BAD, "These must be fixed first"),
        (
            Section::Workload,
            DOUBTFUL,
            "The first start would write to these workloads",
        ),
        (Section::Difference, DOUBTFUL, "These deserve a look"),
        (Section::Ineffective, HEADING, "These settings have no effect"),
        (Section::Write, HEADING, "The first start would"),
    ] {
        if findings.lines(section).next().is_some() {
            writeln!(out, "\n{style}{title}:{style:#}")?;
            findings
                .lines(section)
                .try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
        }
    }
    if let count @ 1.. = findings.lines(Section::Deprecation).count() {
        let deprecations = counted(
            count,
            "deprecated spelling still works",
            "deprecated spellings still work",
        );
        writeln!(out, "\n{deprecations}; see --output-format json, or `pintle lint`.")?;
    }
    // Only the end of a failed hook's log is shown, so the last line repeats the first blocker.
    let Some(first) = findings.lines(Section::Blocker).next() else {
        return writeln!(out, "\n{GOOD}Nothing stands in the way of the switch.{GOOD:#}");
    };
    let blockers = counted(findings.lines(Section::Blocker).count(), "thing stands", "things stand");
    let first = printable(first);
    writeln!(
        out,
        "\n{BAD}{blockers} in the way of the switch.{BAD:#} The first: {first}"
    )
}

pub(super) fn json(findings: &Findings, out: &mut impl Write) -> io::Result<()> {
    let lines = |section| findings.lines(section).collect::<Vec<_>>();
    let document = json!({
        "ready": !findings.blocks(),
        "policies": findings.policies,
        "exceptions": findings.exceptions,
        "blockers": lines(Section::Blocker),
        "workloadWrites": lines(Section::Workload),
        "differences": lines(Section::Difference),
        "deprecations": lines(Section::Deprecation),
        "ineffective": lines(Section::Ineffective),
        "otherWrites": lines(Section::Write),
    });
    writeln!(out, "{document:#}")
}
