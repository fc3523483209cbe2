//! The switch as Flux and Argo CD make it. Neither runs here: each test takes the steps that the tool takes.

use std::collections::BTreeSet;
use std::fs;

use pintle_sandbox::{ControlPlane, Result};
use pintle_value::{Value, json, yaml};
use walkdir::WalkDir;

use super::switch::install;
use super::{CHART, PINTLE, helm};

const POLICY: &str = "/apis/kyverno.io/v1/clusterpolicies/kept";

/// What a chart holds, as a tool without a cluster renders it. Hooks are left out.
fn render(plane: &ControlPlane, values: &str) -> Result<Vec<Value>> {
    let mut objects = yaml::parse_all(&helm(
        plane,
        &["template", "kyverno", CHART, "--namespace=kyverno", values],
    )?)?;
    objects.retain(|object| !object.is_null());
    Ok(objects)
}

/// Installs a stand-in for Kyverno's release, with unprotected CRDs, a reports server and Flux's labels, and a policy.
fn install_kyverno(plane: &ControlPlane) -> Result<Vec<Value>> {
    let mut release = render(plane, "--set=pintle.split=true")?;
    let mut server = release
        .iter()
        .find(|object| object.kind() == "Deployment")
        .unwrap()
        .clone();
    server.set(&["metadata", "name"], "reports-server");
    server.set(
        &["metadata", "labels"],
        json!({"app.kubernetes.io/name": "reports-server"}),
    );
    release.push(server);
    for object in &mut release {
        object.unset(&["metadata", "annotations"]);
        for (label, value) in [
            ("helm.sh/chart", "kyverno-3.9.0"),
            ("helm.toolkit.fluxcd.io/namespace", "flux-system"),
            ("helm.toolkit.fluxcd.io/name", "kyverno"),
        ] {
            object.set(&["metadata", "labels", label], value);
        }
    }
    install(plane, &release)?;
    let rule = json!({"name": "a", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": {"deny": {}}});
    let policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "kept"}, "spec": {"rules": [rule]}});
    plane.apply(&policy.to_string())?;
    Ok(release)
}

fn blockers(plane: &ControlPlane, flags: &[&str]) -> Result<String> {
    let output = plane
        .command(PINTLE)
        .args(["preflight", "--output-format=json"])
        .args(flags)
        .output()?;
    assert_eq!(
        output.status.code(),
        Some(1),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(json::parse(output.stdout)?["blockers"].to_string())
}

/// Our chart as `cargo xtask chart --name kyverno` packages it.
fn renamed_chart(plane: &ControlPlane) -> Result<String> {
    let copy = plane.folder().join("renamed");
    for file in WalkDir::new(CHART)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file())
    {
        let path = copy.join(file.path().strip_prefix(CHART).unwrap());
        fs::create_dir_all(path.parent().unwrap())?;
        fs::copy(file.path(), path)?;
    }
    let text = fs::read_to_string(copy.join("Chart.yaml"))?;
    fs::write(copy.join("Chart.yaml"), text.replace("name: pintle", "name: kyverno"))?;
    Ok(copy.display().to_string())
}

/// Flux uninstalls first if the chart's name is not the one in the release's history.
fn reconcile_as_flux(plane: &ControlPlane, chart: &str) -> Result<()> {
    let list = ["list", "--namespace=kyverno", "--output=json"];
    let installed = json::parse(plane.run(pintle_sandbox::Program::Helm.locate()?, &list, "")?)?;
    let wanted = yaml::parse(&fs::read_to_string(format!("{chart}/Chart.yaml"))?)?;
    if installed[0]["chart"].text().rsplit_once('-').unwrap().0 == wanted["name"].text() {
        helm(plane, &["upgrade", "kyverno", chart, "--namespace=kyverno"]).map(drop)
    } else {
        helm(plane, &["uninstall", "kyverno", "--namespace=kyverno"]).map(drop)
    }
}

#[test]
fn flux_keeps_the_policies_only_with_the_chart_that_preflight_asks_for() -> Result<()> {
    let plane = ControlPlane::start()?;
    install_kyverno(&plane)?;
    let found = blockers(&plane, &[])?;
    assert!(
        found.contains("HelmRelease flux-system/kyverno: with the chart pintle, Flux would uninstall"),
        "{found}"
    );
    let found = blockers(&plane, &["--chart-name=kyverno"])?;
    assert!(
        !found.contains("Flux") && found.contains("Deployment kyverno/reports-server: Pintle's chart has no"),
        "{found}"
    );
    let refused = helm(
        &plane,
        &[
            "upgrade",
            "kyverno",
            CHART,
            "--namespace=kyverno",
            "--set=reportsServer.enabled=true",
        ],
    );
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("would remove the reports server reports-server")
    );

    // No hook runs here, as with Flux's `disableHooks`.
    for values in ["--set=crds.install=false", "--set=pintle.shadow.enabled=true"] {
        let refusal = helm(&plane, &["upgrade", "kyverno", CHART, "--namespace=kyverno", values]).unwrap_err();
        assert!(
            refusal.to_string().contains("and all its objects would be deleted"),
            "{refusal}"
        );
    }

    let policy = plane.get(POLICY)?.unwrap();
    reconcile_as_flux(&plane, &renamed_chart(&plane)?)?;
    assert_eq!(plane.get(POLICY)?.unwrap().uid(), policy.uid());

    helm(&plane, &["rollback", "kyverno", "1", "--namespace=kyverno"])?;
    reconcile_as_flux(&plane, CHART)?;
    plane.wait("the policy to be lost", || Ok(plane.get(POLICY)?.is_none()))
}

/// Argo CD renders the chart without a cluster, applies it, and prunes what is no longer in it.
#[test]
fn argo_cd_keeps_the_policies() -> Result<()> {
    let plane = ControlPlane::start()?;
    let before = install_kyverno(&plane)?;
    let after = render(&plane, "--set=pintle.split=false")?;
    let policy = plane.get(POLICY)?.unwrap();
    let key = |object: &Value| format!("{} {}/{}", object.kind(), object.namespace(), object.name());
    let kept: BTreeSet<_> = after.iter().map(key).collect();
    let applied: String = after.iter().map(|object| format!("{object}\n")).collect();
    let pruned: String = before
        .iter()
        .filter(|it| !kept.contains(&key(it)))
        .map(|it| format!("{it}\n"))
        .collect();
    plane.run(
        "kubectl",
        &["apply", "--server-side", "--force-conflicts", "--filename=-"],
        &applied,
    )?;
    let deleted = plane.run("kubectl", &["delete", "--filename=-"], &pruned)?;
    assert!(
        deleted.contains("kyverno-background-controller") && !deleted.contains("customresource"),
        "{deleted}"
    );
    assert_eq!(plane.get(POLICY)?.unwrap().uid(), policy.uid());
    Ok(())
}
