//! What the chart renders.

use std::fs;

use pintle_sandbox::Program;
use pintle_value::{Value, yaml};

use crate::{CHART, helm, render, suite};

pub(crate) const EVERYTHING: &str = concat!("--values=", env!("CARGO_MANIFEST_DIR"), "/tests/it/everything.yaml");

fn render_without_crds(args: &[&str]) -> Vec<Value> {
    render(&[&["--set=crds.install=false"], args].concat())
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects
        .iter()
        .find(|object| object.kind() == kind && object.name() == name);
    assert!(found.is_some(), "no {kind} {name}");
    found.unwrap()
}

fn names<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a str> {
    objects
        .iter()
        .filter(|object| object.kind() == kind)
        .map(Value::name)
        .collect()
}

fn flags(deployment: &Value) -> Vec<&str> {
    deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .items()
        .iter()
        .map(Value::text)
        .collect()
}

#[test]
fn helm_3_and_4_lint_it_and_render_it_alike_every_time() {
    let mut renderings = Vec::new();
    for program in [Program::Helm3, Program::Helm, Program::Helm] {
        helm(program, &["lint", "--strict", CHART, EVERYTHING]).unwrap();
        let text = helm(
            program,
            &["template", "kyverno", CHART, EVERYTHING, "--kube-version=1.34.0"],
        )
        .unwrap();
        renderings.push(yaml::parse_all(&text).unwrap());
    }
    assert!(renderings.iter().all(|rendering| *rendering == renderings[0]));
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_split_it_has_the_names_selectors_and_filters_of_kyvernos_release() {
    let file = suite("../reference/recorded/release.yaml");
    let ours = render_without_crds(&["--set=pintle.split=true"]);
    for theirs in yaml::parse_all(&fs::read_to_string(file).unwrap())
        .unwrap()
        .iter()
        .filter(|it| !it.is_null())
    {
        let ours = find(&ours, theirs.kind(), theirs.name());
        assert_eq!(
            ours["spec"]["selector"],
            theirs["spec"]["selector"],
            "{}",
            theirs.name()
        );
        for field in ["aggregationRule", "roleRef", "subjects"] {
            assert_eq!(ours[field], theirs[field], "{}", theirs.name());
        }
        let filters = |map: &Value| {
            let mut filters: Vec<_> = map["data"]["resourceFilters"]
                .text()
                .split_whitespace()
                .map(str::to_owned)
                .collect();
            // Kyverno's chart has no filters for these roles and bindings of its own.
            filters.retain(|filter| !filter.contains(":rbac:") && !filter.ends_with(":view]"));
            filters.sort();
            filters
        };
        assert_eq!(filters(ours), filters(theirs));
    }
}

#[test]
fn one_deployment_takes_the_settings_of_all_that_it_hosts() {
    let objects = render_without_crds(&[EVERYTHING]);
    assert_eq!(names(&objects, "Deployment"), ["kyverno-admission-controller"]);
    assert_eq!(names(&objects, "ServiceMonitor"), ["kyverno-admission-controller"]);
    let deployment = find(&objects, "Deployment", "kyverno-admission-controller");
    let flags = flags(deployment);
    for flag in [
        "--clientRateLimitQPS=2000000",
        "--genWorkers=4",
        "--backgroundScan=false",
        "--imagePullSecrets=a,b",
    ] {
        assert!(flags.contains(&flag), "{flag} is not in {flags:?}");
    }
    for service in objects.iter().filter(|object| object.kind() == "Service") {
        assert_eq!(
            service["spec"]["selector"],
            deployment["spec"]["selector"]["matchLabels"],
            "{}",
            service.name()
        );
    }
}

#[test]
fn a_disabled_controller_leaves_nothing() {
    let objects = render_without_crds(&["--set=reportsController.enabled=false"]);
    assert!(
        objects
            .iter()
            .all(|object| !object.name().contains("reports-controller"))
    );
    let deployment = find(&objects, "Deployment", "kyverno-admission-controller");
    assert!(flags(deployment).contains(&"--roles=admission,background,cleanup"));
}

#[test]
fn names_follow_the_release_and_the_overrides() {
    let text = helm(
        Program::Helm,
        &[
            "template",
            "policy",
            CHART,
            "--set=crds.install=false,nameOverride=guard",
        ],
    )
    .unwrap();
    let objects = yaml::parse_all(&text).unwrap();
    find(&objects, "Deployment", "guard-admission-controller");
    find(&objects, "Service", "policy-guard-svc");
    find(&objects, "ClusterRole", "policy-guard:background-controller");
}

#[test]
fn a_parent_chart_can_call_the_helpers_with_its_own_scope() {
    let parent = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| fs::write(parent.path().join(path), text).unwrap();
    ["charts", "templates"]
        .iter()
        .for_each(|folder| fs::create_dir(parent.path().join(folder)).unwrap());
    std::os::unix::fs::symlink(CHART, parent.path().join("charts/pintle")).unwrap();
    let dependency = "{name: pintle, alias: kyverno, version: '*', condition: kyverno.enabled}";
    write(
        "Chart.yaml",
        &format!("{{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    write(
        "values.yaml",
        "{global: {cluster: east}, kyverno: {enabled: true, crds: {install: false}}}",
    );
    write(
        "templates/own.yaml",
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ include "kyverno.fullname" . }},
            namespace: {{ include "kyverno.namespace" . }}},
            data: {{ include "kyverno.admission-controller.matchLabels" .Subcharts.kyverno | fromYaml | toJson }} }"#,
    );
    let text = helm(
        Program::Helm,
        &["template", "web", parent.path().to_str().unwrap(), "--namespace=ops"],
    )
    .unwrap();
    let objects = yaml::parse_all(&text).unwrap();
    let own = find(&objects, "ConfigMap", "web-platform");
    let ours = find(&objects, "Deployment", "kyverno-admission-controller");
    assert_eq!(
        (own.namespace(), &own["data"]),
        ("ops", &ours["spec"]["selector"]["matchLabels"])
    );
}

