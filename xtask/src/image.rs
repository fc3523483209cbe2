//! `cargo xtask image`: the Dockerfile's image, as an OCI layout and without Docker.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::dist::{self, Entry, VERSION};

const ZONES: &str = "usr/share/zoneinfo";
const ROOTS: &str = "etc/ssl/certs/ca-certificates.crt";
/// Of the layer as it is stored and pulled.
const MAX_BYTES: usize = 30_000_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A statically linked Linux binary, such as that of `cargo xtask pgo`, in place of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The certificate authorities to trust
    #[arg(long, value_name = "FILE", default_value = "/etc/ssl/certs/ca-certificates.crt")]
    roots: PathBuf,
    /// The time zones that CEL expressions can name
    #[arg(long, value_name = "FOLDER", default_value = "/usr/share/zoneinfo")]
    zones: PathBuf,
    /// The folder to write to, which `crane push` or `skopeo copy oci:` can send to a registry
    #[arg(long, value_name = "FOLDER", default_value = "target/dist/image")]
    out: PathBuf,
}

pub(crate) fn run(
    root: &Path,
    Args {
        binary,
        roots,
        zones,
        out,
    }: Args,
) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux") || binary.is_some(),
        "the image's binary is built on Linux: pass one with --binary"
    );
    let folders = ["etc/", "etc/ssl/", "etc/ssl/certs/", "usr/", "usr/share/"];
    let mut entries = folders.map(|path| (path.to_owned(), 0o755, Vec::new())).to_vec();
    entries.push((ROOTS.to_owned(), 0o644, read(&roots)?));
    entries.extend(time_zones(&zones).with_context(|| format!("cannot read the time zones in {}", zones.display()))?);
    let path = binary.map_or_else(|| dist::build(root), Ok)?;
    let binary = read(&path)?;
    let architecture = architecture(&binary).with_context(|| format!("{} cannot run in the image", path.display()))?;
    entries.push(("pintle".to_owned(), 0o755, binary));
    let files = dist::tar(&entries)?;
    let layer = dist::gzip(&files)?;
    ensure!(
        layer.len() <= MAX_BYTES,
        "the image has {} bytes, and may have {MAX_BYTES}",
        layer.len()
    );

    fs::create_dir_all(out.join("blobs/sha256"))?;
    let store = |kind: &str, content: &[u8]| -> Result<Value> {
        let digest = digest(content);
        fs::write(out.join("blobs").join(digest.replace(':', "/")), content)?;
        Ok(json!({ "mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": content.len() }))
    };
    let config = json!({
        "os": "linux",
        "architecture": architecture,
        "config": { "User": "65534:65534", "Entrypoint": ["/pintle"], "Env": [format!("SSL_CERT_FILE=/{ROOTS}")] },
        "rootfs": { "type": "layers", "diff_ids": [digest(&files)] },
    });
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": store("config.v1+json", config.to_string().as_bytes())?,
        "layers": [store("layer.v1.tar+gzip", &layer)?],
        "annotations": { "org.opencontainers.image.version": VERSION },
    });
    let index =
        json!({ "schemaVersion": 2, "manifests": [store("manifest.v1+json", manifest.to_string().as_bytes())?] });
    fs::write(out.join("index.json"), index.to_string())?;
    fs::write(out.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    println!(
        "{} ({} bytes compressed, {} unpacked)",
        out.display(),
        layer.len(),
        files.len()
    );
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Zones and their folders have capitals. What has none is an index, a second copy, or this machine's own zone.
fn time_zones(folder: &Path) -> Result<Vec<Entry>> {
    let is_zone =
        |entry: &DirEntry| entry.depth() > 1 || entry.file_name().to_string_lossy().starts_with(char::is_uppercase);
    let mut entries = vec![(format!("{ZONES}/"), 0o755, Vec::new())];
    for entry in WalkDir::new(folder)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_zone)
    {
        let path = entry?.into_path();
        let name = format!("{ZONES}/{}", path.strip_prefix(folder)?.display());
        entries.push(if path.is_dir() {
            (name + "/", 0o755, Vec::new())
        } else {
            (name, 0o644, read(&path)?)
        });
    }
    ensure!(entries.len() > 1, "there are none");
    Ok(entries)
}

/// The processor of a 64-bit ELF program, as OCI names it. Fails if it needs a dynamic loader, which the image lacks.
fn architecture(binary: &[u8]) -> Result<&'static str> {
    const INTERPRETER: usize = 3;
    ensure!(
        binary.starts_with(b"\x7fELF\x02\x01"),
        "it is not a 64-bit Linux program"
    );
    let number = |offset: usize, size: usize| {
        binary
            .iter()
            .skip(offset)
            .take(size)
            .rev()
            .fold(0, |sum, byte| sum << 8 | usize::from(*byte))
    };
    let machine = number(18, 2);
    let table = number(32, 8);
    let stride = number(54, 2);
    let count = number(56, 2);
    let mut segments = (0..count).map(|index| number(table.saturating_add(index * stride), 4));
    ensure!(!segments.any(|kind| kind == INTERPRETER), "it is dynamically linked");
    match machine {
        62 => Ok("amd64"),
        183 => Ok("arm64"),
        _ => bail!("it is for neither amd64 nor arm64"),
    }
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}
