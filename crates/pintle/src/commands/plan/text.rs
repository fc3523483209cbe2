//! Prints a plan as text.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::Style;
use pintle_background::status::Objects;
use pintle_value::yaml;

use super::admission::Violation;
use super::grouping::{Entry, groups};
use super::report::{Change, Report};
use crate::output::style::{BAD, DOUBTFUL, GOOD, HEADING, NAME, PLAIN};
use crate::output::{counted, printable};

/// A group of up to this many entries is printed whole. Of a larger one, only the first entry and some names are printed.
const FEW: usize = 3;
const NAMES: usize = 5;

pub(super) fn print(report: &Report, all: bool, out: &mut impl Write) -> io::Result<()> {
    let mut printer = Printer { out, all };
    printer.section((HEADING, "Requested"), &report.requested, change)?;
    printer.section((HEADING, "Pintle would then"), &report.changes, change)?;
    printer.section((DOUBTFUL, "These workloads would roll"), &report.rollouts, |out, id| {
        line(out, 2, PLAIN, id)
    })?;
    printer.section(
        (DOUBTFUL, "These workloads would roll later"),
        &report.held,
        |out, held| line(out, 2, PLAIN, format!("{}: {}", held.object, held.reason)),
    )?;
    printer.section(
        (HEADING, "Admission would store these differently"),
        &report.mutated,
        change,
    )?;
    printer.section(
        (HEADING, "These rules would no longer refuse"),
        &report.allowed,
        violation,
    )?;
    printer.section(
        (DOUBTFUL, "Admission would allow, and report"),
        &report.audited,
        violation,
    )?;
    printer.section((BAD, "Admission would refuse"), &report.refused, violation)?;
    printer.section(
        (BAD, "This background work would fail"),
        &report.failures,
        |out, failure| {
            let trigger = failure
                .trigger
                .as_ref()
                .map(|trigger| format!(" for {trigger}"))
                .unwrap_or_default();
            line(out, 2, NAME, format!("{}{trigger}", failure.policy))?;
            line(out, 6, PLAIN, &failure.message)
        },
    )?;
    if !report.missing_permissions.is_empty() {
        writeln!(
            out,
            "{BAD}Permissions are missing. The plan assumes that you add these ClusterRoles:{BAD:#}"
        )?;
        for role in &report.missing_permissions {
            line(out, 0, PLAIN, format!("---\n{}", yaml::to_string(role)))?;
        }
        writeln!(out)?;
    }
    if report.relabelled > 0 {
        writeln!(
            out,
            "Only Pintle's own labels and annotations would change on {}.",
            counted(report.relabelled, "generated resource", "generated resources")
        )?;
    }
    if report.untried > 0 {
        writeln!(
            out,
            "A dry run could not check {}.",
            counted(report.untried, "write", "writes")
        )?;
    }
    let totals = report.totals().into_iter().filter(|(count, _)| *count > 0);
    match totals
        .map(|(count, what)| format!("{count} {what}"))
        .collect::<Vec<_>>()
        .join(", ")
        .as_str()
    {
        "" if !report.gaps.is_empty() => Ok(()),
        "" => writeln!(out, "{GOOD}Nothing else would change.{GOOD:#}"),
        totals => writeln!(out, "{HEADING}Plan:{HEADING:#} {totals}."),
    }
}

struct Printer<'a, W> {
    out: &'a mut W,
    all: bool,
}

impl<W: Write> Printer<'_, W> {
    /// Prints nothing if there are no entries.
    fn section<'e, T: Entry + 'e>(
        &mut self,
        (style, title): (Style, &str),
        entries: impl IntoIterator<Item = &'e T>,
        print: impl Fn(&mut W, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        let groups = groups(entries);
        if groups.is_empty() {
            return Ok(());
        }
        writeln!(self.out, "{style}{title}:{style:#}")?;
        for group in groups {
            let (shown, rest) = group.split_at(if self.all || group.len() <= FEW { group.len() } else { 1 });
            shown.iter().try_for_each(|entry| print(self.out, entry))?;
            if !rest.is_empty() {
                let names = rest
                    .iter()
                    .filter_map(|entry| entry.object())
                    .take(NAMES)
                    .map(Objects::name_of);
                let names = names.collect::<Vec<_>>().join(", ");
                let more = if rest.len() > NAMES { ", ..." } else { "" };
                line(
                    self.out,
                    2,
                    NAME,
                    format!("and {} more like it: {names}{more}", rest.len()),
                )?;
            }
        }
        writeln!(self.out)
    }
}

fn change<W: Write>(
    out: &mut W,
    Change {
        action,
        object,
        by,
        diff,
    }: &Change,
) -> io::Result<()> {
    line(out, 2, NAME, format!("{action} {object}{}", causes(by)))?;
    for text in diff.lines().skip(1) {
        match text.chars().next() {
            Some('+') => line(out, 6, GOOD, text)?,
            Some('-') => line(out, 6, BAD, text)?,
            Some('@') => line(out, 6, PLAIN, " ...")?,
            _ => line(out, 6, PLAIN, text)?,
        }
    }
    Ok(())
}

fn violation<W: Write>(
    out: &mut W,
    Violation {
        object,
        operation,
        by,
        message,
    }: &Violation,
) -> io::Result<()> {
    line(
        out,
        2,
        NAME,
        format!(
            "{} {object}{}",
            operation.to_lowercase(),
            causes(&by.iter().cloned().collect())
        ),
    )?;
    line(out, 6, PLAIN, message)
}

fn causes(by: &BTreeSet<String>) -> String {
    if by.is_empty() {
        String::new()
    } else {
        format!(" (by {})", Vec::from_iter(by.iter().cloned()).join(", "))
    }
}

/// Indents every line of a text, so that none can pass for a heading.
fn line(out: &mut impl Write, indent: usize, style: Style, text: impl ToString) -> io::Result<()> {
    printable(&text.to_string())
        .lines()
        .try_for_each(|line| writeln!(out, "{:indent$}{style}{line}{style:#}", ""))
}
