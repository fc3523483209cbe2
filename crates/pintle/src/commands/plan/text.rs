//! A plan as a person reads it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::Style;
use pintle_value::yaml;

use super::forecast::{Change, Forecast};
use super::survey::Objection;
use crate::output::printable;
use crate::output::style::{BAD, DOUBTFUL, GOOD, HEADING, NAME, PLAIN};

pub(super) fn print(forecast: &Forecast, out: &mut impl Write) -> io::Result<()> {
    section(out, (HEADING, "Requested"), &forecast.requested, change)?;
    section(out, (HEADING, "Pintle would then"), &forecast.changes, change)?;
    section(out, (DOUBTFUL, "These workloads would roll"), &forecast.rollouts, |out, id| line(out, 2, PLAIN, id))?;
    section(out, (HEADING, "Admission would store these differently"), &forecast.mutated, change)?;
    section(out, (HEADING, "These rules would no longer refuse"), &forecast.allowed, objection)?;
    section(out, (DOUBTFUL, "Admission would allow, and report"), &forecast.audited, objection)?;
    section(out, (BAD, "Admission would refuse"), &forecast.refused, objection)?;
    section(out, (BAD, "This background work would fail"), &forecast.failures, |out, failure| {
        let trigger = failure.trigger.as_ref().map(|trigger| format!(" for {trigger}")).unwrap_or_default();
        line(out, 2, NAME, format!("{}{trigger}", failure.policy))?;
        line(out, 6, PLAIN, &failure.message)
    })?;
    let title = "Rights are missing. The plan holds once these are applied";
    section(out, (BAD, title), &forecast.missing_rights, |out, role| {
        line(out, 0, PLAIN, format!("---\n{}", yaml::to_string(role)))
    })?;
    let totals = forecast.totals().into_iter().filter(|(count, _)| *count > 0);
    match totals.map(|(count, what)| format!("{count} {what}")).collect::<Vec<_>>().join(", ").as_str() {
        "" if !forecast.gaps.is_empty() => Ok(()),
        "" => writeln!(out, "{GOOD}Nothing else would change.{GOOD:#}"),
        totals => writeln!(out, "{HEADING}Plan:{HEADING:#} {totals}."),
    }
}

/// Prints nothing if there are no items.
fn section<W: Write, T>(
    out: &mut W,
    (style, title): (Style, &str),
    items: impl IntoIterator<Item = T>,
    print: impl Fn(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    let mut items = items.into_iter().peekable();
    if items.peek().is_none() {
        return Ok(());
    }
    writeln!(out, "{style}{title}:{style:#}")?;
    items.try_for_each(|item| print(out, item))?;
    writeln!(out)
}

fn change<W: Write>(out: &mut W, Change { action, object, by, diff }: &Change) -> io::Result<()> {
    line(out, 2, NAME, format!("{action} {object}{}", causes(by)))?;
    let hunks = diff.lines().skip(1).map(|text| match text.chars().next() {
        Some('+') => (GOOD, text),
        Some('-') => (BAD, text),
        Some('@') => (PLAIN, " ..."),
        _ => (PLAIN, text),
    });
    hunks.into_iter().try_for_each(|(style, text)| line(out, 6, style, text))
}

fn objection<W: Write>(out: &mut W, Objection { object, operation, by, message }: &Objection) -> io::Result<()> {
    line(out, 2, NAME, format!("{} {object}{}", operation.to_lowercase(), causes(&by.iter().cloned().collect())))?;
    line(out, 6, PLAIN, message)
}

fn causes(by: &BTreeSet<String>) -> String {
    if by.is_empty() { String::new() } else { format!(" (by {})", Vec::from_iter(by.iter().cloned()).join(", ")) }
}

/// Indents every line of a text, so that none can pass for a heading.
fn line(out: &mut impl Write, indent: usize, style: Style, text: impl ToString) -> io::Result<()> {
    printable(&text.to_string()).lines().try_for_each(|line| writeln!(out, "{:indent$}{style}{line}{style:#}", ""))
}
