//! What `pintle cel` and `pintle jp query` share: expressions and documents in, results out.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::bail;
use pintle_files::{Diagnostic, Diagnostics, Finder};
use pintle_value::Value;

use crate::output::{self, Syntax, diagnostics, printable, sorted};

/// Compiles the text that was read from a file of that name.
pub(super) trait Compile<E>: Fn(Arc<str>, &str) -> Result<E, Box<Diagnostic>> {}

impl<E, F: Fn(Arc<str>, &str) -> Result<E, Box<Diagnostic>>> Compile<E> for F {}

#[derive(clap::Args)]
pub(crate) struct Query {
    /// The expressions; by default, one is read from standard input
    expressions: Vec<String>,
    /// The document; by default, standard input
    #[arg(short, long, value_name = "FILE")]
    input: Option<String>,
    /// Files that each hold an expression
    #[arg(short, long, value_delimiter = ',', value_name = "FILE")]
    query: Vec<String>,
    /// Print JSON on one line
    #[arg(short, long)]
    compact: bool,
    /// Print a string without quotes
    #[arg(short, long)]
    unquoted: bool,
}

impl Query {
    /// Prints the result of each expression on each document.
    pub(super) fn run<E>(
        self,
        compile: impl Compile<E>,
        evaluate: impl Fn(&E, &Value) -> anyhow::Result<Value>,
    ) -> anyhow::Result<()> {
        if self.input.is_none() && self.expressions.is_empty() && self.query.is_empty() {
            bail!("at least one query or input object is required");
        }
        let expressions = expressions(self.expressions, self.query, compile)?;
        let mut out = output::stdout_as(Syntax::Json);
        for document in documents(self.input.as_deref().unwrap_or("-"))? {
            for (text, expression) in &expressions {
                let result = evaluate(expression, &document)?;
                writeln!(output::stdout(), "# {}", printable(text))?;
                match sorted(&result) {
                    Value::String(text) if self.unquoted => {
                        writeln!(output::stdout_as(Syntax::Raw), "{}", printable(&text))?
                    }
                    result if self.compact => writeln!(out, "{result}")?,
                    result => writeln!(out, "{result:#}")?,
                }
            }
        }
        Ok(())
    }
}

/// Each expression that was given, or else the one on standard input, with its text.
pub(super) fn expressions<E>(
    given: Vec<String>,
    mut files: Vec<String>,
    compile: impl Compile<E>,
) -> anyhow::Result<Vec<(String, E)>> {
    if given.is_empty() && files.is_empty() {
        prompt("an expression")?;
        files.push("-".into());
    }
    let mut found = Diagnostics::default();
    let mut texts: Vec<_> = given.into_iter().map(|text| ("<expression>".into(), text)).collect();
    for source in Finder::default().files(&files, &mut found) {
        texts.push((source.name.clone(), source.text()?));
    }
    let compiled = texts.into_iter().filter_map(|(file, text)| {
        let text = text.trim_end();
        Some((text.to_owned(), found.keep(compile(file, text))?))
    });
    let compiled = compiled.collect();
    diagnostics::check(&found)?;
    Ok(compiled)
}

fn documents(path: &str) -> anyhow::Result<Vec<Value>> {
    if path == "-" {
        prompt("input object")?;
    }
    let mut found = Diagnostics::default();
    let sources = Finder::default().files(&[path], &mut found);
    let documents: Vec<_> = sources
        .iter()
        .flat_map(|source| source.values(&mut found))
        .map(|it| it.value)
        .collect();
    diagnostics::check(&found)?;
    Ok(if documents.is_empty() {
        vec![Value::Null]
    } else {
        documents
    })
}

fn prompt(what: &str) -> io::Result<()> {
    if io::stdin().is_terminal() {
        writeln!(
            io::stderr(),
            "Reading from terminal input.\nEnter {what} and hit Ctrl+D."
        )?;
    }
    Ok(())
}
