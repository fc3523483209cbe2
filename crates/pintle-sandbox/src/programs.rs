//! Finds the programs of a control plane, and downloads those that the machine lacks.

use std::env;
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// Where conda-forge keeps its packages for x86-64 Linux, with a slash at the end.
const CHANNEL: &str = env!("CONDA_FORGE");

/// A conda-forge package of statically linked programs.
struct Package {
    file: &'static str,
    size: u64,
    sha256: &'static str,
    programs: &'static [&'static str],
}

const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    size: 23_939_076,
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};
const SERVER: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    size: 62_080_794,
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: &["kube-apiserver", "kube-controller-manager"],
};
const CLIENT: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    size: 26_335_888,
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    programs: &["kubectl"],
};
const HELM_4: Package = Package {
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    size: 14_583_884,
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    programs: &["helm"],
};
const HELM_3: Package = Package {
    file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
    size: 13_138_650,
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    programs: &["helm"],
};
const COSIGN_2: Package = Package {
    file: "cosign-2.6.0-ha1ccbab_0.conda",
    size: 29_275_081,
    sha256: "b8fded43825ee49e6a6d54c29f226a676abf45a44c6be21b1840124236dd008f",
    programs: &["cosign"],
};
const COSIGN_3: Package = Package {
    file: "cosign-3.0.4-ha1ccbab_0.conda",
    size: 26_138_396,
    sha256: "047e710de2ebe65c847d811f9f9d8cc39fec1ecca160ef2d38522bd5e825793b",
    programs: &["cosign"],
};
const CRANE: Package = Package {
    file: "crane-0.21.6-hfc2019e_0.conda",
    size: 4_525_842,
    sha256: "9ea6c7b64f5599813539a0c28f8a1359efe8fc05ac32fdc30793e0d5927d6ae9",
    programs: &["crane"],
};
const OPA: Package = Package {
    file: "opa-1.17.0-hfc2019e_0.conda",
    size: 11_905_883,
    sha256: "e3ce2cdba5e28141de81e466294c083f4e2266ebff2c50ebc7e9e4bd6cc235b6",
    programs: &["opa"],
};
const VAULT: Package = Package {
    file: "vault-2.0.1-hfc2019e_0.conda",
    size: 81_797_914,
    sha256: "c76ca68dffd0ef1a685e5261e1e4ab9b40afc7e45ddc599b39cd65eddaef3f95",
    programs: &["vault"],
};

#[derive(Clone, Copy)]
pub enum Program {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubectl,
    Helm,
    /// The older major version, which goes by `helm3` on a machine that has both.
    Helm3,
    /// As `cosign2`, since the major versions sign differently.
    Cosign2,
    Cosign3,
    Crane,
    Opa,
    Vault,
}

impl Program {
    /// The program's name, and the package that holds it.
    fn source(self) -> (&'static str, Package) {
        match self {
            Self::Etcd => ("etcd", ETCD),
            Self::ApiServer => ("kube-apiserver", SERVER),
            Self::ControllerManager => ("kube-controller-manager", SERVER),
            Self::Kubectl => ("kubectl", CLIENT),
            Self::Helm => ("helm", HELM_4),
            Self::Helm3 => ("helm3", HELM_3),
            Self::Cosign2 => ("cosign2", COSIGN_2),
            Self::Cosign3 => ("cosign3", COSIGN_3),
            Self::Crane => ("crane", CRANE),
            Self::Opa => ("opa", OPA),
            Self::Vault => ("vault", VAULT),
        }
    }

