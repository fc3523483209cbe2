//! The conversion of one policy, and its check.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use pintle_convert::{Conversion, Options, Unsupported, check, convert, overlaps_safely};
use pintle_diff::{Conclusion, Report};
use pintle_files::{Diagnostic, Finder, Manifest, Origin};
use pintle_policy::{Family, Id, Kind};
use pintle_value::Value;

use super::test_files;
use crate::commands::comparison::ComparisonFlags;
use crate::output::{diagnostics, printable};

/// One policy to convert, and what has become of it.
pub(super) struct Job {
    pub(super) policy: Value,
    /// `None` for a policy from the cluster.
    pub(super) origin: Option<Origin>,
    /// Where its file goes in the output folder.
    pub(super) output_path: PathBuf,
    /// The tests beside it that name its file.
    pub(super) tests: Vec<Manifest>,
    pub(super) conversions: Vec<Conversion>,
    /// The results of the checks, each with the positions of the conversions that it is about.
    reports: Vec<(Vec<usize>, Report)>,
    mutates_twice: bool,
}

fn mutates(conversion: &Conversion) -> bool {
    let mut documents = conversion.result.iter().flat_map(|converted| &converted.documents);
    documents.any(|it| Kind::of(it).is_some_and(|kind| kind.family == Family::Mutating))
}

impl Job {
    pub(super) fn new(policy: Value, origin: Option<Origin>, output_path: PathBuf) -> Self {
        Self {
            policy,
            origin,
            output_path,
            tests: Vec::new(),
            conversions: Vec::new(),
            reports: Vec::new(),
            mutates_twice: false,
        }
    }

    pub(super) fn run(&mut self, options: Options<'_>, resources: &[Value], limit: usize, finder: &Finder) {
        self.tests = self
            .origin
            .iter()
            .flat_map(|origin| test_files::beside(&origin.source, finder))
            .collect();
        let mut exceptions = options.exceptions.to_vec();
        let mut resources = resources.to_vec();
        for test in &self.tests {
            resources.extend(test_files::resources(test, finder));
        }
        exceptions.retain(|exception| pintle_convert::names_policy(exception, &self.policy));
        self.conversions = convert(
            &self.policy,
            Options {
                exceptions: &exceptions,
                ..options
            },
        );

        let search = pintle_diff::Options {
            types: options.types,
            resources: &resources,
            limit,
        };
        for position in 0..self.conversions.len() {
            self.check(vec![position], &exceptions, search);
        }
        // Each mutation sees the changes of those before it.
        if self.mutations().len() > 1 {
            self.check(self.mutations(), &exceptions, search);
        }
        let mutations = self.at(&self.mutations());
        let search = pintle_diff::Options {
            limit: limit / 4,
            ..search
        };
        self.mutates_twice = !mutations.is_empty() && !overlaps_safely(&self.policy, &exceptions, &mutations, search);
    }

    /// The positions of the conversions that mutate.
    fn mutations(&self) -> Vec<usize> {
        let conversions = self.conversions.iter().enumerate();
        conversions
            .filter(|(_, it)| mutates(it))
            .map(|(position, _)| position)
            .collect()
    }

    fn at(&self, positions: &[usize]) -> Vec<&Conversion> {
        positions
            .iter()
            .filter_map(|position| self.conversions.get(*position))
            .collect()
    }

    /// Leaves out these conversions if they differ from their rules.
    fn check(&mut self, positions: Vec<usize>, exceptions: &[Value], search: pintle_diff::Options<'_>) {
        let conversions = self.at(&positions);
        if conversions.iter().any(|conversion| conversion.result.is_err()) {
            return;
        }
        let report = check(&self.policy, exceptions, &conversions, search);
        if let Some(difference) = report.differences.first() {
            let reason = format!("its conversion failed the check: {}", difference.kind);
            positions.iter().for_each(|position| self.leave_out(*position, &reason));
        }
        self.reports.push((positions, report));
    }

