//! Turns an argument into files that can be read any number of times.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;
use pintle_value::yaml;
use reqwest::Response;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use super::git::{self, GitOptions};
use super::{Diagnostic, Diagnostics, Manifest, Unparsed};

/// The most bytes taken from one pipe or URL, which are copied to a temporary file.
const MAX_COPIED_BYTES: u64 = 1 << 30;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// A regular file.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// What messages call it.
    pub(crate) name: Arc<str>,
    pub(crate) path: PathBuf,
    /// Whether it was found by searching a folder, and so may well be something that the user did not mean.
    pub(crate) found_in_folder: bool,
    /// Keeps a copy or a clone on disk for as long as a source is in it.
    temporary: Option<Arc<TempDir>>,
}

impl Source {
    /// The file's documents, one in memory at a time.
    pub(crate) fn documents(&self) -> impl Iterator<Item = Result<Unparsed, Box<Diagnostic>>> + Send + use<> {
        let (documents, failure) = match self.open() {
            Ok(reader) => (Some(yaml::documents(BufReader::with_capacity(1 << 16, reader))), None),
            Err(error) => (None, Some(Err(Box::new(Diagnostic::error(self.name.clone(), cannot_read(&error)))))),
        };
        let source = Arc::new(self.clone());
        failure.into_iter().chain(documents.into_iter().flatten().map(move |document| Unparsed::new(&source, document)))
    }

    /// The value of each document that has one.
    pub(crate) fn values(&self, diagnostics: &mut Diagnostics) -> Vec<Manifest> {
        let parsed = self.documents().filter_map(|document| diagnostics.keep(document.and_then(Unparsed::parse)));
        parsed.filter(|manifest| !manifest.value.is_null()).collect()
    }

    /// The Kubernetes objects in the file, with lists opened.
    pub(crate) fn objects(&self, diagnostics: &mut Diagnostics) -> Vec<Manifest> {
        self.values(diagnostics).into_iter().flat_map(|manifest| manifest.into_objects(diagnostics)).collect()
    }

    /// Like [`Source::objects`], but only documents that mention the kind are parsed. Errors are passed over.
    pub(crate) fn objects_of_kind(&self, kind: &str) -> Vec<Manifest> {
        let documents = self.documents().flatten().filter(|document| document.text().contains(kind));
        let objects = documents.flat_map(Unparsed::parse).flat_map(|it| it.into_objects(&mut Diagnostics::default()));
        objects.filter(|object| object.value.kind() == kind).collect()
    }

    /// The whole file, for what is not read as documents.
    pub(crate) fn text(&self) -> anyhow::Result<String> {
        self.open().and_then(io::read_to_string).with_context(|| format!("cannot read {}", self.name))
    }

    /// Like kubectl, this follows a byte-order mark, which PowerShell's `>` writes.
    fn open(&self) -> io::Result<impl Read + Send + use<>> {
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(&self.path)?))
    }

    fn child(&self, relative: &Path) -> Self {
        let name = Path::new(&*self.name).join(relative);
        let name = name.strip_prefix(".").unwrap_or(&name).display().to_string().into();
        Self { name, path: self.path.join(relative), found_in_folder: false, temporary: self.temporary.clone() }
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("{}", cannot_read(.0))]
    Read(#[from] io::Error),
    #[error("cannot download it: {0:#}")]
    Download(anyhow::Error),
    #[error(transparent)]
    Git(#[from] git::Error),
    #[error("it is larger than the limit of {} GiB for a pipe or a URL", MAX_COPIED_BYTES >> 30)]
    TooLarge,
}

fn cannot_read(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file or folder".into(),
        _ => format!("cannot read it: {error}"),
    }
}

/// Resolves arguments: `-`, a file, a folder, the URL of a file, or the URL of a Git repository.
#[derive(Clone, Debug, Default)]
pub(crate) struct Finder {
    git: GitOptions,
    /// The folder that relative paths start from, when it is not the working one.
    base: Option<Source>,
}

impl Finder {
    pub(crate) fn new(git: GitOptions) -> Self {
        Self { git, base: None }
    }

