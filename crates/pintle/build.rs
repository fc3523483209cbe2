//! Tells `pintle version` the commit and its time.
//!
//! Only a release build asks Git, so that a commit rebuilds nothing in development. Where there is no repository,
//! `PINTLE_BUILD_COMMIT` and `PINTLE_BUILD_TIME` give the values.

use std::env;
use std::path::Path;
use std::process::Command;

const ROOT: &str = "../..";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Without this check, a source archive inside another repository would get that one's commit.
    let asks_git =
        env::var("PROFILE").is_ok_and(|profile| profile == "release") && Path::new(ROOT).join(".git").exists();
    for (variable, format) in [
        ("PINTLE_BUILD_COMMIT", "--format=%H"),
        ("PINTLE_BUILD_TIME", "--format=%cI"),
    ] {
        println!("cargo::rerun-if-env-changed={variable}");
        let mut value = env::var(variable).ok().filter(|value| !value.is_empty());
        if value.is_none() && asks_git {
            value = git(&["log", "-1", "--no-show-signature", format]);
        }
        println!("cargo::rustc-env={variable}={}", value.as_deref().unwrap_or("---"));
    }
    if asks_git {
        // A checkout changes the first, and a commit the second.
        for name in ["HEAD", "logs/HEAD"] {
            let path = git(&["rev-parse", "--git-path", name]).map(|path| Path::new(ROOT).join(path));
            if let Some(path) = path.filter(|path| path.exists()) {
                println!("cargo::rerun-if-changed={}", path.display());
            }
        }
    }
}

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").current_dir(ROOT).args(args).output().ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
