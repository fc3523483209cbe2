//! `pintle lint`

use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;
use pintle_api::Severity;
use pintle_files::{Diagnostic, Diagnostics, Origin, Source};
use pintle_lint::Lint;

use super::fix::{self, Saving};
use super::flags::Git;
use crate::output::{self, Annotations, Finding, Syntax, counted, diagnostics};

const EXAMPLES: &str = "Examples:
  pintle lint policies/
  pintle lint policies/ --fix
  pintle lint policies/ crds/ --resource manifests/ --strict --output-format github";

/// Find mistakes in policies and exceptions before a cluster does
///
/// Exits with 1 if there is an error, or with --strict a warning.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Files, folders, URLs or Git repositories that hold policies, exceptions and CRDs; `-` for standard input
    #[arg(required = true, value_name = "POLICIES")]
    paths: Vec<String>,
    /// Resources on which to try the mutations, to see that they settle
    #[arg(short, long, value_delimiter = ',', value_name = "PATH")]
    resource: Vec<String>,
    /// How to print the findings
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output_format: Format,
    /// First replace deprecated fields in the files, keeping comments and layout
    #[arg(long)]
    fix: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Run again whenever an input file changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    git: Git,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Sarif,
    Github,
}

impl Format {
    fn syntax(self) -> Syntax {
        match self {
            Self::Text => Syntax::Text,
            Self::Sarif => Syntax::Json,
            Self::Github => Syntax::Raw,
        }
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reads_pipe = args.paths.iter().chain(&args.resource).any(|path| path == "-");
    ensure!(!(args.watch && reads_pipe), "--watch cannot read standard input again");
    super::watch::run(args.watch, &args.git, |finder| {
        let mut found = Diagnostics::default();
        let files = finder.files(&args.paths, &mut found);
        if args.fix {
            fix_all(&files, &mut found)?;
        }
        let resources = finder.files(&args.resource, &mut found);
        let (checked, lints) = pintle_lint::lint(&args.paths.join(", "), &files, resources, found);
        let errors = lints
            .iter()
            .filter(|(_, lint)| lint.severity == Severity::Error)
            .count();
        let warnings = lints.len() - errors;
        print(lints, &files, args.output_format)?;
        let [checked, found, warned] = [
            counted(checked, "policy", "policies"),
            counted(errors, "error", "errors"),
            counted(warnings, "warning", "warnings"),
        ];
        writeln!(output::stderr(), "Checked {checked}: {found}, {warned}")?;
        Ok(if errors > 0 || (args.strict && warnings > 0) {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    })
}

fn fix_all(files: &[Source], found: &mut Diagnostics) -> anyhow::Result<()> {
    for file in files {
        // What cannot be read is reported when the file is checked.
        let documents = file.values(&mut Diagnostics::default());
        if fix::rewrite(file, documents, fix::policy, Saving::KeepingComments, found)?.is_some() {
            writeln!(output::stderr(), "Fixed {}", output::printable(&file.name))?;
        }
    }
    Ok(())
}

fn print(lints: Vec<Lint>, files: &[Source], format: Format) -> std::io::Result<()> {
    let mut annotations = match format {
        Format::Text => return diagnostics::print(&lints.into_iter().map(|(_, diagnostic)| diagnostic).collect()),
        Format::Sarif => Annotations::Sarif(Default::default()),
        Format::Github => Annotations::Github(Default::default()),
    };
    let piped = files.iter().filter(|file| file.is_copy());
    let piped: Vec<_> = piped
        .flat_map(|file| file.values(&mut Diagnostics::default()))
        .map(|it| it.origin)
        .collect();
    for (
        check,
        Diagnostic {
            severity,
            message,
            hint,
            file,
            position,
            ..
        },
    ) in lints
    {
        let message = hint.map_or_else(|| message.clone(), |hint| format!("{message} ({hint})"));
        let (rule, file) = (check.to_owned(), file.to_string());
        let mut finding = Finding {
            rule,
            title: None,
            description: None,
            severity,
            message,
            file,
            position,
        };
        let precedes = |origin: &&Origin| {
            *origin.source.name == finding.file && position.is_some_and(|at| origin.document.first_line() <= at.line)
        };
        if let Some(origin) = piped.iter().rfind(precedes) {
            finding.point_at_template(origin);
        }
        annotations.add(&finding)?;
    }
    let mut out = BufWriter::new(output::stdout_as(format.syntax()));
    annotations.write(&mut out).and_then(|()| out.flush())
}
