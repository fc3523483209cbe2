//! `pintle jp`

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};
use jiff::Timestamp;
use pintle_api::near_miss;
use pintle_jmespath::{Expression, FixedEnvironment, functions};
use pintle_value::Value;

use crate::input::{Diagnostic, Diagnostics, Finder};
use crate::output::{self, diagnostics, printable, sorted};

/// Try JMESPath expressions, with the functions that policies have
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Evaluate expressions against a JSON or YAML document
    #[command(after_help = "Examples:\n  pintle jp query -i pod.yaml 'spec.containers[].image'")]
    Query {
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
    },
    /// Print the syntax trees of expressions
    Parse {
        /// The expressions; by default, one is read from standard input
        expressions: Vec<String>,
        /// Files that each hold an expression
        #[arg(short, long, value_delimiter = ',', value_name = "FILE")]
        file: Vec<String>,
    },
    /// Describe functions
    Function {
        /// The functions; by default, all that standard JMESPath lacks
        names: Vec<String>,
    },
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut out = output::stdout();
    match args.command {
        Command::Query { expressions, input, query, compact, unquoted } => {
            if input.is_none() && expressions.is_empty() && query.is_empty() {
                bail!("at least one query or input object is required");
            }
            let expressions = compile(expressions, query)?;
            for document in documents(input.as_deref().unwrap_or("-"))? {
                for expression in &expressions {
                    let environment = FixedEnvironment { now: Timestamp::now(), seed: fastrand::u64(..) };
                    let result =
                        expression.search(&document, &environment).context("error evaluating JMESPath expression")?;
                    writeln!(out, "# {}", printable(expression.source()))?;
                    match sorted(&result) {
                        Value::String(text) if unquoted => writeln!(out, "{}", printable(&text))?,
                        result if compact => writeln!(out, "{result}")?,
                        result => writeln!(out, "{result:#}")?,
                    }
                }
            }
        }
        Command::Parse { expressions, file } => {
            for expression in compile(expressions, file)? {
                writeln!(out, "# {}\n{}", printable(expression.source()), expression.ast().to_string().trim_end())?;
            }
        }
        Command::Function { names } => describe(&names, &mut out)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn compile(expressions: Vec<String>, mut files: Vec<String>) -> anyhow::Result<Vec<Expression>> {
    if expressions.is_empty() && files.is_empty() {
        prompt("an expression")?;
        files.push("-".into());
    }
    let mut found = Diagnostics::default();
    let mut texts: Vec<_> = expressions.into_iter().map(|text| ("<expression>".into(), text)).collect();
    for source in Finder::default().files(&files, &mut found) {
        texts.push((source.name.clone(), source.text()?));
    }
    let compiled = texts.into_iter().filter_map(|(file, text)| {
        let text = text.trim_end();
        let diagnose = |error: pintle_jmespath::SyntaxError| {
            Diagnostic::error(file, &error).hint(error.hint()).at(text, 1, error.span)
        };
        found.keep(Expression::compile(text).map_err(|error| Box::new(diagnose(error))))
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
    let documents: Vec<_> = sources.iter().flat_map(|source| source.values(&mut found)).map(|it| it.value).collect();
    diagnostics::check(&found)?;
    Ok(if documents.is_empty() { vec![Value::Null] } else { documents })
}

fn prompt(what: &str) -> io::Result<()> {
    if io::stdin().is_terminal() {
        writeln!(io::stderr(), "Reading from terminal input.\nEnter {what} and hit Ctrl+D.")?;
    }
    Ok(())
}

fn describe(names: &[String], out: &mut impl Write) -> anyhow::Result<()> {
    if let Some(name) = names.iter().find(|name| functions().all(|function| function.name != *name)) {
        let meant =
            near_miss(name, functions().map(|function| function.name)).map(|name| format!(" (did you mean {name:?}?)"));
        bail!("there is no function {name:?}{}", meant.unwrap_or_default());
    }
    let wanted =
        |name, standard: bool| if names.is_empty() { !standard } else { names.iter().any(|wanted| wanted == name) };
    let mut chosen: Vec<_> = functions().filter(|function| wanted(function.name, function.is_standard())).collect();
    chosen.sort_by_key(|function| function.name);
    for function in chosen {
        let (name, doc, (example, result)) = (function.name, function.doc, function.example);
        writeln!(
            out,
            "Name: {name}\n  Signature: {function}\n  Note:      {doc}\n  Example:   {example} gives {result}\n"
        )?;
    }
    Ok(())
}
