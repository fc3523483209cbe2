//! The flags about reports.

use std::time::Duration;

use pintle_engine::Status;
use pintle_policy::{Kind, Phase};
use pintle_reports::{Format, Options};

use crate::commands::flags::duration;

#[derive(Debug, clap::Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Reporting {
    /// The kinds of rule whose results are reported
    #[arg(long, value_parser = phases, default_value = "validate,mutate,mutateExisting,generate,imageVerify")]
    enable_reporting: Box<[Phase]>,
    /// The results that reports keep
    #[arg(long, value_parser = statuses, default_value = "pass,fail,error,warn,skip")]
    allowed_results: Box<[Status]>,
    /// Write reports at all
    #[arg(long, default_value = "true")]
    policy_reports: bool,
    /// The same as --policyReports
    #[arg(long, default_value = "true")]
    aggregate_reports: bool,
    /// Write openreports.io reports in place of wgpolicyk8s.io ones
    #[arg(long)]
    openreports_enabled: bool,
    /// Report results from admission
    #[arg(long, default_value = "true")]
    admission_reports: bool,
    /// The most results from admission and background work that may wait to be written
    #[arg(long, default_value = "10000")]
    max_admission_reports: usize,
    /// Scan stored objects
    #[arg(long, default_value = "true")]
    background_scan: bool,
    /// How often everything is scanned again, for rules that read outside data
    #[arg(long, value_parser = duration, default_value = "1h")]
    background_scan_interval: Duration,
    /// How many objects of a kind are evaluated at once by rules that make calls
    #[arg(long, default_value = "2")]
    background_scan_workers: usize,
    /// Also scan what the ConfigMap's resourceFilters names
    #[arg(long, default_value = "true")]
    skip_resource_filters: bool,
    /// Report on ValidatingAdmissionPolicies labelled reports.kyverno.io/enabled
    #[arg(long, default_value = "true")]
    validating_admission_policy_reports: bool,
    /// Report on MutatingAdmissionPolicies labelled reports.kyverno.io/enabled
    #[arg(long)]
    mutating_admission_policy_reports: bool,
}

impl Reporting {
    /// `None` if no reports are wanted.
    pub(super) fn options(&self) -> Option<Options> {
        (self.policy_reports && self.aggregate_reports).then(|| Options {
            format: if self.openreports_enabled {
                Format::OpenReports
            } else {
                Format::WorkingGroup
            },
            phases: self.enable_reporting.to_vec(),
            statuses: self.allowed_results.to_vec(),
            admission: self.admission_reports,
            capacity: self.max_admission_reports,
            scan: self.background_scan,
            scan_interval: self.background_scan_interval,
            scan_workers: self.background_scan_workers,
            scan_filters: !self.skip_resource_filters,
        })
    }

    /// Kubernetes' own kinds of policy that are reported on.
    pub(super) fn native_kinds(&self) -> impl Iterator<Item = Kind> {
        let switches = [
            ("MutatingAdmissionPolicy", self.mutating_admission_policy_reports),
            ("ValidatingAdmissionPolicy", self.validating_admission_policy_reports),
        ];
        switches
            .into_iter()
            .filter(|(_, is_on)| *is_on)
            .filter_map(|(name, _)| Kind::named(name))
    }
}

fn phases(list: &str) -> Result<Box<[Phase]>, String> {
    words(list, |word| match word {
        "validate" => Some(Phase::Validate),
        "mutate" => Some(Phase::Mutate),
        "mutateExisting" => Some(Phase::MutateExisting),
        "generate" => Some(Phase::Generate),
        "imageVerify" => Some(Phase::VerifyImages),
        _ => None,
    })
}

fn statuses(list: &str) -> Result<Box<[Status]>, String> {
    words(list, Status::named)
}

/// Reads a list with commas, which may be empty.
pub(super) fn words<T>(list: &str, read: impl Fn(&str) -> Option<T>) -> Result<Box<[T]>, String> {
    let words = list.split(',').map(str::trim).filter(|word| !word.is_empty());
    words
        .map(|word| read(word).ok_or_else(|| format!("{word:?} is not one of the values in this flag's default")))
        .collect()
}
