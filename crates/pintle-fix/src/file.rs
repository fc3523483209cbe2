//! Rewrites the documents of a file, for `pintle fix` and `pintle lint --fix`.

use std::io::Write;

use anyhow::Context;
use pintle_files::{Diagnostic, Diagnostics, Manifest, Source};
use pintle_value::{Path, Value, yaml};

use super::edit;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Saving {
    Not,
    /// A document whose comments would be lost is reported, and left as it is.
    KeepingComments,
    AtAnyCost,
}

/// Gives the file's old and new text, if `fix` changes any of its `documents`.
pub(crate) fn rewrite(
    file: &Source,
    documents: Vec<Manifest>,
    fix: impl Fn(&mut Value),
    saving: Saving,
    found: &mut Diagnostics,
) -> anyhow::Result<Option<[String; 2]>> {
    let mut changes = Vec::new();
    for Manifest { value, origin } in documents {
        let mut fixed = value.clone();
        fix(&mut fixed);
        if fixed == value {
            continue;
        }
        let text = origin.document.text().replace("\r\n", "\n");
        let edited = edit::edit(&text, &value, &fixed);
        if edited.is_none() && saving == Saving::KeepingComments && edit::comments(&text) > 0 {
            let error = origin.error(&Path::root(), "this document cannot be fixed without dropping comments");
            found.push(error.hint(Some(
                "make the changes by hand, or run `pintle fix` with --save --force",
            )));
        } else {
            changes.push((edited.unwrap_or_else(|| written_anew(&text, &fixed)), origin.document));
        }
    }
    if changes.is_empty() {
        return Ok(None);
    }
    if saving != Saving::Not && file.is_copy() {
        found.push(Diagnostic::error(
            file.name.clone(),
            "only a local file can be fixed in place",
        ));
        return Ok(None);
    }
    let old = file.text()?;
    let mut lines: Vec<_> = old.split_inclusive('\n').map(String::from).collect();
    for (text, document) in changes.into_iter().rev() {
        let start = document.first_line() - 1;
        let end = start + document.text().lines().count();
        let is_as_read = lines
            .get(start..end)
            .is_some_and(|it| it.concat().trim_end() == document.text().trim_end());
        anyhow::ensure!(is_as_read, "{} changed while it was being fixed", file.name);
        lines.splice(
            start..end,
            [if document.text().contains("\r\n") {
                text.replace('\n', "\r\n")
            } else {
                text
            }],
        );
    }
    let new = lines.concat();
    if saving != Saving::Not {
        save(&file.path, &new).with_context(|| format!("cannot write {}", file.name))?;
    }
    Ok(Some([old, new]))
}

/// A document without its layout. It keeps its marker, and JSON stays JSON.
fn written_anew(old: &str, value: &Value) -> String {
    match old.trim_start().chars().next() {
        Some('{') => format!("{value:#}\n"),
        _ if old.starts_with("---") => format!("---\n{}", yaml::to_string(value)),
        _ => yaml::to_string(value),
    }
}

/// Replaces the file in one step, so that a failure leaves the old one whole.
fn save(path: &std::path::Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(path.metadata()?.permissions())?;
    new.persist(path).map(drop).map_err(|error| error.error)
}
