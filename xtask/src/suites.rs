//! `cargo xtask suites`: other projects' test suites, at pinned commits. This repository holds no copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write to, which `PINTLE_SUITES` names for the tests
    #[arg(long, value_name = "FOLDER", default_value = "target/suites")]
    out: PathBuf,
}

struct Suite<'a> {
    name: &'a str,
    repository: &'a str,
    commit: &'a str,
    folder: &'a str,
    /// Files of that folder that do not apply to Pintle.
    without: &'a [&'a str],
}

const SUITES: [Suite<'static>; 4] = [
    Suite {
        name: "cel",
        repository: "https://github.com/google/cel-spec",
        commit: "508bd98efda47d85bcf1b9930dd5f35fa37e9a18",
        folder: "tests/simple/testdata",
        // These are about protobuf messages, or about interfaces that Kubernetes does not use.
        without: &[
            "README.md",
            "block_ext.textproto",
            "dynamic.textproto",
            "enums.textproto",
            "proto2.textproto",
            "proto2_ext.textproto",
            "proto3.textproto",
            "type_deduction.textproto",
            "unknowns.textproto",
            "wrappers.textproto",
        ],
    },
    Suite {
        name: "jmespath",
        repository: "https://github.com/jmespath/jmespath.test",
        commit: "53abcc37901891cf4308fcd910eab287416c4609",
        folder: "tests",
        without: &[],
    },
    Suite {
        name: "pod-security",
        repository: "https://github.com/kubernetes/pod-security-admission",
        commit: "8f84a87c7f617f64a4ddc1aea24aeeb7a2e07cb8",
        folder: "test/testdata",
        without: &["README.md"],
    },
    Suite {
        name: "policies",
        repository: "https://github.com/kyverno/policies",
        commit: "b9c4317ce02256dc66118e08bb3e9345e7bfce5c",
        folder: "",
        without: &[],
    },
];

pub(crate) fn run(root: &Path, args: &Args) -> Result<()> {
    let out = root.join(&args.out);
    SUITES.iter().try_for_each(|suite| {
        suite
            .install(&out)
            .with_context(|| format!("cannot get {}", suite.repository))
    })
}

impl Suite<'_> {
    /// Does nothing if the suite is there at its commit. A failure leaves the earlier copy as it was.
    fn install(&self, out: &Path) -> Result<()> {
        let destination = out.join(self.name);
        let stamp = out.join(format!("{}.commit", self.name));
        if destination.exists() && fs::read_to_string(&stamp).is_ok_and(|commit| commit == self.commit) {
            return Ok(());
        }
        fs::create_dir_all(out)?;
        let scratch = tempfile::tempdir_in(out)?;
        let files = scratch.path().join("files");
        fs::create_dir(&files)?;
        let git = |args: &[&str]| {
            output(
                Command::new("git")
                    .current_dir(&files)
                    .arg("--git-dir=../git")
                    .args(args),
            )
        };
        git(&["init", "--quiet", "--bare"])?;
        git(&["fetch", "--quiet", "--depth=1", self.repository, self.commit])?;
        git(&[
            "--work-tree=.",
            "read-tree",
            "--reset",
            "-u",
            &format!("{}:{}", self.commit, self.folder),
        ])?;
        for file in self.without {
            fs::remove_file(files.join(file)).with_context(|| format!("it has no {file}"))?;
        }
        if destination.exists() {
            fs::rename(&destination, scratch.path().join("earlier"))?;
        }
        fs::rename(&files, &destination)?;
        fs::write(&stamp, self.commit)?;
        println!("{} is at {}", destination.display(), self.commit);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suite_is_one_folder_of_one_commit() {
        let [origin, out] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let git = |args: &[&str]| {
            let mut git = Command::new("git");
            git.current_dir(&origin).args([
                "-c",
                "user.name=a",
                "-c",
                "user.email=a@b",
                "-c",
                "commit.gpgSign=false",
            ]);
            output(git.args(args)).unwrap().trim().to_owned()
        };
        git(&["init", "--quiet"]);
        let [first, second] = ["first", "second"].map(|name| {
            _ = fs::remove_dir_all(origin.path().join("data"));
            fs::create_dir(origin.path().join("data")).unwrap();
            for file in ["Makefile", "data/README", &format!("data/{name}")] {
                fs::write(origin.path().join(file), name).unwrap();
            }
            git(&["add", "--all"]);
            git(&["commit", "--quiet", "--message", name]);
            git(&["rev-parse", "HEAD"])
        });
        let url = format!("file://{}", origin.path().display());
        let install = |repository: &str, commit: &str| {
            let result = Suite {
                name: "s",
                repository,
                commit,
                folder: "data",
                without: &["README"],
            }
            .install(out.path());
            let files = out
                .path()
                .join("s")
                .read_dir()
                .unwrap()
                .map(|file| file.unwrap().file_name().into_string().unwrap());
            (result.is_ok(), files.collect::<Vec<_>>().join(" "))
        };
        assert_eq!(install(&url, &first), (true, "first".into()));
        assert_eq!(install("absent", &first), (true, "first".into()));
        assert_eq!(install("absent", &second), (false, "first".into()));
        assert_eq!(install(&url, &second), (true, "second".into()));
    }
}
