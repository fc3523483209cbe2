//! The command line, on the benchmarks' policies and on the examples.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::PROFILE_VARIABLE;
use super::admission::MORE_POLICIES;
use crate::bench::growth::apply::write_pods;
use crate::bench::workload::{Family, Workload};

const PODS: usize = 1000;
const FEW_PODS: usize = 20;

/// How often to run each command, its arguments, and something that it prints once it has done its work.
const COMMANDS: [(usize, &str, &str); 12] = [
    (6, "apply classic.yaml more.yaml --resource pods.yaml", "error: 0"),
    (6, "apply classic.yaml --resource pods.yaml", "fail: 100,"),
    (4, "apply cel.yaml --resource pods.yaml", "fail: 100,"),
    (1, "apply classic.yaml --resource pods.yaml --table", "fail: 100,"),
    (
        1,
        "apply classic.yaml --resource pods.yaml --policy-report",
        "fail: 100",
    ),
    (20, "test examples/pod-security", " 0 tests failed"),
    (
        3,
        "test examples/copy-secret examples/restart examples/set-up-namespace",
        " 0 tests failed",
    ),
    (1, "plan classic.yaml --resource pods.yaml", "require-owner"),
    (
        1,
        "plan examples/copy-secret/policy.yaml -r examples/copy-secret/source.yaml -r examples/copy-secret/tests/resources.yaml",
        "create",
    ),
    (
        3,
        "lint classic.yaml cel.yaml more.yaml --resource few-pods.yaml",
        "0 errors",
    ),
    (1, "convert classic.yaml --cases 100", "kind: ValidatingPolicy"),
    (1, "explain classic.yaml --resource few-pods.yaml", "require-owner"),
];

pub(super) fn run(root: &Path, pintle: &Path, counts: &Path) -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let folder = temporary.path();
    let workload = Workload::written()?;
    fs::write(folder.join("classic.yaml"), Family::Classic.source())?;
    fs::write(folder.join("cel.yaml"), Family::Cel.source())?;
    fs::write(folder.join("more.yaml"), MORE_POLICIES)?;
    write_pods(&folder.join("pods.yaml"), &workload, PODS)?;
    write_pods(&folder.join("few-pods.yaml"), &workload, FEW_PODS)?;
    std::os::unix::fs::symlink(root.join("examples"), folder.join("examples"))?;

    for (times, arguments, expected) in COMMANDS {
        let mut command = Command::new(pintle);
        command.args(arguments.split(' '));
        command.current_dir(folder).env(PROFILE_VARIABLE, counts);
        for _ in 0..times {
            let output = command.output()?;
            let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
            ensure!(
                printed.contains(expected),
                "`pintle {arguments}` did not print {expected:?}:\n{printed}"
            );
        }
    }
    Ok(())
}
