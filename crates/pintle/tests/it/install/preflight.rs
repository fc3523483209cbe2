//! `pintle preflight` on files. The tests of the switch run it on a cluster.

use std::process::Command;

use pintle_sandbox::{ControlPlane, Result};

use super::{CHART, FIXTURES, PINTLE, helm, hook};

fn preflight(args: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(PINTLE)
        .arg("preflight")
        .args(args)
        .current_dir(FIXTURES)
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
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

const IDLE: &str = "ClusterCleanupPolicy old-pods is idle under Kyverno 1.20, and would DELETE resources again";

#[test]
fn idle_policies_stop_a_switch_from_1_20_until_the_user_agrees() {
    for (agreement, expected) in [(None, 1), (Some("--resume-classic-policies"), 0)] {
        let (code, printed) = preflight(&Vec::from_iter(agreement.into_iter().chain(["idle.yaml"])));
        assert!(code == Some(expected) && printed.contains(IDLE), "{printed}");
    }
}

#[test]
fn the_hook_stops_a_switch_from_1_20_too() -> Result<()> {
    let plane = ControlPlane::start()?;
    let release = ["kyverno", CHART, "--namespace=kyverno"];
    plane.kubectl(&["create", "namespace", "kyverno"])?;
    plane.apply(&helm(
        &plane,
        &["template", "kyverno", CHART, "--show-only=templates/crds.yaml"],
    )?)?;
    plane.wait_for("/apis/kyverno.io/v2/clustercleanuppolicies", |_| true)?;
    plane.run(PINTLE, &["check-legacy-policies"], "")?;
    plane.apply(&std::fs::read_to_string(format!("{FIXTURES}/idle.yaml"))?)?;
    let refusal = plane
        .run(PINTLE, &["check-legacy-policies"], "")
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("found 1 legacy policy resource(s)"), "{refusal}");

    let (succeeded, printed) = hook(&plane, "pre-upgrade", &release)?;
    assert!(!succeeded && printed.contains(IDLE), "{printed}");
    let agreed = [&release[..], &["--set=pintle.preflight.resumeClassicPolicies=true"]].concat();
    let (succeeded, printed) = hook(&plane, "pre-upgrade", &agreed)?;
    assert!(succeeded, "{printed}");
    Ok(())
}

#[test]
fn it_blocks_what_flux_would_uninstall_and_folds_deprecations() {
    let (code, printed) = preflight(&["flux.yaml", "--output-format=json"]);
    let found = pintle_value::json::parse(&printed).unwrap();
    let blockers: Vec<_> = found["blockers"].items().iter().map(|line| line.text()).collect();
    assert_eq!(
        (code, blockers.len(), found["deprecations"].items().len()),
        (Some(1), 2, 2),
        "{printed}"
    );
    assert!(blockers[0].starts_with("flux.yaml:14: reportsServer.enabled: Pintle's chart has no reports server"));
    assert!(blockers[1].starts_with("flux.yaml:5: HelmRelease flux-system/renamed: with the chart pintle, Flux would"));
    let (_, printed) = preflight(&["flux.yaml"]);
    assert_eq!(printed.matches("deprecated").count(), 1, "{printed}");
}

#[test]
fn it_finds_what_can_change_a_cluster_and_is_not_stopped_by_one_broken_rule() {
    let (code, printed) = preflight(&["differences.yaml"]);
    assert_eq!(code, Some(0), "{printed}");
    insta::assert_snapshot!(printed);
}
