//! What the released image and archives share: the binary, and tar files that are the same on every build.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::command::output;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The target that rustc builds for by default.
pub(crate) fn host() -> Result<String> {
    Ok(output(Command::new("rustc").args(["--print", "host-tuple"]))?
        .trim()
        .to_owned())
}

/// Builds the binary for this machine, in a folder of its own. On Linux it needs no shared library.
pub(crate) fn build(root: &Path) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(root)
        .args(["rustc", "--release", "--locked", "--package=pintle", "--bin=pintle"]);
    cargo.arg("--target-dir=target/dist/build");
    if cfg!(target_os = "linux") {
        cargo.args(["--", "-Ctarget-feature=+crt-static"]);
    }
    output(&mut cargo)?;
    Ok(root.join("target/dist/build/release/pintle"))
}

/// A file's path in an archive, its permissions, and its content.
pub(crate) type Entry = (String, u32, Vec<u8>);

pub(crate) fn tar(entries: &[Entry]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, mode, content) in entries {
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(if path.ends_with('/') {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        header.set_size(content.len() as u64);
        header.set_mode(*mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, content.as_slice())?;
    }
    Ok(archive.into_inner()?)
}

pub(crate) fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}
