//! `cargo xtask chart`: the Helm chart as a package, under its own name or another.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use pintle_sandbox::Program;
use pintle_value::yaml;
use walkdir::WalkDir;

use crate::command::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The chart's name. Flux uninstalls a release whose chart changes its name, so a switch from Kyverno needs `kyverno`
    #[arg(long, default_value = "pintle")]
    name: String,
    /// The folder to write to
    #[arg(long, value_name = "FOLDER", default_value = "target/dist")]
    out: PathBuf,
}

pub(crate) fn run(root: &Path, Args { name, out }: &Args) -> Result<()> {
    let source = root.join("charts/pintle");
    let copy = tempfile::tempdir()?;
    for entry in WalkDir::new(&source).min_depth(1) {
        let path = entry?.into_path();
        let destination = copy.path().join(path.strip_prefix(&source)?);
        if path.is_dir() {
            fs::create_dir(destination)?;
        } else {
            fs::copy(path, destination)?;
        }
    }
    let mut chart = yaml::parse(&fs::read_to_string(source.join("Chart.yaml"))?)?;
    chart.set(&["name"], name.as_str());
    fs::write(copy.path().join("Chart.yaml"), yaml::to_string(&chart))?;
    let mut helm = Command::new(Program::Helm.locate()?);
    print!(
        "{}",
        output(helm.arg("package").arg(copy.path()).arg("--destination").arg(out))?
    );
    Ok(())
}
