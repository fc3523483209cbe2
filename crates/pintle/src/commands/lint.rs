//! `pintle lint`

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::process::ExitCode;

use anyhow::ensure;
use pintle_api::Severity;
use pintle_files::{Diagnostic, Diagnostics, Origin, Source};
use pintle_fix::Mode;
use pintle_lint::Lint;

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
        writeln!(
            output::stderr(),
            "Checked {}: {}, {}",
            counted(checked, "policy", "policies"),
            counted(errors, "error", "errors"),
            counted(warnings, "warning", "warnings"),
        )?;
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
        if pintle_fix::rewrite(file, documents, pintle_fix::policy, Mode::Save, found)?.is_some() {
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
    let piped = piped_documents(files);
    for (check, diagnostic) in lints {
        let document = document_of(&diagnostic, &piped);
        let mut finding = Finding {
            rule: check.to_owned(),
            title: None,
            description: None,
            severity: diagnostic.severity,
            message: match diagnostic.hint {
                Some(hint) => format!("{} ({hint})", diagnostic.message),
                None => diagnostic.message,
            },
            file: diagnostic.file.to_string(),
            position: diagnostic.position,
        };
        if let Some(document) = document {
            finding.point_at_template(document);
        }
        annotations.add(&finding)?;
    }
    let mut out = BufWriter::new(output::stdout_as(format.syntax()));
    annotations.write(&mut out)?;
    out.flush()
}

/// The documents of each input that is not a local file, in order. They may be the output of `helm template`.
fn piped_documents(files: &[Source]) -> HashMap<&str, Vec<Origin>> {
    let mut piped = HashMap::new();
    for file in files.iter().filter(|file| file.is_copy()) {
        let documents = file.values(&mut Diagnostics::default());
        piped.insert(&*file.name, documents.into_iter().map(|it| it.origin).collect());
    }
    piped
}

fn document_of<'a>(diagnostic: &Diagnostic, piped: &'a HashMap<&str, Vec<Origin>>) -> Option<&'a Origin> {
    let documents = piped.get(&*diagnostic.file)?;
    let line = diagnostic.position?.line;
    let next = documents.partition_point(|origin| origin.document.first_line() <= line);
    documents.get(next.checked_sub(1)?)
}