    fn leave_out(&mut self, position: usize, reason: &str) {
        if let Some(conversion) = self.conversions.get_mut(position) {
            conversion.result = Err(Unsupported {
                path: None,
                reason: reason.into(),
            });
        }
    }

    pub(super) fn rules(&self) -> usize {
        self.conversions.len()
    }

    pub(super) fn converted(&self) -> usize {
        self.conversions
            .iter()
            .filter(|conversion| conversion.result.is_ok())
            .count()
    }

    /// How many converted rules the check has shown too little about.
    pub(super) fn unchecked(&self) -> usize {
        let is_converted = |position: usize| self.conversions.get(position).is_some_and(|it| it.result.is_ok());
        let incomplete = self
            .reports
            .iter()
            .filter(|(_, report)| report.conclusion() == Conclusion::Incomplete);
        incomplete
            .filter(|(positions, _)| matches!(positions[..], [only] if is_converted(only)))
            .count()
    }

    pub(super) fn documents(&self) -> impl Iterator<Item = &Value> {
        self.conversions
            .iter()
            .flat_map(|conversion| &conversion.result)
            .flat_map(|converted| &converted.documents)
    }

    pub(super) fn print(&self, flags: &ComparisonFlags, out: &mut dyn Write) -> io::Result<()> {
        let id = Id::of(&self.policy).map(|id| id.to_string()).unwrap_or_default();
        for (position, Conversion { rule, path, result }) in self.conversions.iter().enumerate() {
            let title = if rule.is_empty() {
                id.clone()
            } else {
                format!("{id}, rule {rule}")
            };
            match result {
                Ok(converted) => {
                    let names: Vec<_> = converted
                        .documents
                        .iter()
                        .map(|it| format!("{} {}", it.kind(), it.name()))
                        .collect();
                    writeln!(out, "{}", printable(&format!("{title} -> {}", names.join(", "))))?;
                }
                Err(Unsupported { path: within, reason }) => {
                    let field = within.as_ref().unwrap_or(path);
                    let message = format!("{title} is left out: {reason}");
                    let in_cluster = || Diagnostic::error(format!("{id}: {field}"), &message);
                    let error = self
                        .origin
                        .as_ref()
                        .map_or_else(in_cluster, |origin| origin.error_at_key(field, &message));
                    diagnostics::print(&[error].into_iter().collect())?;
                }
            }
            for (_, report) in self.reports.iter().filter(|(positions, _)| *positions == [position]) {
                flags.print(report, out)?;
            }
            for caveat in result.iter().flat_map(|converted| &converted.caveats) {
                writeln!(out, "  note: {}", printable(&caveat.to_string()))?;
            }
        }
        for (_, report) in self.reports.iter().filter(|(positions, _)| positions.len() > 1) {
            writeln!(out, "{}, its mutations together", printable(&id))?;
            flags.print(report, out)?;
        }
        if self.mutates_twice {
            writeln!(
                out,
                "  warning: while both the old and the new policy are installed, objects are mutated twice"
            )?;
        }
        Ok(())
    }
}

/// Of two documents with one name in one file, or in one cluster, the later would replace the earlier.
pub(super) fn leave_out_clashes(jobs: &mut [Job]) {
    let mut owners = HashMap::new();
    for job in jobs {
        let owner = Id::of(&job.policy);
        let mut clashes = Vec::new();
        for (position, conversion) in job.conversions.iter().enumerate() {
            for document in conversion.result.iter().flat_map(|converted| &converted.documents) {
                let name = format!("{} {}/{}", document.kind(), document.namespace(), document.name());
                // Two files may well hold two versions of one policy.
                let (first, rule) = owners.entry(name).or_insert((owner.clone(), conversion.rule.clone()));
                if *first != owner || (*rule != conversion.rule && job.conversions.iter().any(|it| it.rule == *rule)) {
                    let reason = format!(
                        "another rule also becomes {} {}; rename one",
                        document.kind(),
                        document.name()
                    );
                    clashes.push((position, reason));
                }
            }
        }
        clashes
            .iter()
            .for_each(|(position, reason)| job.leave_out(*position, reason));
    }
}
