//! A file that can be read any number of times.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;
use pintle_value::yaml;
use tempfile::TempDir;

use crate::{Diagnostic, Diagnostics, Manifest, Unparsed};

/// A regular file, or a folder of them.
#[derive(Clone, Debug)]
pub struct Source {
    /// What messages call it.
    pub name: Arc<str>,
    pub path: PathBuf,
    /// Whether it was found by searching a folder, and so may well be something that the user did not mean.
    pub found_in_folder: bool,
    /// Keeps a copy or a clone on disk for as long as a source is in it.
    pub(crate) temporary: Option<Arc<TempDir>>,
}

impl Source {
    pub(crate) fn local(path: &Path) -> Self {
        Self {
            name: path.to_string_lossy().into(),
            path: path.to_owned(),
            found_in_folder: false,
            temporary: None,
        }
    }

    /// `path` is within `folder`, which is removed with the last source that is in it.
    pub(crate) fn temporary(name: &Arc<str>, path: PathBuf, folder: TempDir) -> Self {
        Self {
            name: name.clone(),
            path,
            found_in_folder: false,
            temporary: Some(Arc::new(folder)),
        }
    }

    /// The file's documents, one in memory at a time.
    pub fn documents(&self) -> impl Iterator<Item = Result<Unparsed, Box<Diagnostic>>> + Send + use<> {
        let (documents, failure) = match self.open() {
            Ok(reader) => (Some(yaml::documents(BufReader::with_capacity(1 << 16, reader))), None),
            Err(error) => (
                None,
                Some(Err(Box::new(Diagnostic::error(self.name.clone(), cannot_read(&error))))),
            ),
        };
        let source = Arc::new(self.clone());
        let documents = documents.into_iter().flatten();
        let documents = documents.map(move |document| Unparsed::new(&source, document));
        failure.into_iter().chain(documents)
    }

    /// The value of each document that has one.
    pub fn values(&self, diagnostics: &mut Diagnostics) -> Vec<Manifest> {
        let parsed = self
            .documents()
            .filter_map(|document| diagnostics.keep(document.and_then(Unparsed::parse)));
        parsed.filter(|manifest| !manifest.value.is_null()).collect()
    }

    /// The Kubernetes objects in the file, with lists opened.
    pub fn objects(&self, diagnostics: &mut Diagnostics) -> Vec<Manifest> {
        self.values(diagnostics)
            .into_iter()
            .flat_map(|manifest| manifest.into_objects(diagnostics))
            .collect()
    }

    /// Like [`Source::objects`], but only documents that mention the kind are parsed. Errors are passed over.
    pub fn objects_of_kind(&self, kind: &str) -> Vec<Manifest> {
        let documents = self
            .documents()
            .flatten()
            .filter(|document| document.text().contains(kind));
        let objects = documents
            .flat_map(Unparsed::parse)
            .flat_map(|it| it.into_objects(&mut Diagnostics::default()));
        objects.filter(|object| object.value.kind() == kind).collect()
    }

    /// The whole file, for what is not read as documents.
    pub fn text(&self) -> anyhow::Result<String> {
        self.open()
            .and_then(io::read_to_string)
            .with_context(|| format!("cannot read {}", self.name))
    }

    /// Whether it is our own copy of a pipe, a download or a repository, which it would be useless to change.
    pub fn is_copy(&self) -> bool {
        self.temporary.is_some()
    }

    /// Like kubectl, this follows a byte-order mark, which PowerShell's `>` writes.
    fn open(&self) -> io::Result<impl Read + Send + use<>> {
        Ok(DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(File::open(&self.path)?))
    }

    pub(crate) fn child(&self, relative: &Path) -> Self {
        let name = Path::new(&*self.name).join(relative);
        let name = name.display().to_string().replace("/./", "/");
        let name = name.trim_start_matches("./").into();
        Self {
            name,
            path: self.path.join(relative),
            found_in_folder: false,
            temporary: self.temporary.clone(),
        }
    }
}

pub(crate) fn cannot_read(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "there is no such file or folder".into(),
        _ => format!("cannot read it: {error}"),
    }
}
