//! `pintle oci inspect`

use std::io::{self, Write};

use pintle_bundle::{Artifact, Config, Constraint, Registry, parse_version};
use pintle_value::image::Reference;
use pintle_value::{Value, json};

use crate::commands::flags::Structured;
use crate::commands::version::KYVERNO;
use crate::output::style::PLAIN;
use crate::output::table::Table;
use crate::output::{self, printable};

/// Show what an artifact says of itself, without reading its layers
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  pintle oci inspect -i registry.example/team/policies:v1 -o json")]
pub(super) struct Args {
    /// The artifact
    #[arg(short, long, value_parser = super::reference)]
    image: Reference,
    /// How to write it
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Structured,
    /// The version of Kyverno to compare the bundle's range with
    #[arg(long, default_value = KYVERNO, value_name = "VERSION")]
    kyverno_version: String,
}

pub(super) fn run(args: &Args, registry: &Registry) -> anyhow::Result<()> {
    let version = parse_version(&args.kyverno_version)?;
    let Artifact {
        pinned,
        manifest,
        stored_config,
        config,
    } = super::artifact(&args.image, registry)?;
    let config = config.unwrap_or_default();
    let result = match Constraint::parse(&config.kyverno_version) {
        _ if config.kyverno_version.is_empty() => "undeclared",
        Ok(constraint) if constraint.allows(&version) => "satisfied",
        Ok(_) => "unsatisfied",
        Err(_) => "invalid",
    };
    let blob = |blob: &Value| Value::object(["mediaType", "digest", "size"].map(|field| (field, &blob[field])));
    let layers = Value::array(manifest["layers"].items().iter().map(blob));
    let mut report = json!({
        "reference": args.image.to_string(),
        "digest": pinned.identifier(),
        "pinnedReference": pinned.to_string(),
        "manifest": {"mediaType": manifest["mediaType"], "config": blob(&manifest["config"]), "layers": layers},
        "config": stored_config,
        "compatibility": {"checkedAgainst": args.kyverno_version, "result": result},
    });
    if !config.kyverno_version.is_empty() {
        report.set(&["compatibility", "kyvernoVersion"], config.kyverno_version.as_str());
    }
    if let Some(annotations) = manifest.get("annotations") {
        report.set(&["annotations"], annotations);
    }
    let warnings = config.disagreements(&manifest["annotations"]);
    warnings
        .iter()
        .try_for_each(|warning| writeln!(output::stderr(), "Warning: {}", printable(warning)))?;
    if !warnings.is_empty() {
        report.set(&["warnings"], Value::array(warnings));
    }
    Ok(args.output.write(&report, |out| write_text(&report, &config, out))?)
}

fn write_text(report: &Value, config: &Config, out: &mut dyn Write) -> io::Result<()> {
    let compatibility = &report["compatibility"];
    let source = &report["config"]["source"];
    let kyverno = match compatibility["result"].text() {
        "undeclared" => String::new(),
        result => format!(
            "{} ({result} for {})",
            config.kyverno_version,
            compatibility["checkedAgainst"].text()
        ),
    };
    let source = format!("{} {}", source["url"].text(), source["revision"].text());
    let facts = [
        ("Reference:", report["reference"].text()),
        ("Digest:", report["digest"].text()),
        ("Pinned:", report["pinnedReference"].text()),
        (
            "Format version:",
            if config.format_version.is_empty() {
                "none: a layer for each policy"
            } else {
                &config.format_version
            },
        ),
        ("Name:", &config.name),
        ("Version:", &config.version),
        ("Description:", &config.description),
        ("Kyverno:", &kyverno),
        ("Source:", source.trim()),
        ("Created:", &config.created),
    ];
    for (label, text) in facts.into_iter().filter(|(_, text)| !text.is_empty()) {
        writeln!(out, "{label:15} {}", printable(text))?;
    }
    for (key, text) in report["annotations"].entries() {
        writeln!(
            out,
            "{:15} {}={}",
            "Annotation:",
            printable(key),
            printable(text.text())
        )?;
    }
    if config.resources.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(&["KIND", "NAMESPACE", "NAME", "SET", "PATH"]);
    for it in &config.resources {
        table.push([&it.kind, &it.namespace, &it.name, &it.set, &it.path].map(|cell| (PLAIN, cell.clone())));
    }
    table.write(out)
}
