//! `cargo xtask archive`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::dist::{self, VERSION};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A binary to pack, such as that of `cargo xtask pgo`, in place of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// What that binary was built for, if not for this machine
    #[arg(long, requires = "binary")]
    target: Option<String>,
    /// The folder to write to
    #[arg(long, value_name = "FOLDER", default_value = "target/dist")]
    out: PathBuf,
}

pub(crate) fn run(root: &Path, Args { binary, target, out }: Args) -> Result<()> {
    let binary = binary.map_or_else(|| dist::build(root), Ok)?;
    let target = target.map_or_else(dist::host, Ok)?;
    let name = format!("pintle-{VERSION}-{target}");
    let program = if target.contains("windows") {
        "pintle.exe"
    } else {
        "pintle"
    };
    let content = fs::read(&binary).with_context(|| format!("cannot read {}", binary.display()))?;
    let mut entries = vec![(format!("{name}/{program}"), 0o755, content)];
    for entry in ["LICENSE", "examples"]
        .iter()
        .flat_map(|part| WalkDir::new(root.join(part)).sort_by_file_name())
    {
        let path = entry?.into_path();
        if path.is_file() {
            let archived = format!("{name}/{}", path.strip_prefix(root)?.display());
            entries.push((archived, 0o644, fs::read(&path)?));
        }
    }
    let file = out.join(format!("{name}.tar.gz"));
    fs::create_dir_all(out)?;
    fs::write(&file, dist::gzip(&dist::tar(&entries)?)?)?;
    println!("{}", file.display());
    Ok(())
}