#[test]
fn filters_can_be_added_and_taken_away() {
    let objects = render_without_crds(&[EVERYTHING]);
    let filters = find(&objects, "ConfigMap", "kyverno")["data"]["resourceFilters"].text();
    assert!(
        filters.contains("[Lease,kyverno,*]") && filters.contains("[*/*,ci,*]"),
        "{filters}"
    );
    assert!(
        !filters.contains("[Node,*,*]") && !filters.contains("kube-public"),
        "{filters}"
    );
}

#[test]
fn a_value_of_the_wrong_type_is_refused_by_name() {
    let refusal = helm(
        Program::Helm,
        &[
            "template",
            CHART,
            "--set-string=features.policyExceptions.enabled=false",
        ],
    );
    assert!(refusal.unwrap_err().contains("policyExceptions"));
}

#[test]
fn the_notes_name_the_values_that_have_no_effect() {
    let args = [
        "install",
        "kyverno",
        CHART,
        "--dry-run=client",
        "--set=crds.install=false",
        EVERYTHING,
    ];
    let output = helm(Program::Helm, &args).unwrap();
    let (_, stale) = output.split_once("have no effect, and can be removed:").unwrap();
    assert_eq!(
        stale.split_whitespace().collect::<Vec<_>>(),
        ["admissionController.container.image", "cleanupJobs"]
    );
}

#[test]
fn hooks_follow_the_security_context_of_the_admission_controller() {
    let contexts = |values: &[&str]| {
        let pod =
            find(&render_without_crds(values), "Job", "kyverno-hook-pre-delete")["spec"]["template"]["spec"].clone();
        (
            pod["securityContext"].clone(),
            pod["containers"][0]["securityContext"].clone(),
        )
    };
    assert_eq!(contexts(&[]).1["runAsUser"], Value::Int(65534));
    let (pod, container) = contexts(&[
        "--set=admissionController.container.securityContext.runAsUser=null",
        "--set=admissionController.podSecurityContext.fsGroup=7",
        "--set=webhooksCleanup.securityContext.readOnlyRootFilesystem=false",
    ]);
    assert_eq!(pod["fsGroup"], Value::Int(7));
    let fields = ["runAsUser", "readOnlyRootFilesystem", "runAsNonRoot"].map(|field| container[field].to_string());
    assert_eq!(fields, ["null", "false", "true"]);
}

#[test]
fn kubernetes_1_29_gets_no_selectable_fields() {
    let has_them = |version| {
        render(&[version])
            .iter()
            .any(|crd| crd["spec"]["versions"][0].get("selectableFields").is_some())
    };
    assert_eq!(
        ["--kube-version=1.29.4-eks-1", "--kube-version=1.30.0"].map(has_them),
        [false, true]
    );
}

#[test]
#[ignore = "needs promtool"]
fn each_kind_of_trouble_raises_its_own_alert() {
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/alerts.yaml");
    assert!(
        std::process::Command::new("promtool")
            .args(["test", "rules", cases])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn restarts_and_copies_by_annotation_bring_their_flags_and_permissions_only_when_enabled() {
    let role = |feature: &str| format!("kyverno:background-controller:{feature}");
    assert!(
        !names(&render_without_crds(&[]), "ClusterRole")
            .iter()
            .any(|name| name.contains(":re") && name.contains("background"))
    );
    let refused = helm(Program::Helm, &["template", CHART, "--set=pintle.reflect.enabled=true"]).unwrap_err();
    assert!(refused.contains("needs pintle.reflect.sourceNamespaces"), "{refused}");

    let reload = "--set=pintle.reload.enabled=true,pintle.reload.ignoreJobs=true,pintle.reload.namespaces={shop,blog}";
    let reflect = "--set=pintle.reflect.enabled=true,pintle.reflect.sourceNamespaces={vault,cert-*}";
    let objects = render_without_crds(&[reload, reflect, "--set=pintle.split=true"]);
    let given = flags(find(&objects, "Deployment", "kyverno-background-controller"));
    for flag in [
        "--reload=true",
        "--reloadIgnore=jobs",
        "--reloadNamespaces=shop,blog",
        "--reflectSourceNamespaces=vault,cert-*",
    ] {
        assert!(given.contains(&flag), "{given:?}");
    }
    find(&objects, "ClusterRoleBinding", &role("reflect"));
    let granted = objects.iter().filter(|object| object.name() == role("reload"));
    let granted: Vec<_> = granted
        .map(|object| format!("{} {}", object.kind(), object.namespace()))
        .collect();
    assert_eq!(
        granted,
        ["Role shop", "Role blog", "RoleBinding shop", "RoleBinding blog"]
    );
    assert!(
        !find(&objects, "Role", &role("reload"))["rules"]
            .to_string()
            .contains("delete")
    );
}
