//! `pintle preflight` on files. The tests of the switch run it on a cluster.

use std::process::Command;

use super::{FIXTURES, PINTLE};

fn preflight(args: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(PINTLE).arg("preflight").args(args).current_dir(FIXTURES).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn it_names_each_fault_and_difference_with_its_line() {
    let (code, printed) = preflight(&["faulty.yaml", "--values=faulty-values.yaml"]);
    assert_eq!(code, Some(1), "{printed}");
    insta::assert_snapshot!(printed);
}

#[test]
fn it_passes_what_runs_alike() {
    let clear = "Read 1 policy and 1 exception.\n\nNothing stands in the way of the switch.\n";
    assert_eq!(preflight(&["shadow.yaml"]), (Some(0), clear.to_owned()));
}
