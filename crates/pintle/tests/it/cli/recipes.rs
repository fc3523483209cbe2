//! The recipes in `examples/`, in both families, as `pintle create policy` writes them.
//!
//! Each has its own `kyverno-test.yaml`. The other tests here are for what such a file cannot express.

use std::fs;

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use pintle_sandbox::Program;
use pintle_value::{Value, json};

use super::Workspace;
use super::registry::Registry;
use crate::EXAMPLES;

const FAMILIES: [&str; 2] = ["classic", "cel"];

/// A workspace whose folder `recipe` holds this recipe.
fn create(recipe: &str, family: &str) -> Workspace {
    let workspace = Workspace::new();
    succeed(
        &workspace,
        &format!("pintle create policy {recipe} --family {family} --output recipe"),
    );
    workspace
}

#[track_caller]
fn succeed(workspace: &Workspace, line: &str) -> String {
    let printed = workspace.run(line);
    assert!(!printed.contains("[exit "), "{line}\n{printed}");
    printed
}

fn write(workspace: &Workspace, file: &str, content: impl ToString) {
    fs::write(workspace.0.path().join(file), content.to_string()).unwrap();
}

#[test]
fn every_recipe_is_written_whole_is_clean_and_passes_its_test() {
    let folders = fs::read_dir(EXAMPLES).unwrap().map(|entry| entry.unwrap().path());
    let recipes: Vec<_> = folders.filter(|folder| folder.join("README.md").exists()).collect();
    assert_eq!(recipes.len(), 7);
    for folder in recipes {
        let name = folder.file_name().unwrap().to_str().unwrap();
        for (family, policy) in [("classic", "policy.yaml"), ("cel", "cel/policy.yaml")] {
            let workspace = create(name, family);
            let folder = folder.display();
            succeed(
                &workspace,
                &format!("diff -r -x README.md -x cel -x policy.yaml recipe '{folder}'"),
            );
            succeed(&workspace, &format!("diff recipe/policy.yaml '{folder}/{policy}'"));
            succeed(&workspace, "pintle lint --strict recipe");
            succeed(&workspace, "pintle test --strict --require-tests recipe");
        }
    }
}

#[test]
fn a_restart_follows_the_data_and_nothing_else() {
    let secret = |fields: Value| {
        let metadata = json!({ "name": "database", "namespace": "shop", "labels": { "example.com/watch": "true" } });
        let mut secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata });
        for (field, value) in fields.entries() {
            secret.set(&field.split('.').collect::<Vec<_>>(), value);
        }
        secret
    };
    let empty = secret(json!({}));
    let filled = secret(json!({ "data.password": "b2xk" }));
    let relabelled = secret(json!({ "data.password": "b2xk", "metadata.labels.team": "a" }));
    let config_map = |bytes| secret(json!({ "kind": "ConfigMap", "binaryData.logo": bytes }));
    let readers = "secret-env secret-env-from secret-init secret-projected secret-volume";
    let cases = [
        (&empty, &filled, readers),
        (&filled, &empty, readers),
        (&filled, &relabelled, ""),
        (&empty, &secret(json!({ "metadata.labels.team": "a" })), ""),
        (&config_map("b2xk"), &config_map("bmV3"), "other-kind"),
    ];
    for family in FAMILIES {
        let workspace = create("restart", family);
        write(
            &workspace,
            "shop.json",
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop" } }),
        );
        for (before, after, expected) in cases {
            write(&workspace, "before.json", before);
            write(&workspace, "after.json", after);
            let stored = "shop.json,before.json,recipe/policy.yaml,recipe/tests/targets.yaml";
            let printed = workspace.run(&format!("pintle plan --change after.json -r {stored} -o json"));
            let plan = json::parse(printed.strip_suffix("[exit 2]\n").unwrap_or(&printed)).unwrap();
            let mut rolled: Vec<_> = plan["rollouts"].items().iter().map(|it| it["name"].text()).collect();
            rolled.sort_unstable();
            assert_eq!(rolled.join(" "), expected, "{family}: {before} to {after}: {plan:#}");
            assert!(!printed.contains("error"), "{family}: {plan:#}");
        }
    }
}

#[test]
fn a_completed_job_is_kept_for_a_day_and_a_failed_one_for_a_week() {
    for family in FAMILIES {
        let workspace = create("clean-up-jobs", family);
        let cases = [
            ("Complete", 23, false),
            ("Complete", 25, true),
            ("Failed", 167, false),
            ("Failed", 169, true),
        ];
        for (end, hours, is_deleted) in cases {
            let ended = Timestamp::now() - SignedDuration::from_hours(hours);
            let condition = json!({ "type": end, "status": "True", "lastTransitionTime": format!("{ended:.0}") });
            let mut job = json!({ "apiVersion": "batch/v1", "kind": "Job", "metadata": { "name": "a" }, "spec": {} });
            job.set(&["status", "conditions"], Value::array([condition]));
            write(&workspace, "job.json", job);
            let printed = workspace.run("pintle apply recipe/policy.yaml -r job.json");
            let summary = if is_deleted {
                "pass: 1, fail: 0"
            } else {
                "pass: 0, fail: 1"
            };
            assert!(
                printed.contains(summary),
                "{family}, {end} {hours} hours ago: {printed}"
            );
        }
    }
}

