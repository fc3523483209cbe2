//! `pintle sandbox`, as the README runs it.

#![cfg(feature = "sandbox")]

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use pintle_sandbox::Result;

use super::PINTLE;
use crate::EXAMPLES;

fn sandbox(args: &[&str]) -> Result<(Option<i32>, String)> {
    let output = Command::new(PINTLE)
        .arg("sandbox")
        .args(args)
        .current_dir(EXAMPLES)
        .output()?;
    Ok((
        output.status.code(),
        String::from_utf8([output.stderr, output.stdout].concat()).unwrap(),
    ))
}

#[test]
fn the_demo_restarts_the_reader_alone_and_keeps_the_clone() -> Result<()> {
    let (code, printed) = sandbox(&["--demo"])?;
    assert_eq!(code, Some(0), "{printed}");
    for effect in [
        "deployment/invoices has reloader.stakater.com/auto, reads the copy, and rolls out revision 2",
        "deployment/checkout reads the Secret, and rolls out revision 2",
        "deployment/storefront does not, and is at revision 1",
        "is copied: token=first",
        "is restored: token=first",
        "is back: token=first",
        "follows its source: token=second",
    ] {
        assert!(printed.contains(effect), "no {effect:?} in:\n{printed}");
    }
    Ok(())
}

#[test]
fn a_command_runs_on_the_files_and_gives_its_status() -> Result<()> {
    let script = "kubectl get clusterpolicies --output=name; \
        kubectl auth can-i list secrets --as=system:serviceaccount:kyverno:kyverno-background-controller; exit 7";
    let (code, printed) = sandbox(&["restart/policy.yaml", "--", "sh", "-c", script])?;
    assert_eq!(code, Some(7), "{printed}");
    assert!(
        printed.ends_with("clusterpolicy.kyverno.io/restart-on-change\nno\n"),
        "{printed}"
    );
    Ok(())
}

#[test]
fn a_missing_file_is_named_before_anything_starts() -> Result<()> {
    let (code, printed) = sandbox(&["absent.yaml"])?;
    assert!(
        code == Some(1) && printed.starts_with("Error: cannot read absent.yaml"),
        "{printed}"
    );
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupt_leaves_no_server_and_no_file() -> Result<()> {
    let mut child = Command::new(PINTLE).arg("sandbox").stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(|line| line.unwrap());
    let export = lines.find(|line| line.contains("export KUBECONFIG")).unwrap();
    let kubeconfig = export.split('\'').nth(1).unwrap();
    assert!(fs::exists(kubeconfig)?);
    let is_child = |process: &PathBuf| {
        let status = fs::read_to_string(process.join("status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{}\n", child.id()))
    };
    let children: Vec<_> = fs::read_dir("/proc")?
        .flatten()
        .map(|entry| entry.path())
        .filter(is_child)
        .collect();
    assert!(children.len() >= 4, "{children:?}");

    Command::new("sh")
        .args(["-c", &format!("kill -s INT {}", child.id())])
        .status()?;
    assert!(child.wait()?.success());
    assert!(!children.iter().any(|process| process.exists()), "{children:?}");
    assert!(!fs::exists(kubeconfig)?);
    Ok(())
}
