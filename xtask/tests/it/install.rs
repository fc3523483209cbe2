//! What a real API server makes of the chart.

use std::collections::BTreeSet;

use pintle_sandbox::{ControlPlane, Program};
use pintle_value::{Value, json};

use crate::render::EVERYTHING;
use crate::{CHART, files_in, helm, render, suite};

/// Groups that other operators serve.
const ABSENT: [&str; 3] = ["cert-manager.io", "monitoring.coreos.com", "grafana.integreatly.org"];

#[test]
fn the_api_server_accepts_what_every_value_renders() {
    assert_accepted(&[EVERYTHING.to_owned()]);
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_the_api_server_accepts_what_users_values_render() {
    let files = files_in(&suite("field/values"));
    assert!(!files.is_empty());
    assert_accepted(
        &files
            .iter()
            .map(|file| format!("--values={}", file.display()))
            .collect::<Vec<_>>(),
    );
}

fn assert_accepted(all_values: &[String]) {
    let plane = ControlPlane::start().unwrap();
    let mut namespaces = BTreeSet::new();
    for values in all_values {
        for split in ["--set=pintle.split=false", "--set=pintle.split=true"] {
            let mut objects = render(&[values, split, "--set=crds.install=false"]);
            objects.retain(|object| !ABSENT.contains(&object.gvk().group.as_str()));
            for namespace in objects
                .iter()
                .map(Value::namespace)
                .filter(|namespace| !namespace.is_empty())
            {
                if namespaces.insert(namespace.to_owned()) {
                    plane.kubectl(&["create", "namespace", namespace]).unwrap();
                }
            }
            let manifests: String = objects.iter().map(|object| format!("{object}\n")).collect();
            let created = plane.run("kubectl", &["create", "--dry-run=server", "--filename=-"], &manifests);
            assert!(created.is_ok(), "{values} {split}: {created:?}");
        }
    }
}

#[test]
fn the_package_installs_far_below_helms_limit_with_restricted_pods() {
    let plane = ControlPlane::start().unwrap();
    plane.kubectl(&["create", "namespace", "policy"]).unwrap();
    let levels = [
        "pod-security.kubernetes.io/enforce=restricted",
        "pod-security.kubernetes.io/warn=restricted",
    ];
    plane
        .kubectl(&[&["label", "namespace", "policy"], &levels[..]].concat())
        .unwrap();
    let folder = plane.folder().display();
    helm(Program::Helm, &["package", CHART, &format!("--destination={folder}")]).unwrap();
    let package = format!("{folder}/pintle-{}.tgz", env!("CARGO_PKG_VERSION"));
    let install = [
        "install",
        "guard",
        &package,
        "--namespace=policy",
        "--set=pintle.split=true",
    ];
    plane.run(Program::Helm.locate().unwrap(), &install, "").unwrap();

    plane
        .wait_for("/api/v1/namespaces/policy/pods", |pods| {
            pods["items"].items().len() == 4
        })
        .unwrap();
    let hooks = [
        "template",
        "guard",
        CHART,
        "--namespace=policy",
        "--show-only=templates/hooks.yaml",
    ];
    let create = ["create", "--dry-run=server", "--warnings-as-errors", "--filename=-"];
    plane
        .run("kubectl", &create, &helm(Program::Helm, &hooks).unwrap())
        .unwrap();

    let release = plane
        .get("/api/v1/namespaces/policy/secrets/sh.helm.release.v1.guard.v1")
        .unwrap()
        .unwrap();
    assert!(release["data"]["release"].text().len() * 3 / 4 < 300 << 10);
}

/// Flux upgrades a release in place only if the chart's name in its history stays the same.
#[test]
fn packaged_as_kyverno_it_differs_in_nothing_but_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let mut xtask = std::process::Command::new(env!("CARGO_BIN_EXE_xtask"));
    assert!(
        xtask
            .args(["chart", "--name=kyverno", "--out"])
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    let package = format!("{}/kyverno-{}.tgz", folder.path().display(), env!("CARGO_PKG_VERSION"));
    assert!(
        helm(Program::Helm, &["show", "chart", &package])
            .unwrap()
            .contains("\nname: kyverno\n")
    );
    let [own, renamed] = [CHART, &package].map(|chart| {
        let text = helm(
            Program::Helm,
            &["template", "kyverno", chart, "--namespace=kyverno", EVERYTHING],
        )
        .unwrap();
        pintle_value::yaml::parse_all(&text.replace("helm.sh/chart: \"kyverno-", "helm.sh/chart: \"pintle-")).unwrap()
    });
    assert!(own.len() > 50 && own == renamed);
}

#[test]
fn an_open_report_keeps_what_other_engines_write() {
    let plane = ControlPlane::start().unwrap();
    let mut crds = render(&["--set=openreports.installCrds=true"]);
    crds.retain(|object| object.name() == "reports.openreports.io");
    plane.apply(&crds[0].to_string()).unwrap();
    let path = "/apis/openreports.io/v1alpha1/namespaces/default/reports";
    plane.wait_for(path, |_| true).unwrap();
    let report = json!({
        "apiVersion": "openreports.io/v1alpha1", "kind": "Report", "metadata": {"name": "a"},
        "source": "scanner", "configuration": {"limits": {"maxResults": 5, "statusFilter": ["fail"]}},
    });
    let stored = plane
        .call("POST", &format!("{path}?fieldValidation=Strict"), Some(&report))
        .unwrap();
    assert_eq!(
        (&stored["source"], &stored["configuration"]),
        (&report["source"], &report["configuration"])
    );
}
