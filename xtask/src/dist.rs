//! What the released image and archives share: the binary, and tar files that are the same on every build.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::command::output;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
const BUILD_FOLDER: &str = "target/dist/build";

/// The target that rustc builds for by default.
pub(crate) fn host() -> Result<String> {
    Ok(output(Command::new("rustc").args(["--print", "host-tuple"]))?
        .trim()
        .to_owned())
}

/// Builds the binary for this machine, without a profile.
pub(crate) fn build(root: &Path) -> Result<PathBuf> {
    build_with(root, &[], &[])
}

/// Builds the binary for this machine. On Linux it needs no shared library. The next build overwrites it.
///
/// Every crate is compiled with `rustc_flags`, and the binary is linked with `linker_flags`. Cargo keeps what it
/// compiled with different flags side by side, and gives the symbols the same names in each.
pub(crate) fn build_with(root: &Path, rustc_flags: &[&str], linker_flags: &[&str]) -> Result<PathBuf> {
    let target = host()?;
    let users_flags = env::var("RUSTFLAGS").unwrap_or_default();
    let mut flags: Vec<_> = users_flags.split_whitespace().collect();
    flags.extend(rustc_flags);

    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root);
    // Unlike RUSTFLAGS, this variable can hold a path with spaces.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    cargo.env("CARGO_INCREMENTAL", "0");
    cargo.args(["rustc", "--release", "--locked", "--package=pintle", "--bin=pintle"]);
    // Naming the target keeps the flags away from build scripts and procedural macros.
    cargo.args(["--target", &target, "--target-dir", BUILD_FOLDER, "--"]);
    if cfg!(target_os = "linux") {
        cargo.arg("-Ctarget-feature=+crt-static");
    }
    cargo.args(linker_flags.iter().map(|flag| format!("-Clink-arg=-Wl,{flag}")));
    output(&mut cargo)?;
    Ok(root.join(BUILD_FOLDER).join(target).join("release/pintle"))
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