#[test]
fn pod_security_refuses_nothing_until_its_marked_line_is_changed() {
    for family in FAMILIES {
        let workspace = create("pod-security", family);
        // The CEL policy leaves this namespace out by the label that the API server would give it.
        let values = "{apiVersion: cli.kyverno.io/v1alpha1, kind: Values, namespaceSelector: [{name: kube-system}]}";
        write(&workspace, "values.yaml", values);
        let refusals = "pintle explain recipe/policy.yaml -r recipe/tests/resources.yaml -f values.yaml \
                        | grep -c 'would refuse'; true";
        assert_eq!(workspace.run(refusals), "0\n");
        succeed(&workspace, "sed -i 's/: .* # To enforce:/:/' recipe/policy.yaml");
        // The 16 that the test expects to fail, and the one whose exempt namespace only the test describes.
        assert_eq!(workspace.run(refusals), "17\n");
    }
}

#[test]
fn the_helm_gate_points_at_the_template_and_never_passes_an_empty_or_broken_chart() {
    let helm = Program::Helm.locate().unwrap();
    let pod = "{{ if .Values.image }}
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers: [{name: web, image: {{ quote .Values.image }}, resources: {requests: {memory: 1Mi}}}]
{{ end }}";
    for family in FAMILIES {
        let workspace = create("helm-gate", family);
        succeed(
            &workspace,
            &format!("ln -s '{}' .bin/helm; mkdir -p web/templates", helm.display()),
        );
        write(
            &workspace,
            "web/Chart.yaml",
            "{apiVersion: v2, name: web, version: 1.0.0}",
        );
        write(&workspace, "web/templates/pod.yaml", pod);
        succeed(&workspace, "sh recipe/check.sh shop ./web --set image=web:1");
        for (line, expected) in [
            (
                "FORMAT=github sh recipe/check.sh shop ./web --set image=web",
                "::error file=web/templates/pod.yaml,",
            ),
            ("sh recipe/check.sh shop ./web", "nothing was checked"),
            ("sh recipe/check.sh shop ./web --values absent.yaml", "absent.yaml"),
        ] {
            let printed = workspace.run(line);
            assert!(
                printed.contains(expected) && printed.ends_with("[exit 1]\n"),
                "{family}: {line}\n{printed}"
            );
        }
    }
}

/// Pushes `app:signed` and `app:unsigned`, and gives the public key of the first.
fn push_images(host: &str, cosign: &Path) -> String {
    let workspace = Workspace::new();
    // Cosign's proxy is the registry, so that it cannot leave the machine.
    let cosign = format!(
        "COSIGN_PASSWORD= HTTPS_PROXY=http://{host} NO_PROXY=127.0.0.1 '{}'",
        cosign.display()
    );
    for tag in ["signed", "unsigned"] {
        succeed(
            &workspace,
            &format!("echo {tag} >{tag}; {cosign} upload blob -f {tag} {host}/app:{tag}"),
        );
    }
    succeed(&workspace, &format!("{cosign} generate-key-pair"));
    succeed(
        &workspace,
        &format!("{cosign} sign --yes --key=cosign.key --tlog-upload=false {host}/app:signed"),
    );
    succeed(&workspace, "cat cosign.pub")
}

#[test]
fn every_container_needs_a_signed_image_from_the_registry() {
    let registry = Registry::start();
    let host = registry.address();
    let key = push_images(&host, &Program::Cosign2.locate().unwrap());
    let signed = format!("{host}/app:signed");
    let unsigned = format!("{host}/app:unsigned");

    for family in FAMILIES {
        let workspace = create("signed-images", family);
        let policy = succeed(&workspace, "cat recipe/policy.yaml").replace("registry.example.com", &host);
        let (head, rest) = policy.split_once("|\n").unwrap();
        let (_, tail) = rest.split_once("-----END PUBLIC KEY-----").unwrap();
        write(&workspace, "policy.yaml", format!("{head}{key:?}{tail}"));
        for list in ["containers", "initContainers", "ephemeralContainers"] {
            for (image, decision) in [
                (signed.as_str(), "Admission would allow it."),
                (unsigned.as_str(), "Admission would refuse it: signed-images"),
                ("other.example/app:1", "Admission would refuse it: own-registry"),
            ] {
                let mut pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "web" } });
                pod.set(&["spec", "containers"], json!([{ "name": "web", "image": signed }]));
                pod.set(&["spec", list], json!([{ "name": "tested", "image": image }]));
                write(&workspace, "pod.json", pod);
                let printed = workspace.run("pintle explain policy.yaml -r pod.json");
                assert!(printed.contains(decision), "{family}, {image} in {list}:\n{printed}");
            }
        }
    }
}
