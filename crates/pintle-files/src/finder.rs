//! Turns an argument into files.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use walkdir::{DirEntry, WalkDir};

use crate::source::cannot_read;
use crate::{Diagnostic, Diagnostics, GitOptions, Manifest, Source, Watched, download};

/// Resolves arguments: `-`, a file, a folder, the URL of a file or a Git repository, or `oci://` and an artifact.
#[derive(Clone, Debug, Default)]
pub struct Finder {
    git: GitOptions,
    /// The folder that relative paths start from, when it is not the working one.
    base: Option<Source>,
    /// Records every local file and folder that is looked at, for `--watch`.
    watched: Option<Watched>,
}

impl Finder {
    pub fn new(git: GitOptions, watched: Option<Watched>) -> Self {
        Self {
            git,
            base: None,
            watched,
        }
    }

    /// Resolves relative paths from a local folder.
    pub fn within(folder: &Path) -> Self {
        Self {
            base: Some(Source::local(folder)),
            ..Self::default()
        }
    }

    /// Resolves the paths that are written in a file.
    pub fn beside(&self, file: &Source) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        let name = parent(Path::new(&*file.name)).display().to_string().into();
        let base = Some(Source {
            name,
            path: parent(&file.path),
            ..file.clone()
        });
        Self {
            git: GitOptions::default(),
            base,
            watched: self.watched.clone(),
        }
    }

    /// The files that the arguments name. A folder gives its YAML and JSON files at any depth, but for hidden ones.
    pub fn files(&self, arguments: &[impl AsRef<str>], diagnostics: &mut Diagnostics) -> Vec<Source> {
        let is_manifest = |path: &Path| {
            path.extension()
                .is_some_and(|end| end == "yaml" || end == "yml" || end == "json")
        };
        let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        arguments
            .iter()
            .flat_map(|argument| self.search(argument.as_ref(), is_shown, is_manifest, diagnostics))
            .collect()
    }

    /// Like [`Finder::files`], but a folder gives the files of this name, hidden or not.
    pub fn files_named(&self, arguments: &[String], name: &str, diagnostics: &mut Diagnostics) -> Vec<Source> {
        let enter = |entry: &DirEntry| entry.file_name() != ".git";
        arguments
            .iter()
            .flat_map(|argument| self.search(argument, enter, |path| path.ends_with(name), diagnostics))
            .collect()
    }

    /// The Kubernetes objects in all the files that the arguments name.
    pub fn objects(&self, arguments: &[impl AsRef<str>], diagnostics: &mut Diagnostics) -> Vec<Manifest> {
        self.files(arguments, diagnostics)
            .iter()
            .flat_map(|source| source.objects(diagnostics))
            .collect()
    }

    /// Each document of the files that the arguments name, as one of the kinds in [`pintle_api::cli`].
    pub fn read<T: DeserializeOwned>(&self, arguments: &[impl AsRef<str>], diagnostics: &mut Diagnostics) -> Vec<T> {
        let files = self.files(arguments, diagnostics);
        let documents: Vec<_> = files.iter().flat_map(|source| source.values(diagnostics)).collect();
        documents
            .iter()
            .filter_map(|document| document.read(diagnostics))
            .collect()
    }

    fn search(
        &self,
        argument: &str,
        enter: impl Fn(&DirEntry) -> bool,
        wanted: impl Fn(&Path) -> bool,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Source> {
        let Some(root) = diagnostics.keep(self.resolve(argument)) else {
            return Vec::new();
        };
        if !root.path.is_dir() {
            return vec![root];
        }
        let mut found = Vec::new();
        let walk = WalkDir::new(&root.path)
            .min_depth(1)
            .follow_links(true)
            .sort_by_file_name();
        for entry in walk.into_iter().filter_entry(enter) {
            let child = |path: &Path| root.child(path.strip_prefix(&root.path).unwrap_or(path));
            match entry {
                Ok(entry) if entry.file_type().is_file() && wanted(entry.path()) => {
                    self.watch(&root, entry.path());
                    found.push(Source {
                        found_in_folder: true,
                        ..child(entry.path())
                    });
                }
                Ok(entry) if entry.file_type().is_dir() => self.watch(&root, entry.path()),
                Ok(_) => {}
                // A link to a folder above leads to files that are found anyway.
                Err(error) => {
                    if let (Some(path), Some(cause)) = (error.path(), error.io_error())
                        && (wanted(path) || path.is_dir())
                    {
                        diagnostics.push(Diagnostic::error(child(path).name, cannot_read(cause)));
                    }
                }
            }
        }
        found
    }

    fn resolve(&self, argument: &str) -> Result<Source, Box<Diagnostic>> {
        let name: Arc<str>;
        let resolved = if argument == "-" {
            name = "<stdin>".into();
            download::pipe(io::stdin(), &name)
        } else if download::is_url(argument) {
            name = download::without_credentials(argument).into();
            download::url(argument, &name, &self.git)
        } else {
            let local = match &self.base {
                Some(base) => base.child(Path::new(argument)),
                None => Source::local(Path::new(argument)),
            };
            name = local.name.clone();
            self.watch(&local, &local.path);
            open_local(local)
        };
        resolved.map_err(|error| Box::new(Diagnostic::error(name, error)))
    }

    fn watch(&self, within: &Source, path: &Path) {
        if let Some(watched) = &self.watched
            && !within.is_copy()
        {
            watched.add(path);
        }
    }
}

/// A path may also name a pipe, as a shell's `<(command)` does. That can be read only once, so it is copied.
fn open_local(source: Source) -> Result<Source, download::Error> {
    let metadata = fs::metadata(&source.path)?;
    if metadata.is_file() || metadata.is_dir() {
        return Ok(source);
    }
    download::pipe(File::open(&source.path)?, &source.name)
}
