//! Rewrites the documents of a file.

use std::io::Write;
use std::sync::Arc;

use anyhow::Context;
use pintle_files::{Diagnostic, Diagnostics, Manifest, Source};
use pintle_value::yaml::Document;
use pintle_value::{Path, Value, yaml};

use crate::edit;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// The file is not written.
    Preview,
    /// A document whose comments would be lost is reported, and left as it is.
    Save,
    SaveDroppingComments,
}

/// A file's whole text, before and after.
pub struct Rewritten {
    pub old: String,
    pub new: String,
}

/// Applies `fix` to each of a file's `documents`. Gives `None` if that changes nothing.
pub fn rewrite(
    file: &Source,
    documents: Vec<Manifest>,
    fix: impl Fn(&mut Value),
    mode: Mode,
    found: &mut Diagnostics,
) -> anyhow::Result<Option<Rewritten>> {
    let mut changes = Vec::new();
    for Manifest { value, origin } in documents {
        let mut fixed = value.clone();
        fix(&mut fixed);
        if fixed == value {
            continue;
        }
        let text = origin.document.text().replace("\r\n", "\n");
        match edit::edit(&text, &value, &fixed) {
            Some(edited) => changes.push((origin.document, edited)),
            None if mode == Mode::Save && edit::comments(&text) > 0 => {
                let error = origin.error(&Path::root(), "this document cannot be fixed without dropping comments");
                let hint = "make the changes by hand, or run `pintle fix` with --save --force";
                found.push(error.hint(Some(hint)));
            }
            None => changes.push((origin.document, written_anew(&text, &fixed))),
        }
    }
    if changes.is_empty() {
        return Ok(None);
    }
    if mode != Mode::Preview && file.is_copy() {
        found.push(Diagnostic::error(
            file.name.clone(),
            "only a local file can be fixed in place",
        ));
        return Ok(None);
    }
    let old = file.text()?;
    let new = replace_documents(&old, changes);
    let new = new.with_context(|| format!("{} changed while it was being fixed", file.name))?;
    if mode != Mode::Preview {
        save(&file.path, &new).with_context(|| format!("cannot write {}", file.name))?;
    }
    Ok(Some(Rewritten { old, new }))
}

/// Puts each document's new text in its place, in the order of the file. Gives `None` if one is no longer there.
fn replace_documents(file: &str, changes: Vec<(Arc<Document>, String)>) -> Option<String> {
    let lines: Vec<_> = file.split_inclusive('\n').collect();
    let mut new = String::new();
    let mut next_line = 0;
    for (document, text) in changes {
        let start = document.first_line() - 1;
        let end = start + document.text().lines().count();
        if lines.get(start..end)?.concat().trim_end() != document.text().trim_end() {
            return None;
        }
        new += &lines.get(next_line..start)?.concat();
        if document.text().contains("\r\n") {
            new += &text.replace('\n', "\r\n");
        } else {
            new += &text;
        }
        next_line = end;
    }
    Some(new + &lines.get(next_line..)?.concat())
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