    /// Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in the user's cache, and failing those downloads to the cache.
    pub fn locate(self) -> Result<PathBuf> {
        let (name, package) = self.source();
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::var_os("KUBEBUILDER_ASSETS")
            .map(PathBuf::from)
            .into_iter()
            .chain(env::split_paths(&path));
        if let Some(found) = folders
            .map(|folder| folder.join(name))
            .find(|candidate| candidate.is_file())
        {
            return Ok(std::path::absolute(found)?);
        }
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(Error::Missing(name));
        }
        let home = directories::BaseDirs::new().ok_or(Error::Missing(name))?;
        let folder = package.install(&home.cache_dir().join("pintle"))?;
        Ok(folder.join(name.trim_end_matches(char::is_numeric)))
    }
}

impl Package {
    /// The package's folder in the cache, which is either complete or absent.
    fn install(&self, cache: &Path) -> Result<PathBuf> {
        let unwritable = |cause| Error::Write {
            path: cache.to_owned(),
            cause,
        };
        let folder = cache.join(self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2"));
        if folder.exists() {
            return Ok(folder);
        }
        let lock = fs::create_dir_all(cache)
            .and_then(|()| File::create(cache.join("lock")))
            .map_err(unwritable)?;
        lock.lock()?;
        if !folder.exists() {
            let archive = self.download(CHANNEL)?;
            let unfinished = cache.join("unfinished");
            _ = fs::remove_dir_all(&unfinished);
            self.unpack(&archive, &unfinished)
                .and_then(|()| fs::rename(&unfinished, &folder))
                .map_err(unwritable)?;
        }
        Ok(folder)
    }

    fn download(&self, channel: &str) -> Result<Vec<u8>> {
        let url = format!("{channel}{}", self.file);
        let style = ProgressStyle::with_template("Downloading {msg} {wide_bar} {bytes}/{total_bytes}");
        let progress = ProgressBar::new(self.size).with_message(self.programs.join(" and "));
        progress.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let fetch = async {
            let client = reqwest::Client::builder()
                .read_timeout(crate::process::TIMEOUT)
                .build()?;
            let mut response = client.get(&url).send().await?.error_for_status()?;
            let mut archive = Vec::new();
            while progress.position() <= self.size
                && let Some(chunk) = response.chunk().await?
            {
                archive.extend_from_slice(&chunk);
                progress.inc(chunk.len() as u64);
            }
            Ok(archive)
        };
        let archive = crate::http::runtime()?.block_on(fetch);
        progress.finish_and_clear();
        let archive = archive.map_err(|cause| Error::Download {
            url: url.clone(),
            cause,
        })?;
        let found = hex::encode(Sha256::digest(&archive));
        if found == self.sha256 {
            Ok(archive)
        } else {
            Err(Error::Checksum {
                url,
                found,
                pinned: self.sha256,
            })
        }
    }

    fn unpack(&self, archive: &[u8], folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)?;
        let Some(stem) = self.file.strip_suffix(".conda") else {
            return self.unpack_tar(bzip2::read::BzDecoder::new(archive), folder);
        };
        let mut outer = zip::ZipArchive::new(Cursor::new(archive))?;
        self.unpack_tar(
            zstd::Decoder::new(outer.by_name(&format!("pkg-{stem}.tar.zst"))?)?,
            folder,
        )
    }

    fn unpack_tar(&self, tar: impl Read, folder: &Path) -> io::Result<()> {
        let mut archive = tar::Archive::new(tar);
        let mut missing = self.programs.len();
        let mut entries = archive.entries()?;
        while missing > 0 {
            let mut entry = entries.next().ok_or(io::ErrorKind::UnexpectedEof)??;
            let path = entry.path()?.into_owned();
            if let Some(program) = self
                .programs
                .iter()
                .find(|program| path == Path::new("bin").join(program))
            {
                entry.unpack(folder.join(program))?;
                missing -= 1;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_download_that_is_not_the_pinned_one_is_refused() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let channel = format!("http://{}/", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nabc")
                .unwrap();
        });
        let message = ETCD.download(&channel).unwrap_err().to_string();
        assert!(
            message.contains("has the SHA-256 ba7816bf") && message.ends_with(ETCD.sha256),
            "{message}"
        );
    }
}
