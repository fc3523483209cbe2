//! A plan as a person reads it.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::Style;
use pintle_background::status::Objects;
use pintle_value::yaml;

use super::forecast::{Change, Forecast};
use super::likeness::{Entry, groups};
use super::survey::Objection;
use crate::output::style::{BAD, DOUBTFUL, GOOD, HEADING, NAME, PLAIN};
use crate::output::{counted, printable};

/// Up to this many entries that are alike are all printed. Of more, one is, with the names of some others.
const FEW: usize = 3;
const NAMES: usize = 5;

pub(super) fn print(forecast: &Forecast, all: bool, out: &mut impl Write) -> io::Result<()> {
    let mut page = Page { out, all };
    page.section((HEADING, "Requested"), &forecast.requested, change)?;
    page.section((HEADING, "Pintle would then"), &forecast.changes, change)?;
    page.section(
        (DOUBTFUL, "These workloads would roll"),
        &forecast.rollouts,
        |out, id| line(out, 2, PLAIN, id),
    )?;
    page.section(
        (DOUBTFUL, "These workloads would roll later"),
        &forecast.held,
        |out, held| line(out, 2, PLAIN, format!("{}: {}", held.object, held.reason)),
    )?;
    page.section(
        (HEADING, "Admission would store these differently"),
        &forecast.mutated,
        change,
    )?;
    page.section(
        (HEADING, "These rules would no longer refuse"),
        &forecast.allowed,
        objection,
    )?;
    page.section(
        (DOUBTFUL, "Admission would allow, and report"),
        &forecast.audited,
        objection,
    )?;
    page.section((BAD, "Admission would refuse"), &forecast.refused, objection)?;
    page.section(
        (BAD, "This background work would fail"),
        &forecast.failures,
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
    if !forecast.missing_rights.is_empty() {
        writeln!(
            out,
            "{BAD}Rights are missing. The plan holds once these are applied:{BAD:#}"
        )?;
        for role in &forecast.missing_rights {
            line(out, 0, PLAIN, format!("---\n{}", yaml::to_string(role)))?;
        }
        writeln!(out)?;
    }
    if forecast.relabelled > 0 {
        writeln!(
            out,
            "Only the marks of origin would change on {}.",
            counted(forecast.relabelled, "copy", "copies")
        )?;
    }
    if forecast.untried > 0 {
        writeln!(
            out,
            "A dry run could not check {}.",
            counted(forecast.untried, "write", "writes")
        )?;
    }
    let totals = forecast.totals().into_iter().filter(|(count, _)| *count > 0);
    match totals
        .map(|(count, what)| format!("{count} {what}"))
        .collect::<Vec<_>>()
        .join(", ")
        .as_str()
    {
        "" if !forecast.gaps.is_empty() => Ok(()),
        "" => writeln!(out, "{GOOD}Nothing else would change.{GOOD:#}"),
        totals => writeln!(out, "{HEADING}Plan:{HEADING:#} {totals}."),
    }
}

struct Page<'a, W> {
    out: &'a mut W,
    all: bool,
}

impl<W: Write> Page<'_, W> {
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
                let (names, more) = (
                    names.collect::<Vec<_>>().join(", "),
                    if rest.len() > NAMES { ", ..." } else { "" },
                );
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
    let hunks = diff.lines().skip(1).map(|text| match text.chars().next() {
        Some('+') => (GOOD, text),
        Some('-') => (BAD, text),
        Some('@') => (PLAIN, " ..."),
        _ => (PLAIN, text),
    });
    hunks
        .into_iter()
        .try_for_each(|(style, text)| line(out, 6, style, text))
}

fn objection<W: Write>(
    out: &mut W,
    Objection {
        object,
        operation,
        by,
        message,
    }: &Objection,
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
