//! The files of an artifact, and how they are read from disk and written to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use walkdir::{DirEntry, WalkDir};

/// Contents by relative path, with forward slashes. No path leads out of its folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    /// A file, or the YAML files in a folder that are not hidden. A link that would bring in any of those is refused.
    pub(crate) fn read(root: &Path) -> Result<Self> {
        let mut files = Self::default();
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        if !root.is_dir() {
            let content = fs::read(root).with_context(|| cannot_read(root))?;
            files.insert(&root.file_name().unwrap_or_default().to_string_lossy(), content)?;
            return Ok(files);
        }
        let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_shown) {
            let entry = entry?;
            let parts: Vec<_> = entry
                .path()
                .strip_prefix(root)?
                .iter()
                .map(|part| part.to_string_lossy())
                .collect();
            let path = parts.join("/");
            if entry.file_type().is_file() && is_yaml(&path) {
                files.insert(
                    &path,
                    fs::read(entry.path()).with_context(|| cannot_read(entry.path()))?,
                )?;
            } else if !entry.file_type().is_dir() && (is_yaml(&path) || entry.path().is_dir()) {
                bail!("{path} is a link or a special file, which a bundle cannot hold");
            }
        }
        Ok(files)
    }

    pub(crate) fn insert(&mut self, path: &str, content: Vec<u8>) -> Result<()> {
        let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains('\\');
        ensure!(
            path.split('/').all(is_plain),
            "{path:?} is hidden, or is not a relative path within the bundle"
        );
        ensure!(is_yaml(path), "{path:?} is not a .yaml or .yml file");
        ensure!(
            self.0.insert(path.to_owned(), content).is_none(),
            "{path:?} is there twice"
        );
        Ok(())
    }

    pub(crate) fn remove(&mut self, path: &str) -> Option<Vec<u8>> {
        self.0.remove(path)
    }

    /// Sorted by path.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(path, content)| (path.as_str(), content.as_slice()))
    }

    /// Makes the folder if it is missing, and replaces files of the same names.
    pub fn write(&self, folder: &Path) -> Result<()> {
        for (path, content) in self.iter() {
            let file = folder.join(path);
            let written = file
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&file, content));
            written.with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(())
    }
}

fn is_yaml(path: &str) -> bool {
    path.ends_with(".yaml") || path.ends_with(".yml")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out_of_the_folder() {
        let mut files = Files::default();
        files.insert("a/b.yaml", Vec::new()).unwrap();
        for path in [
            "a/b.yaml",
            "../a.yaml",
            "a/../../b.yaml",
            "/etc/a.yaml",
            ".git/a.yaml",
            "..\\a.yaml",
            "run.sh",
        ] {
            assert!(files.insert(path, Vec::new()).is_err(), "{path}");
        }
    }
}
