//! `cargo xtask image`: the Dockerfile's image, as an OCI layout and without Docker.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::dist::{self, VERSION};

const ROOTS: &str = "etc/ssl/certs/ca-certificates.crt";
/// Of the layer as it is stored and pulled.
const MAX_BYTES: usize = 30_000_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A statically linked Linux binary for this processor, in place of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The certificate authorities to trust
    #[arg(long, value_name = "FILE", default_value = "/etc/ssl/certs/ca-certificates.crt")]
    roots: PathBuf,
    /// The folder to write to, which `crane push` or `skopeo copy oci:` can send to a registry
    #[arg(long, value_name = "FOLDER", default_value = "target/dist/image")]
    out: PathBuf,
}

pub(crate) fn run(root: &Path, Args { binary, roots, out }: Args) -> Result<()> {
    let is_release = binary.is_none();
    ensure!(cfg!(target_os = "linux") || !is_release, "the image's binary is built on Linux: pass one with --binary");
    let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let roots = read(&roots)?;
    let binary = read(&binary.map_or_else(|| dist::build(root, &["--no-default-features"]), Ok)?)?;
    let mut entries = ["etc/", "etc/ssl/", "etc/ssl/certs/"].map(|path| (path.to_owned(), 0o755, Vec::new())).to_vec();
    entries.extend([(ROOTS.to_owned(), 0o644, roots), ("pintle".to_owned(), 0o755, binary)]);
    let files = dist::tar(&entries)?;
    let layer = dist::gzip(&files)?;
    ensure!(layer.len() <= MAX_BYTES || !is_release, "the image has {} bytes, and may have {MAX_BYTES}", layer.len());

    fs::create_dir_all(out.join("blobs/sha256"))?;
    let store = |kind: &str, content: &[u8]| -> Result<Value> {
        let digest = digest(content);
        fs::write(out.join("blobs").join(digest.replace(':', "/")), content)?;
        Ok(json!({ "mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": content.len() }))
    };
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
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
    println!("{} ({} bytes compressed, {} unpacked)", out.display(), layer.len(), files.len());
    Ok(())
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}
