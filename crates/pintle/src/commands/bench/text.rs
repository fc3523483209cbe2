//! The costs as a table, with what a reader should know of them beneath it.

use std::io::{self, Write};

use anstyle::Style;
use pintle_engine::Status;

use super::baseline::{Change, Comparison, Cost, Figures};
use crate::output::style::{BAD, DOUBTFUL, NAME, PLAIN};
use crate::output::table::Table;
use crate::output::{Finding, counted, printable};

pub(super) fn write(out: &mut dyn Write, figures: &Figures, comparison: Option<&Comparison>) -> io::Result<()> {
    let mut headings = vec!["POLICY", "RULE", "MEAN", "SLOWEST", "ON", "RESULTS"];
    headings.extend(comparison.map(|_| "CHANGE"));
    let mut table = Table::new(&headings);
    let mut changes = comparison.iter().flat_map(|comparison| &comparison.rules);
    for cost in &figures.rules {
        table.push(row(cost).into_iter().chain(changes.next().map(|it| change(it, cost))));
    }
    table.write(out)?;

    let total: u64 = figures
        .rules
        .iter()
        .filter_map(|it| Some(it.mean_nanos? * it.resources as u64))
        .sum();
    let resources = counted(figures.resources, "resource", "resources");
    writeln!(
        out,
        "\nAll rules together take {} a resource, over {resources}.",
        micros(total as f64 / figures.resources as f64)
    )?;
    if figures.rules.iter().any(|cost| cost.mean_nanos.is_none()) {
        writeln!(out, "Rules that call the network are not timed.")?;
    }
    if figures.rules.iter().any(has_errors) {
        writeln!(
            out,
            "{DOUBTFUL}A rule that gave an error was timed only up to it;{DOUBTFUL:#} `pintle apply` shows why."
        )?;
    }
    if !figures.unmatched_policies.is_empty() {
        writeln!(
            out,
            "No resource matches: {}",
            printable(&figures.unmatched_policies.join(", "))
        )?;
    }
    comparison.map_or(Ok(()), |comparison| write_verdict(out, figures, comparison))
}

fn write_verdict(out: &mut dyn Write, figures: &Figures, comparison: &Comparison) -> io::Result<()> {
    if comparison.resources != figures.resources {
        let resources = counted(comparison.resources, "resource", "resources");
        writeln!(
            out,
            "{DOUBTFUL}The baseline was measured on {resources},{DOUBTFUL:#} so the means may differ for that alone."
        )?;
    }
    if !comparison.gone.is_empty() {
        let names: Vec<_> = comparison
            .gone
            .iter()
            .map(|name| Finding::rule_id(&name.policy, &name.rule))
            .collect();
        writeln!(out, "Only in the baseline: {}", printable(&names.join(", ")))?;
    }
    let (style, rules) = match comparison.regressions() {
        0 => (PLAIN, "No rule is".to_owned()),
        count => (BAD, counted(count, "rule is", "rules are")),
    };
    writeln!(
        out,
        "{style}{rules} more than {}% slower than the baseline.{style:#}",
        comparison.threshold_percent
    )
}

fn row(cost: &Cost) -> [(Style, String); 6] {
    let time = |nanos: Option<u64>| (PLAIN, nanos.map_or("-".into(), |nanos| micros(nanos as f64)));
    let counts = cost.results.entries().filter(|(_, count)| count.as_i64() > Some(0));
    let results: Vec<_> = counts.map(|(status, count)| format!("{count} {status}")).collect();
    [
        (NAME, cost.policy.to_string()),
        (NAME, cost.rule.to_string()),
        time(cost.mean_nanos),
        time(cost.slowest_nanos),
        (PLAIN, cost.slowest_resource.as_deref().unwrap_or("-").to_owned()),
        (if has_errors(cost) { DOUBTFUL } else { PLAIN }, results.join(", ")),
    ]
}

fn change(change: &Change, cost: &Cost) -> (Style, String) {
    match change.percent {
        Some(percent) if change.regressed => (BAD, format!("{percent:+.1}% too slow")),
        Some(percent) => (PLAIN, format!("{percent:+.1}%")),
        None => (PLAIN, cost.mean_nanos.map_or("-", |_| "new").to_owned()),
    }
}

fn has_errors(cost: &Cost) -> bool {
    cost.results[Status::Error.as_str()].as_i64() > Some(0)
}

/// One unit for all, so that a column can be read at a glance.
fn micros(nanos: f64) -> String {
    format!("{:.1} µs", nanos / 1000.0)
}
