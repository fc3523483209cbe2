//! `cargo xtask pgo`: the binary that is released, built with profile-guided optimisation.
//!
//! 1. `instrument` builds a `pintle` that counts how often each branch runs.
//! 2. `train` runs it on the [training workload](crate::bench::training), and merges the counts into a profile.
//! 3. `optimize` builds `pintle` again. It makes the code that ran often fast and the code that never ran small, and
//!    keeps the two apart, so that few pages of the binary are resident.
//!
//! The compiler finds a function's counts by the name of its symbol. That name depends on the compiler, the target,
//! the features and Cargo's profile, so both builds go through [`dist::build_with`]. A function that was edited between
//! them is compiled without its counts. Training runs the binary, so it cannot be for another architecture.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::bench::training;
use crate::command::output;
use crate::dist;

const INSTRUMENTED: &str = "pintle-instrumented";
const PROFILE: &str = "pintle.profdata";
const OPTIMIZED: &str = "pintle";

/// By default LLVM also takes code that ran only a few times for cold. That would scatter the code of start-up, which
/// is resident, among the code that never runs.
const ONLY_UNUSED_CODE_IS_COLD: &str = "-Cllvm-args=-profile-summary-cold-count=0";
const LINKER_FLAGS: [&str; 2] = [
    // Groups the functions by how often they ran.
    "-z,keep-text-section-prefix",
    // Shrinks the table of relocations, all of which is read at start-up. It needs glibc 2.36.
    "-z,pack-relative-relocs",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// By default all three
    steps: Vec<Step>,
    /// An llvm-profdata of the compiler's LLVM version; by default that of `rustup component add llvm-tools`
    #[arg(long, value_name = "PROGRAM")]
    llvm_profdata: Option<PathBuf>,
    /// The folder for the two binaries and the profile
    #[arg(long, value_name = "FOLDER", default_value = "target/dist/pgo")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Step {
    /// Builds pintle-instrumented
    Instrument,
    /// Runs it for about a minute, and writes pintle.profdata
    Train,
    /// Builds pintle with that profile
    Optimize,
}

pub(crate) fn run(root: &Path, args: &Args) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "training needs Linux; `cargo xtask archive` builds without a profile"
    );
    let is_wanted = |step| args.steps.is_empty() || args.steps.contains(&step);
    // What training needs is checked first, since the build before it takes long.
    let mut profdata = None;
    if is_wanted(Step::Train) {
        profdata = Some(find_profdata(args.llvm_profdata.as_deref())?);
        training::prepare()?;
    }
    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    // Cargo runs the compiler in each crate's folder, so the profile's path must be absolute.
    let folder = args.out.canonicalize()?;

    if is_wanted(Step::Instrument) {
        build(root, &["-Cprofile-generate"], &folder.join(INSTRUMENTED))?;
    }
    if let Some(profdata) = profdata {
        train(root, &folder, &profdata)?;
    }
    if is_wanted(Step::Optimize) {
        // Cargo compiles everything again when this file changes.
        let profile = result_of("train", &folder.join(PROFILE))?;
        let use_profile = format!("-Cprofile-use={}", profile.display());
        build(root, &[&use_profile, ONLY_UNUSED_CODE_IS_COLD], &folder.join(OPTIMIZED))?;
    }
    Ok(())
}

fn build(root: &Path, rustc_flags: &[&str], destination: &Path) -> Result<()> {
    let built = dist::build_with(root, rustc_flags, &LINKER_FLAGS)?;
    fs::copy(built, destination).with_context(|| format!("cannot write {}", destination.display()))?;
    let mut version = Command::new(destination);
    version.arg("version").env(training::PROFILE_VARIABLE, "/dev/null");
    output(&mut version).context("the binary does not start; it must be linked with glibc 2.36 or later")?;
    println!("{}", destination.display());
    Ok(())
}

fn train(root: &Path, folder: &Path, profdata: &Path) -> Result<()> {
    let instrumented = result_of("instrument", &folder.join(INSTRUMENTED))?;
    let counts = tempfile::tempdir()?;
    training::run(root, &instrumented, counts.path())?;
    let profile = folder.join(PROFILE);
    let mut merge = Command::new(profdata);
    merge.args(["merge", "--output"]).arg(&profile).arg(counts.path());
    output(&mut merge)?;
    println!("{}", profile.display());
    Ok(())
}

/// The file that an earlier step wrote.
fn result_of(step: &str, path: &Path) -> Result<PathBuf> {
    ensure!(
        path.is_file(),
        "there is no {}: run `cargo xtask pgo {step}` first",
        path.display()
    );
    Ok(path.to_owned())
}

/// Fails unless the program runs and is of the compiler's LLVM, since the format of the counts changes with it.
fn find_profdata(given: Option<&Path>) -> Result<PathBuf> {
    let rustc = |args: &[&str]| output(Command::new("rustc").args(args));
    let needed = llvm_major(&rustc(&["--version", "--verbose"])?).context("rustc does not name its LLVM")?;
    let advice = format!("run `rustup component add llvm-tools`, or name that of LLVM {needed} with --llvm-profdata");
    let program = match given {
        Some(program) => program.to_owned(),
        None => Path::new(rustc(&["--print", "target-libdir"])?.trim()).with_file_name("bin/llvm-profdata"),
    };
    let version = output(Command::new(&program).args(["merge", "--version"]))
        .with_context(|| format!("there is no working llvm-profdata: {advice}"))?;
    ensure!(
        llvm_major(&version) == Some(needed),
        "{} is not of the compiler's LLVM: {advice}",
        program.display()
    );
    Ok(program)
}

/// LLVM's major version, from what a program prints for `--version`.
fn llvm_major(printed: &str) -> Option<u32> {
    let (_, version) = printed.split_once("LLVM version")?;
    version.trim_start_matches([':', ' ']).split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_of_llvm_is_read_as_each_program_prints_it() {
        for printed in [
            "rustc 1.95.0\nrelease: 1.95.0\nLLVM version: 22.1.2\n",
            "Debian LLVM version 22.1.8\n  Optimized build.\n",
            "LLVM (http://llvm.org/):\n  LLVM version 22.1.2-rust-1.95.0-stable\n",
        ] {
            assert_eq!(llvm_major(printed), Some(22), "{printed}");
        }
        assert_eq!(llvm_major("true (GNU coreutils) 9.1"), None);
    }

    #[test]
    fn a_missing_or_different_profdata_is_refused_with_advice() {
        for (program, cause) in [
            ("/no/llvm-profdata", "there is no working llvm-profdata"),
            ("true", "true is not of the compiler's LLVM"),
        ] {
            let error = find_profdata(Some(Path::new(program))).unwrap_err().to_string();
            assert!(error.starts_with(cause) && error.contains("--llvm-profdata"), "{error}");
        }
    }
}
