//! `pintle jp`

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};
use jiff::Timestamp;
use pintle_api::near_miss;
use pintle_files::Diagnostic;
use pintle_jmespath::{Expression, FixedEnvironment, functions};

use super::query::{self, Query};
use crate::output::{self, printable};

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
    Query(Query),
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
    match args.command {
        Command::Query(query) => query.run(compile, |expression, document| {
            let environment = FixedEnvironment {
                now: Timestamp::now(),
                seed: fastrand::u64(..),
            };
            expression
                .search(document, &environment)
                .context("error evaluating JMESPath expression")
        })?,
        Command::Parse { expressions, file } => {
            for (text, expression) in query::expressions(expressions, file, compile)? {
                writeln!(
                    output::stdout(),
                    "# {}\n{}",
                    printable(&text),
                    expression.ast().to_string().trim_end()
                )?;
            }
        }
        Command::Function { names } => describe(&names, &mut output::stdout())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn compile(file: Arc<str>, text: &str) -> Result<Expression, Box<Diagnostic>> {
    Expression::compile(text).map_err(|error| {
        Diagnostic::error(file, &error)
            .hint(error.hint())
            .at(text, 1, error.span)
            .into()
    })
}

fn describe(names: &[String], out: &mut impl Write) -> anyhow::Result<()> {
    if let Some(name) = names
        .iter()
        .find(|name| functions().all(|function| function.name != *name))
    {
        let meant =
            near_miss(name, functions().map(|function| function.name)).map(|name| format!(" (did you mean {name:?}?)"));
        bail!("there is no function {name:?}{}", meant.unwrap_or_default());
    }
    let wanted = |name, standard: bool| {
        if names.is_empty() {
            !standard
        } else {
            names.iter().any(|wanted| wanted == name)
        }
    };
    let mut chosen: Vec<_> = functions()
        .filter(|function| wanted(function.name, function.is_standard()))
        .collect();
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
