//! `--output`: the files to write, laid out as those that were read.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use pintle_convert::to_yaml;
use pintle_files::{Finder, Source};
use pintle_value::Value;

use super::job::Job;
use super::test_files;
use crate::output::{self, counted, printable};

/// Where the conversion of a file goes in the output folder. With several arguments, each folder keeps its name.
pub(super) fn output_path(argument: &str, source: &Source, has_several: bool) -> PathBuf {
    let name = Path::new(&*source.name);
    let root = Path::new(argument.trim_start_matches("./"));
    let within = match name.strip_prefix(root) {
        _ if argument == "-" => PathBuf::from("policies.yaml"),
        _ if !source.found_in_folder => name.file_name().unwrap_or_default().into(),
        Ok(within) if has_several => Path::new(root.file_name().unwrap_or_default()).join(within),
        Ok(within) => within.into(),
        Err(_) => name.into(),
    };
    within
        .components()
        .filter(|part| matches!(part, Component::Normal(_)))
        .collect::<PathBuf>()
        .with_extension("yaml")
}

#[derive(Default)]
pub(super) struct OutputFolder {
    pub(super) files: BTreeMap<PathBuf, String>,
    /// What could not be carried over from the tests.
    pub(super) notes: Vec<String>,
}

impl OutputFolder {
    pub(super) fn plan(jobs: &[Job], finder: &Finder) -> Self {
        let mut documents = BTreeMap::<&PathBuf, Vec<Value>>::new();
        for job in jobs.iter().filter(|job| job.converted() > 0) {
            documents
                .entry(&job.output_path)
                .or_default()
                .extend(job.documents().cloned());
        }
        let files = documents
            .into_iter()
            .map(|(output_path, documents)| (output_path.clone(), to_yaml(&documents)));
        let mut folder = Self {
            files: files.collect(),
            notes: Vec::new(),
        };
        test_files::convert_all(jobs, finder, &mut folder);
        folder
    }

    /// Writes nothing if a file would be lost.
    pub(super) fn write(&self, root: &Path, force: bool, jobs: &[Job]) -> anyhow::Result<()> {
        let origins = jobs
            .iter()
            .flat_map(|job| job.origin.iter().chain(job.tests.iter().map(|test| &test.origin)));
        let inputs: Vec<_> = origins
            .filter_map(|origin| origin.source.path.canonicalize().ok())
            .collect();
        for (output_path, text) in &self.files {
            let path = root.join(output_path);
            let Ok(existing) = path.canonicalize() else { continue };
            ensure!(
                !inputs.contains(&existing),
                "{} is one of the inputs: choose another folder",
                path.display()
            );
            let is_same = fs::read(&existing).is_ok_and(|content| content == text.as_bytes());
            ensure!(
                force || is_same,
                "{} exists with other content: --force overwrites it",
                path.display()
            );
        }
        for (output_path, text) in &self.files {
            let path = root.join(output_path);
            let write = || {
                path.parent()
                    .map_or(Ok(()), fs::create_dir_all)
                    .and_then(|()| fs::write(&path, text))
            };
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
        let mut out = output::stderr();
        self.notes
            .iter()
            .try_for_each(|note| writeln!(out, "warning: {}", printable(note)))?;
        writeln!(
            out,
            "Wrote {} to {}",
            counted(self.files.len(), "file", "files"),
            root.display()
        )?;
        Ok(())
    }
}
