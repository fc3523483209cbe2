//! `pintle fix`

mod policy;
mod test;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use pintle_value::yaml::{self, Document};
use pintle_value::{Path, Value};

use crate::input::{Diagnostics, Finder, Source};
use crate::output::{self, diagnostics, diff, printable};

/// Replace old spellings in policies and tests with the current ones
///
/// Prints the changes as a diff, and with --save makes them. Documents that need none keep their text.
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Write the changes to the files
    #[arg(long, global = true)]
    save: bool,
    /// Also rewrite a document whose comments would be lost
    #[arg(long, global = true)]
    force: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Fix ClusterPolicies and Policies
    Policy {
        /// Files or folders
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
    },
    /// Fix tests
    Test {
        /// Files or folders
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<String>,
        /// The name of the test files
        #[arg(short, long, default_value = "kyverno-test.yaml", value_name = "NAME")]
        file_name: String,
        /// Also merge the results that differ only in their resources
        #[arg(long)]
        compress: bool,
    },
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut found = Diagnostics::default();
    let files = match &args.command {
        Command::Policy { paths } => Finder::default().files(paths, &mut found),
        Command::Test { paths, file_name, .. } => Finder::default().files_named(paths, file_name, &mut found),
    };
    for file in files {
        fix_file(&file, &args, &mut found)?;
    }
    diagnostics::check(&found)?;
    Ok(ExitCode::SUCCESS)
}

fn fix_file(file: &Source, args: &Args, found: &mut Diagnostics) -> anyhow::Result<()> {
    let mut changes = Vec::new();
    for document in file.values(found) {
        let mut fixed = document.value.clone();
        match args.command {
            Command::Policy { .. } => policy::fix(&mut fixed),
            Command::Test { compress, .. } => test::fix(&mut fixed, compress),
        }
        if fixed == document.value {
            continue;
        }
        if args.save && !args.force && has_comments(&document.origin.document, &document.value) {
            let error = document.origin.error(&Path::root(), "saving this document would drop its comments");
            found.push(error.hint(Some("make the changes by hand, or pass --force")));
        } else {
            changes.push((document.origin.document, fixed));
        }
    }
    if changes.is_empty() {
        return Ok(());
    }
    let old = file.text()?;
    let new = changes.iter().rev().fold(old.clone(), |text, (document, fixed)| replace(&text, document, fixed));
    write!(
        output::stdout(),
        "{}",
        printable(&diff::unified((&file.name, &old), (&file.name, &new)).replace("\r\n", "\n"))
    )?;
    if args.save {
        save(&file.path, &new).with_context(|| format!("cannot write {}", file.name))?;
    }
    Ok(())
}

/// Whether the text has a `#` that is not part of the value.
fn has_comments(document: &Document, value: &Value) -> bool {
    document.text().matches('#').count() > value.to_string().matches('#').count()
}

/// Puts a value in place of one document of a file, keeping its marker, its line endings, and JSON as JSON.
fn replace(file: &str, document: &Document, value: &Value) -> String {
    let old = document.text();
    let mut new = match old.trim_start().chars().next() {
        Some('{') => format!("{value:#}\n"),
        _ if old.starts_with("---") => format!("---\n{}", yaml::to_string(value)),
        _ => yaml::to_string(value),
    };
    if old.contains("\r\n") {
        new = new.replace('\n', "\r\n");
    }
    let (lines, before) = (file.split_inclusive('\n'), document.first_line() - 1);
    lines.clone().take(before).chain([new.as_str()]).chain(lines.skip(before + old.lines().count())).collect()
}

/// Replaces the file in one step, so that a failure leaves the old one whole.
fn save(path: &std::path::Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    new.write_all(text.as_bytes())?;
    new.as_file().set_permissions(path.metadata()?.permissions())?;
    new.persist(path).map(drop).map_err(|error| error.error)
}

/// The items of the list under a key, for changing.
fn items_mut<'a>(object: &'a mut Value, key: &str) -> &'a mut [Value] {
    match object.get_mut(key) {
        Some(Value::Array(items)) => items.make_mut(),
        _ => &mut [],
    }
}

/// Moves a value to the place of its new spelling, unless that is already taken.
fn relocate(object: &mut Value, old: &[&str], new: &[&str]) {
    if let Some(value) = object.unset(old).filter(|_| object.at(new).is_none()) {
        object.set(new, value);
    }
}
