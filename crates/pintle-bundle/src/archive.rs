//! A bundle's one layer: a compressed tar archive, which is the same whenever its files are.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{Archive, Builder, Header};

use crate::Files;

const MAX_FILE_BYTES: u64 = 10 << 20;
const MAX_TOTAL_BYTES: u64 = 100 << 20;
const MAX_ENTRIES: u64 = 10_000;
/// Room for each entry's headers and padding. `tar` reads a long name into memory, so those need a bound too.
const MAX_OVERHEAD_BYTES: u64 = MAX_ENTRIES * 4096;

/// Refuses files that are past the limits of [`unpack`].
pub(crate) fn pack(files: &Files) -> Result<Vec<u8>> {
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let mut size = Size::default();
    for (path, content) in files.iter() {
        size.add(path, content.len() as u64)?;
        let mut header = Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, content)?;
    }
    Ok(archive.into_inner()?.finish()?)
}

pub(crate) fn unpack(layer: &[u8]) -> Result<Files> {
    let mut archive = Archive::new(GzDecoder::new(layer).take(MAX_TOTAL_BYTES + MAX_OVERHEAD_BYTES));
    let mut files = Files::default();
    let mut size = Size::default();
    for entry in archive.entries()? {
        let mut entry = entry.context("the layer is not a compressed tar archive")?;
        let path = String::from_utf8(entry.path_bytes().into_owned()).context("a path is not UTF-8")?;
        size.add(&path, entry.size())?;
        if entry.header().entry_type().is_dir() {
            continue;
        }
        ensure!(entry.header().entry_type().is_file(), "{path:?} is not a regular file");
        let mut content = Vec::new();
        entry
            .read_to_end(&mut content)
            .with_context(|| format!("cannot unpack {path:?}"))?;
        files.insert(&path, content)?;
    }
    Ok(files)
}

#[derive(Default)]
struct Size {
    entries: u64,
    bytes: u64,
}

impl Size {
    fn add(&mut self, path: &str, bytes: u64) -> Result<()> {
        ensure!(
            bytes <= MAX_FILE_BYTES,
            "{path:?} is larger than the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        );
        self.entries += 1;
        self.bytes += bytes;
        ensure!(
            self.entries <= MAX_ENTRIES,
            "{path:?} is past the limit of {MAX_ENTRIES} entries"
        );
        ensure!(
            self.bytes <= MAX_TOTAL_BYTES,
            "{path:?} is past the limit of {} MiB in all",
            MAX_TOTAL_BYTES >> 20
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn files_come_back_as_they_were() {
        let mut files = Files::default();
        files
            .insert(&format!("{}/a.yaml", "long".repeat(40)), b"# comment\r\na: 1".into())
            .unwrap();
        files.insert("b.yml", Vec::new()).unwrap();
        assert_eq!(unpack(&pack(&files).unwrap()).unwrap(), files);
    }

    #[test]
    fn an_entry_is_refused_by_its_header() {
        let refusal = |kind, size| {
            let mut header = Header::new_gnu();
            header.set_path("a.yaml").unwrap();
            header.set_entry_type(kind);
            header.set_size(size);
            header.set_cksum();
            let mut layer = GzEncoder::new(Vec::new(), Compression::fast());
            layer.write_all(header.as_bytes()).unwrap();
            unpack(&layer.finish().unwrap()).unwrap_err().to_string()
        };
        assert_eq!(
            refusal(tar::EntryType::Regular, 1 << 40),
            r#""a.yaml" is larger than the limit of 10 MiB"#
        );
        assert_eq!(refusal(tar::EntryType::Symlink, 0), r#""a.yaml" is not a regular file"#);
    }
}
