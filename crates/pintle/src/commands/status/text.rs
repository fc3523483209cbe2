//! Prints the status as text.

use std::io::{self, Write};

use pintle_background::status::{Cause, Health, Objects, Released, State, Summary};
use pintle_value::Value;

use super::overview::{Overview, Row, UnavailableRole};
use crate::output::style::{BAD, DOUBTFUL, GOOD, HEADING, NAME, PLAIN};
use crate::output::table::Table;
use crate::output::{indented, printable};

const NO_CONDITION: &str = "ClusterPolicy and Policy have no Synced condition for `kubectl wait`, unless the chart's \
                            pintle.syncedCondition is true.";

pub(super) fn print(overview: &Overview, namespace: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    tables(&overview.policies, out)?;
    if overview.policies.iter().any(|row| row.lacks_condition) {
        writeln!(out, "{NO_CONDITION}")?;
    }
    for Row { policy, summary, .. } in &overview.policies {
        for Cause {
            state,
            cause,
            remedy,
            objects,
        } in &summary.causes
        {
            let (style, state) = match state {
                State::Failing => (BAD, "failing"),
                State::Conflict => (BAD, "in conflict"),
                State::Pending => (DOUBTFUL, "pending"),
            };
            writeln!(
                out,
                "\n{style}{} {state}{style:#}, of {NAME}{policy}{NAME:#}",
                objects.count
            )?;
            writeln!(out, "  Cause:  {}", indented(cause))?;
            if !remedy.is_empty() {
                writeln!(out, "  Remedy: {}", indented(remedy))?;
            }
            list(objects, out)?;
        }
    }
    for Released {
        by,
        reason,
        time,
        objects,
    } in &overview.released
    {
        let by = printable(&by.to_string()).into_owned();
        writeln!(
            out,
            "\n{HEADING}{} released{HEADING:#} by {NAME}{by}{NAME:#} at {time:.0}",
            objects.count
        )?;
        writeln!(out, "  Cause:  {}", indented(reason))?;
        writeln!(
            out,
            "  Remedy: they are kept and no longer updated; delete those that you do not need"
        )?;
        list(objects, out)?;
    }
    writeln!(out)?;
    for UnavailableRole { role, last_seen } in &overview.down {
        let since = last_seen.map(|time| format!(" since {time:.0}")).unwrap_or_default();
        writeln!(
            out,
            "{BAD}No replica has run the {role} controller{since}.{BAD:#} The above is what it stored last."
        )?;
    }
    match (overview.synced, namespace) {
        _ if overview.policies.is_empty() => writeln!(out, "No policy does background work."),
        (true, Some(namespace)) => {
            writeln!(
                out,
                "{GOOD}Everything in namespace {} is in sync.{GOOD:#}",
                printable(namespace)
            )
        }
        (true, None) => writeln!(out, "{GOOD}Everything is in sync.{GOOD:#}"),
        (false, _) => writeln!(out, "{HEADING}Not in sync:{HEADING:#} {}.", progress(overview)),
    }
}

/// `3 of 204 objects in sync, 201 failing`
pub(super) fn progress(overview: &Overview) -> String {
    let Summary {
        wanted,
        in_sync,
        pending,
        failing,
        conflicts,
        ..
    } = overview.totals();
    let mut parts = vec![format!("{in_sync} of {wanted} objects in sync")];
    for (count, state) in [(pending, "pending"), (failing, "failing"), (conflicts, "in conflict")] {
        if count > 0 {
            parts.push(format!("{count} {state}"));
        }
    }
    let any = |holds: fn(&Summary) -> bool| overview.policies.iter().any(|row| holds(&row.summary));
    let notes = [
        (
            any(|it| it.state == Health::Pending && it.pending == 0),
            "triggers are still to be listed",
        ),
        (any(|it| it.state == Health::Paused), "work is paused"),
        (!overview.down.is_empty(), "Pintle is down"),
    ];
    parts.extend(
        notes
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, note)| note.to_owned()),
    );
    parts.join(", ")
}

fn tables(rows: &[Row], out: &mut impl Write) -> io::Result<()> {
    let mut copies = Table::new(&[
        "POLICY",
        "STATE",
        "WANTED",
        "IN SYNC",
        "PENDING",
        "FAILING",
        "CONFLICTS",
    ]);
    let mut cleanups = Table::new(&["POLICY", "STATE", "LAST RUN", "NEXT RUN", "DELETED", "FAILING"]);
    for Row {
        policy, summary, runs, ..
    } in rows
    {
        let style = match summary.state {
            Health::Synced => GOOD,
            Health::Pending | Health::Paused => DOUBTFUL,
            Health::Failing | Health::Conflict => BAD,
        };
        let first = [(NAME, policy.to_string()), (style, format!("{:?}", summary.state))];
        let Summary {
            wanted,
            in_sync,
            pending,
            failing,
            conflicts,
            ..
        } = summary;
        let count = |count: &usize| (PLAIN, count.to_string());
        let Some(runs) = runs else {
            copies.push(
                first
                    .into_iter()
                    .chain([wanted, in_sync, pending, failing, conflicts].map(count)),
            );
            continue;
        };
        let cell = |value: &Value| match value {
            Value::Null => (PLAIN, "-".to_owned()),
            value => (PLAIN, value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
        };
        let cells = [&runs.last_execution_time, &runs.next_execution_time, &runs.last_deleted].map(cell);
        cleanups.push(first.into_iter().chain(cells).chain([count(failing)]));
    }
    copies.write(out)?;
    cleanups.write(out)
}

fn list(objects: &Objects, out: &mut impl Write) -> io::Result<()> {
    objects
        .ids()
        .try_for_each(|id| writeln!(out, "    {}", indented(&id.to_string())))?;
    match objects.count.saturating_sub(objects.names.len()) {
        0 => Ok(()),
        unnamed => writeln!(
            out,
            "    {unnamed} of kind {}, whose names are not stored",
            printable(&objects.kind)
        ),
    }
}