    /// Resolves the paths that are written in a file.
    pub(crate) fn beside(file: &Source) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        let name = parent(Path::new(&*file.name)).display().to_string().into();
        Self { git: GitOptions::default(), base: Some(Source { name, path: parent(&file.path), ..file.clone() }) }
    }

    /// The files that the arguments name. A folder gives its YAML and JSON files at any depth, but for hidden ones.
    pub(crate) fn files(&self, arguments: &[impl AsRef<str>], diagnostics: &mut Diagnostics) -> Vec<Source> {
        let is_manifest =
            |path: &Path| path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
        let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        arguments
            .iter()
            .flat_map(|argument| self.search(argument.as_ref(), is_shown, is_manifest, diagnostics))
            .collect()
    }

    /// Like [`Finder::files`], but a folder gives the files of this name, hidden or not.
    pub(crate) fn files_named(&self, arguments: &[String], name: &str, diagnostics: &mut Diagnostics) -> Vec<Source> {
        let enter = |entry: &DirEntry| entry.file_name() != ".git";
        arguments
            .iter()
            .flat_map(|argument| self.search(argument, enter, |path| path.ends_with(name), diagnostics))
            .collect()
    }

    /// The Kubernetes objects in all the files that the arguments name.
    pub(crate) fn objects(&self, arguments: &[impl AsRef<str>], diagnostics: &mut Diagnostics) -> Vec<Manifest> {
        self.files(arguments, diagnostics).iter().flat_map(|source| source.objects(diagnostics)).collect()
    }

    /// Each document of the files that the arguments name, as one of the kinds in [`super::files`].
    pub(crate) fn read<T: DeserializeOwned>(
        &self,
        arguments: &[impl AsRef<str>],
        diagnostics: &mut Diagnostics,
    ) -> Vec<T> {
        let files = self.files(arguments, diagnostics);
        let documents: Vec<_> = files.iter().flat_map(|source| source.values(diagnostics)).collect();
        documents.iter().filter_map(|document| document.read(diagnostics)).collect()
    }

    fn search(
        &self,
        argument: &str,
        enter: impl Fn(&DirEntry) -> bool,
        wanted: impl Fn(&Path) -> bool,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Source> {
        let Some(root) = diagnostics.keep(self.resolve(argument)) else { return Vec::new() };
        if !root.path.is_dir() {
            return vec![root];
        }
        let mut found = Vec::new();
        let walk = WalkDir::new(&root.path).min_depth(1).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(enter) {
            let child = |path: &Path| root.child(path.strip_prefix(&root.path).unwrap_or(path));
            match entry {
                Ok(entry) if entry.file_type().is_file() && wanted(entry.path()) => {
                    found.push(Source { found_in_folder: true, ..child(entry.path()) });
                }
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
            None => Source { name: argument.into(), path: argument.into(), found_in_folder: false, temporary: None },
        };
        let is_url =
            ["http://", "https://", "ssh://", "file://", "git@"].iter().any(|start| argument.starts_with(start));
        let name: Arc<str> = match argument {
            "-" => "<stdin>".into(),
            _ if is_url => git::without_credentials(argument).into(),
            _ => local.name.clone(),
        };
        let resolved = match argument {
            "-" => copy(io::stdin(), &name),
            _ if is_url => self.fetch(argument, &name),
            _ => match fs::metadata(&local.path) {
                Ok(metadata) if metadata.is_file() || metadata.is_dir() => Ok(local),
                _ => File::open(&local.path).map_err(Error::from).and_then(|pipe| copy(pipe, &name)),
            },
        };
        resolved.map_err(|error| Box::new(Diagnostic::error(name, error)))
    }

    fn fetch(&self, url: &str, name: &Arc<str>) -> Result<Source, Error> {
        let path = url.split(['?', '#']).next().unwrap_or(url);
        let names_file = [".yaml", ".yml", ".json"].iter().any(|extension| path.ends_with(extension));
        if names_file && url.starts_with("http") && !self.git.is_asked_for(url) {
            return temporary_file(name, |file| download(url, file));
        }
        let folder = tempfile::tempdir()?;
        let path = git::clone(url, &self.git, folder.path())?;
        fs::metadata(&path)?;
        Ok(Source { name: name.clone(), path, found_in_folder: false, temporary: Some(Arc::new(folder)) })
    }
}

fn download(url: &str, file: &mut File) -> Result<u64, Error> {
    let failed = |error: reqwest::Error| Error::Download(error.without_url().into());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = reqwest::Client::builder().timeout(DOWNLOAD_TIMEOUT).build().map_err(failed)?;
        let mut response = client.get(url).send().await.and_then(Response::error_for_status).map_err(failed)?;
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
    Ok(Source { name: name.clone(), path, found_in_folder: false, temporary: Some(Arc::new(folder)) })
}
