//! Writes the objects that a run leaves behind, for `--output` and `--stdin`.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use pintle_background::labelled_objects;
use pintle_engine::{Effect, Status};
use pintle_files::Policies;
use pintle_policy::Phase;
use pintle_value::Value;

use super::args;
use super::evaluate::Evaluated;
use crate::output::{Spool, sorted_yaml};

pub(super) struct Manifests {
    /// Whether any policy mutates. If so every resource is written, changed or not, so that the output is complete.
    mutating: bool,
    destination: Destination,
}

enum Destination {
    /// A file, or else standard output. It is written at the end, so the file may also be an input.
    Stream(Option<PathBuf>, Spool),
    /// A folder, and the files in it that this run has already written to.
    Folder(PathBuf, HashSet<PathBuf>),
}

impl Manifests {
    pub(super) fn new(args: &args::Output, policies: &Policies) -> anyhow::Result<Option<Self>> {
        if !args.writes_resources() {
            return Ok(None);
        }
        let destination = match args.folder() {
            Some(folder) => {
                fs::create_dir_all(folder).with_context(|| cannot_write(folder))?;
                Destination::Folder(folder.clone(), HashSet::new())
            }
            None => Destination::Stream(args.file().cloned(), Spool::default()),
        };
        let mutating = args.stdin
            || policies
                .set
                .entries()
                .iter()
                .any(|entry| entry.rule.action.phase() == Phase::Mutate);
        Ok(Some(Self { mutating, destination }))
    }

    pub(super) fn add(&mut self, evaluated: &Evaluated) -> anyhow::Result<()> {
        // A JSON document has no name, and takes that of the last policy that mutated it.
        let responses = &evaluated.object_results.responses;
        let name = match responses.iter().rfind(|response| response.phase == Phase::Mutate) {
            Some(response) if evaluated.resource.is_null() => &response.policy.id.name,
            _ => evaluated.resource.name(),
        };
        if self.mutating {
            self.write(name, "mutated", &evaluated.object_results.object)?;
        }
        for outcome in evaluated.object_results.outcomes() {
            if let Effect::Target(target) = &outcome.verdict.effect
                && outcome.status() == Status::Pass
            {
                self.write(name, "mutated", &target.after)?;
            }
            for object in &labelled_objects(outcome, &evaluated.resource) {
                self.write(&outcome.policy.id.name, "generated", object)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, name: &str, suffix: &str, object: &Value) -> anyhow::Result<()> {
        let document = format!("{}\n---\n\n", sorted_yaml(object));
        match &mut self.destination {
            Destination::Stream(_, spool) => Ok(spool.write_all(document.as_bytes())?),
            Destination::Folder(folder, started) => {
                // A name is the user's text, and must not lead out of the folder.
                let path = folder.join(format!("{}-{suffix}.yaml", name.replace(['/', '\\', '\0'], "_")));
                let is_first = started.insert(path.clone());
                let file = private_file().truncate(is_first).append(!is_first).open(&path);
                file.and_then(|mut file| file.write_all(document.as_bytes()))
                    .with_context(|| cannot_write(&path))
            }
        }
    }

    pub(super) fn finish(self) -> anyhow::Result<()> {
        match self.destination {
            Destination::Stream(None, mut spool) => Ok(spool.drain_into(&mut io::stdout())?),
            Destination::Stream(Some(path), mut spool) => {
                let file = path
                    .parent()
                    .map_or(Ok(()), fs::create_dir_all)
                    .and_then(|()| private_file().truncate(true).open(&path));
                file.and_then(|mut file| spool.drain_into(&mut file))
                    .with_context(|| cannot_write(&path))
            }
            Destination::Folder(..) => Ok(()),
        }
    }
}

/// The objects may be Secrets.
fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.create(true).write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
