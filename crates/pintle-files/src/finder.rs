//! Turns an argument into files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pintle_bundle::Registry;
use pintle_value::image::{DEFAULT_REGISTRY, Reference};
use reqwest::Response;
use serde::de::DeserializeOwned;
use walkdir::{DirEntry, WalkDir};

use crate::git::{self, GitOptions};
use crate::source::cannot_read;
use crate::{Diagnostic, Diagnostics, Manifest, Source, Watched};

/// The most bytes taken from one pipe or URL, which are copied to a temporary file.
const MAX_COPIED_BYTES: u64 = 1 << 30;
const OCI: &str = "oci://";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", cannot_read(.0))]
    Read(#[from] io::Error),
    #[error("cannot download it: {0:#}")]
    Download(anyhow::Error),
    #[error("cannot pull it: {0:#}")]
    Pull(anyhow::Error),
    #[error(transparent)]
    Git(#[from] git::Error),
    #[error("it is larger than the limit of {} GiB for a pipe or a URL", MAX_COPIED_BYTES >> 30)]
    TooLarge,
}

/// Resolves arguments: `-`, a file, a folder, the URL of a file or a Git repository, or `oci://` and an artifact.
#[derive(Clone, Debug, Default)]
pub struct Finder {
    git: GitOptions,
    /// The folder that relative paths start from, when it is not the working one.
    base: Option<Source>,
    /// Is told of every local file and folder that is looked at.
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
        let local = match &self.base {
            Some(base) => base.child(Path::new(argument)),
            None => Source {
                name: argument.into(),
                path: argument.into(),
                found_in_folder: false,
                temporary: None,
            },
        };
        let is_url = ["http://", "https://", "ssh://", "file://", "git@", OCI]
            .iter()
            .any(|start| argument.starts_with(start));
        let name: Arc<str> = match argument {
            "-" => "<stdin>".into(),
            _ if is_url => git::without_credentials(argument).into(),
            _ => local.name.clone(),
        };
        if !is_url {
            self.watch(&local, &local.path);
        }
        let resolved = match argument {
            "-" => copy(io::stdin(), &name),
            _ if is_url => self.fetch(argument, &name),
            _ => match fs::metadata(&local.path) {
                Ok(metadata) if metadata.is_file() || metadata.is_dir() => Ok(local),
                _ => File::open(&local.path)
                    .map_err(Error::from)
                    .and_then(|pipe| copy(pipe, &name)),
            },
        };
        resolved.map_err(|error| Box::new(Diagnostic::error(name, error)))
    }

    fn watch(&self, within: &Source, path: &Path) {
        if let (Some(watched), None) = (&self.watched, &within.temporary) {
            watched.add(path);
        }
    }

    fn fetch(&self, url: &str, name: &Arc<str>) -> Result<Source, Error> {
        if let Some(reference) = url.strip_prefix(OCI) {
            return pull(reference, name).map_err(Error::Pull);
        }
        let path = url.split(['?', '#']).next().unwrap_or(url);
        let names_file = [".yaml", ".yml", ".json"]
            .iter()
            .any(|extension| path.ends_with(extension));
        if names_file && url.starts_with("http") && !self.git.is_asked_for(url) {
            return temporary_file(name, |file| download(url, file));
        }
        let folder = tempfile::tempdir()?;
        let path = git::clone(url, &self.git, folder.path())?;
        fs::metadata(&path)?;
        Ok(Source {
            name: name.clone(),
            path,
            found_in_folder: false,
            temporary: Some(Arc::new(folder)),
        })
    }
}

fn pull(reference: &str, name: &Arc<str>) -> anyhow::Result<Source> {
    let (image, folder) = (Reference::parse(reference, DEFAULT_REGISTRY)?, tempfile::tempdir()?);
    Registry::new()?.pull(&image)?.write(folder.path())?;
    let path = folder.path().to_owned();
    Ok(Source {
        name: name.clone(),
        path,
        found_in_folder: false,
        temporary: Some(Arc::new(folder)),
    })
}

fn download(url: &str, file: &mut File) -> Result<u64, Error> {
    let failed = |error: reqwest::Error| Error::Download(error.without_url().into());
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let client = reqwest::Client::builder()
                .timeout(DOWNLOAD_TIMEOUT)
                .build()
                .map_err(failed)?;
            let mut response = client
                .get(url)
                .send()
                .await
                .and_then(Response::error_for_status)
                .map_err(failed)?;
            let mut length = 0;
            while length <= MAX_COPIED_BYTES
                && let Some(chunk) = response.chunk().await.map_err(failed)?
            {
                length += io::copy(&mut &*chunk, file)?;
            }
            Ok(length)
        })
}

fn copy(pipe: impl Read, name: &Arc<str>) -> Result<Source, Error> {
    temporary_file(name, |file| Ok(io::copy(&mut pipe.take(MAX_COPIED_BYTES + 1), file)?))
}

/// `fill` gives the number of bytes that it wrote, and may stop once that is past the limit.
fn temporary_file(name: &Arc<str>, fill: impl FnOnce(&mut File) -> Result<u64, Error>) -> Result<Source, Error> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("input");
    if fill(&mut File::create(&path)?)? > MAX_COPIED_BYTES {
        return Err(Error::TooLarge);
    }
    Ok(Source {
        name: name.clone(),
        path,
        found_in_folder: false,
        temporary: Some(Arc::new(folder)),
    })
}
