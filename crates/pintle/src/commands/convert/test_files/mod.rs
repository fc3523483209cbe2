//! The `kyverno-test.yaml` beside a policy: its resources take part in the check, and it is converted too.

mod converter;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pintle_files::{Diagnostics, Finder, Manifest, Source};
use pintle_value::{Value, yaml};

use self::converter::Converter;
use super::folder::OutputFolder;
use super::job::Job;
use crate::commands::test;

const NAME: &str = "kyverno-test.yaml";

fn files_of(test: &Manifest, field: &str, finder: &Finder) -> Vec<Source> {
    let paths: Vec<_> = test.value[field].items().iter().map(Value::text).collect();
    finder
        .beside(&test.origin.source)
        .files(&paths, &mut Diagnostics::default())
}

fn is_in_test_folder(path: &Path) -> bool {
    path.parent().is_some_and(|parent| parent.ends_with(".kyverno-test"))
}

fn is_same_file(one: &Source, other: &Source) -> bool {
    one.path
        .canonicalize()
        .is_ok_and(|path| other.path.canonicalize().is_ok_and(|other| path == other))
}

/// The tests in a policy's folder, or in its `.kyverno-test`, that name its file.
pub(super) fn beside(policy: &Source, finder: &Finder) -> Vec<Manifest> {
    let ignored = &mut Diagnostics::default();
    let files = finder
        .beside(policy)
        .files(&[NAME.to_owned(), format!(".kyverno-test/{NAME}")], ignored);
    let tests = files.iter().flat_map(|file| file.values(&mut Diagnostics::default()));
    tests
        .filter(|test| {
            files_of(test, "policies", finder)
                .iter()
                .any(|file| is_same_file(file, policy))
        })
        .collect()
}

pub(super) fn resources(test: &Manifest, finder: &Finder) -> Vec<Value> {
    let case = test::load(test, finder);
    case.iter()
        .flat_map(|case| case.objects().chain(case.offline.stored.iter()))
        .cloned()
        .collect()
}

pub(super) fn convert_all(jobs: &[Job], finder: &Finder, folder: &mut OutputFolder) {
    let mut by_path = BTreeMap::<PathBuf, Vec<(&Manifest, Vec<&Job>)>>::new();
    for (job, test) in jobs
        .iter()
        .filter(|job| job.converted() > 0)
        .flat_map(|job| job.tests.iter().map(move |it| (job, it)))
    {
        let is_nested = is_in_test_folder(&test.origin.source.path);
        let output_path = job
            .output_path
            .with_file_name(if is_nested { ".kyverno-test" } else { "" })
            .join(NAME);
        let tests = by_path.entry(output_path).or_default();
        match tests
            .iter_mut()
            .find(|(known, _)| known.value == test.value && is_same_file(&known.origin.source, &test.origin.source))
        {
            Some((_, sharers)) => sharers.push(job),
            None => tests.push((test, vec![job])),
        }
    }
    for (output_path, tests) in by_path {
        let converted = tests.iter().filter_map(|(test, jobs)| {
            Converter {
                test,
                jobs,
                finder,
                output_path: &output_path,
                folder,
            }
            .convert()
        });
        let text = converted
            .map(|test| yaml::to_string(&test))
            .collect::<Vec<_>>()
            .join("---\n");
        if !text.is_empty() {
            folder.files.insert(output_path, text);
        }
    }
}
