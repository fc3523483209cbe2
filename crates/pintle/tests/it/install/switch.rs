//! `helm upgrade` from a release of Kyverno's, `helm rollback` to it, and `helm uninstall`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use pintle_sandbox::{ControlPlane, Program, Result, Sandbox};
use pintle_value::{Value, json, yaml};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_RSA_SHA256};
use walkdir::WalkDir;

use super::{CHART, FIXTURES, PINTLE, helm, hook, webhooks};

const PERMISSIONS: &str = concat!(
    "--values=",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/install/rights.yaml"
);
const RELEASE: [&str; 4] = ["kyverno", CHART, "--namespace=kyverno", PERMISSIONS];
const REQUESTS: &str = "/apis/kyverno.io/v2/namespaces/kyverno/updaterequests";
const SECRETS: &str = "/api/v1/namespaces/kyverno/secrets";
/// Kinds that are Kyverno's own work in progress. Objects of all others must outlast the switch.
const TRANSIENT: [&str; 4] = [
    "UpdateRequest",
    "EphemeralReport",
    "PolicyReport",
    "ValidatingWebhookConfiguration",
];

#[test]
fn from_a_small_release() -> Result<()> {
    let template = [
        "template",
        "kyverno",
        CHART,
        "--namespace=kyverno",
        "--set=pintle.split=true",
    ];
    let plane = ControlPlane::start()?;
    let mut release = yaml::parse_all(&helm(&plane, &template)?)?;
    release.retain(|object| !object.is_null());
    release
        .iter_mut()
        .for_each(|object| _ = object.unset(&["metadata", "annotations"]));
    let writes = [
        "delete ValidatingWebhookConfiguration kyverno-from-an-older-version",
        "every EphemeralReport",
    ];
    switch(
        plane,
        &release,
        read(Path::new(&format!("{FIXTURES}/objects.yaml"))),
        &writes,
        &[],
    )
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_from_kyvernos_recorded_release() -> Result<()> {
    let reference = Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join("../reference");
    let crds = WalkDir::new(reference.join("crds"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    let mut release: Vec<_> = crds
        .flat_map(|file| read(file.path()))
        .map(|crd| without_descriptions(&crd))
        .collect();
    release.extend(read(&reference.join("recorded/release.yaml")));
    // One of the two pending requests is a restart.
    let objects = read(&reference.join("recorded/objects.yaml"));
    let restarted = "Deployment refresh/uses-db";
    switch(
        ControlPlane::start()?,
        &release,
        objects,
        &[&format!("update {restarted}")],
        &[restarted],
    )
}

/// Both installations clone the Secret default/registry to the namespace shop, and have yet to clone it to `pending`.
fn switch(plane: ControlPlane, release: &[Value], objects: Vec<Value>, writes: &[&str], rolled: &[&str]) -> Result<()> {
    install(&plane, release)?;
    let lasting = create(&plane, objects)?;
    let certificates = store_certificates(&plane)?;
    let before = states(&plane, &lasting)?;
    check_preflight(&plane, writes)?;
    assert_eq!(states(&plane, &lasting)?, before, "preflight wrote something");

    helm(&plane, &[&["upgrade"], &RELEASE[..]].concat())?;
    let sandbox = Sandbox::adopt(plane);
    let replica = sandbox.replica(PINTLE, &[])?;
    sandbox.wait_for("/api/v1/namespaces/pending/secrets/registry", |_| true)?;
    for emptied in [REQUESTS, "/apis/reports.kyverno.io/v1/ephemeralreports"] {
        sandbox.wait_for(emptied, |list| list["items"].items().is_empty())?;
    }
    sandbox.call(
        "PATCH",
        "/api/v1/namespaces/default/secrets/registry",
        Some(&json!({"data": {"token": "bmV3"}})),
    )?;
    sandbox.wait_for("/api/v1/namespaces/shop/secrets/registry", |copy| {
        copy["data"]["token"] == "bmV3"
    })?;
    assert!(replica.stop(&sandbox)?.success());
    assert!(sandbox.call("GET", REQUESTS, None)?["items"].items().is_empty());
    for secret in &certificates {
        assert_eq!(
            &sandbox.call("GET", &format!("{SECRETS}/{}", secret.name()), None)?,
            secret
        );
    }

    let mut expected = before;
    rolled.iter().for_each(|name| expected.get_mut(*name).unwrap().1 += 1);
    assert_eq!(states(&sandbox, &lasting)?, expected);
    helm(&sandbox, &["rollback", "kyverno", "1", "--namespace=kyverno"])?;
    assert_eq!(states(&sandbox, &lasting)?, expected);
    let deployments = sandbox.call("GET", "/apis/apps/v1/namespaces/kyverno/deployments", None)?;
    assert_eq!(deployments["items"].items().len(), 4);

    helm(&sandbox, &[&["upgrade"], &RELEASE[..]].concat())?;
    let (succeeded, printed) = hook(&sandbox, "pre-delete", &RELEASE)?;
    assert!(succeeded, "{printed}");
    helm(&sandbox, &["uninstall", "kyverno", "--namespace=kyverno"])?;
    assert_eq!(
        (webhooks(&sandbox)?, states(&sandbox, &lasting)?),
        (String::new(), expected)
    );
    Ok(())
}

/// Stores an authority and a serving certificate under the names and the label that Kyverno gives its own.
fn store_certificates(plane: &ControlPlane) -> Result<Vec<Value>> {
    let [root_key, key] = [(); 2].map(|()| KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap());
    let mut root = CertificateParams::default();
    let root_pem = root_key.serialize_pem();
    root.distinguished_name.push(DnType::CommonName, "*.kyverno.svc");
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(root, root_key).unwrap();
    let names = [
        "kyverno-svc",
        "kyverno-svc.kyverno",
        "kyverno-svc.kyverno.svc",
        "127.0.0.1",
    ]
    .map(String::from);
    let leaf = CertificateParams::new(names)
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let store = |(name, certificate, key)| {
        let name = format!("kyverno-svc.kyverno.svc.kyverno-tls-{name}");
        let secret = json!({
            "metadata": {"name": name, "labels": {"cert.kyverno.io/managed-by": "kyverno"}},
            "type": "kubernetes.io/tls", "stringData": {"tls.crt": certificate, "tls.key": key},
        });
        plane.call("POST", SECRETS, Some(&secret))
    };
    [
        ("ca", authority.pem(), root_pem),
        ("pair", leaf.pem(), key.serialize_pem()),
    ]
    .into_iter()
    .map(store)
    .collect()
}

/// Runs preflight as a user would, and as the hook does with and without our CRDs.
fn check_preflight(plane: &ControlPlane, writes: &[&str]) -> Result<()> {
    let printed = plane.run(PINTLE, &["preflight"], "")?;
    for write in writes
        .iter()
        .chain(&["create Secret pending/registry", "delete UpdateRequest kyverno/ur-"])
    {
        assert!(printed.contains(write), "no {write:?} in:\n{printed}");
    }
    assert!(!printed.contains("Secret shop/registry"), "{printed}");
    assert_eq!(plane.get("/api/v1/namespaces/pending/secrets/registry")?, None);

    let (succeeded, printed) = hook(plane, "pre-upgrade", &RELEASE)?;
    assert!(succeeded, "{printed}");
    let without_crds = [
        "preflight",
        "--policies-only",
        "--release=kyverno/kyverno",
        "--chart-crds=",
    ];
    let output = plane.command(PINTLE).args(without_crds).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        !output.status.success() && printed.contains("the CRD clusterpolicies.kyverno.io and all its objects"),
        "{printed}"
    );
    Ok(())
}

fn read(file: &Path) -> Vec<Value> {
    yaml::parse_all(&fs::read_to_string(file).unwrap())
        .unwrap()
        .into_iter()
        .filter(|it| !it.is_null())
        .collect()
}

fn without_descriptions(value: &Value) -> Value {
    match value {
        Value::Array(items) => Value::array(items.iter().map(without_descriptions)),
        Value::Object(members) => {
            let kept = members
                .iter()
                .filter(|(key, member)| *key != "description" || member.as_str().is_none());
            Value::object(kept.map(|(key, member)| (key.clone(), without_descriptions(member))))
        }
        scalar => scalar.clone(),
    }
}

/// Installs the objects as the templates of a chart, which is how Kyverno's holds its CRDs.
pub(super) fn install(plane: &ControlPlane, objects: &[Value]) -> Result<()> {
    let chart = plane.folder().join("kyverno");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(
        chart.join("Chart.yaml"),
        "apiVersion: v2\nname: kyverno\nversion: 3.9.0\n",
    )?;
    for (index, object) in objects.iter().enumerate() {
        let text = object.to_string().replace("{{", r"\u007b\u007b");
        fs::write(chart.join(format!("templates/{index}.yaml")), text)?;
    }
    let install = [
        "install",
        "kyverno",
        chart.to_str().unwrap(),
        "--namespace=kyverno",
        "--create-namespace",
    ];
    plane.run(Program::Helm.locate()?, &install, "")?;
    // `kubectl wait` fails on a CRD that has no conditions yet.
    let is_established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
    for crd in objects
        .iter()
        .filter(|object| object.kind() == "CustomResourceDefinition")
    {
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", crd.name());
        plane.wait_for(&path, |crd| {
            crd["status"]["conditions"].items().iter().any(is_established)
        })?;
    }
    Ok(())
}

/// Creates objects, each after those whose UIDs it holds. Gives those that are to last, as input for kubectl.
fn create(plane: &ControlPlane, objects: Vec<Value>) -> Result<String> {
    let mut waiting: Vec<_> = objects
        .iter()
        .map(|object| (object.uid().to_owned(), object.to_string()))
        .collect();
    let mut lasting = String::new();
    let is_free = |waiting: &[(String, String)], (own, text): &(String, String)| {
        waiting.iter().all(|(uid, _)| uid == own || !text.contains(uid))
    };
    while let Some(next) = waiting.iter().position(|object| is_free(&waiting, object)) {
        let (uid, text) = waiting.remove(next);
        let mut object = json::parse(text)?;
        ["uid", "resourceVersion"]
            .iter()
            .for_each(|field| _ = object.unset(&["metadata", field]));
        let created = plane.run(
            "kubectl",
            &["create", "--validate=false", "-f", "-", "-o", "json"],
            &object.to_string(),
        );
        let mut created = json::parse(created?)?;
        if object.api_version().contains("kyverno.io") && !object["status"].is_null() {
            created.set(&["status"], &object["status"]);
            let replace = ["replace", "--validate=false", "--subresource=status", "-f", "-"];
            plane.run("kubectl", &replace, &created.to_string())?;
        }
        if object.kind() == "Namespace" {
            plane.wait_for(
                &format!("/api/v1/namespaces/{}/serviceaccounts/default", object.name()),
                |_| true,
            )?;
        }
        if object.kind() == "ResourceQuota" {
            let path = format!(
                "/api/v1/namespaces/{}/resourcequotas/{}",
                object.namespace(),
                object.name()
            );
            plane.wait_for(&path, |quota| !quota["status"]["used"].is_null())?;
        }
        if !TRANSIENT.contains(&object.kind()) {
            lasting += &format!("{object}\n");
        }
        waiting
            .iter_mut()
            .for_each(|(_, text)| *text = text.replace(&uid, created.uid()));
    }
    assert!(waiting.is_empty());
    Ok(lasting)
}

/// The UID of each object, and for a Deployment the number of its Pod templates so far.
fn states(plane: &ControlPlane, objects: &str) -> Result<BTreeMap<String, (String, usize)>> {
    let live = json::parse(plane.run("kubectl", &["get", "-f", "-", "-o", "json"], objects)?)?;
    let deployments: Vec<_> = live["items"]
        .items()
        .iter()
        .filter(|object| object.kind() == "Deployment")
        .collect();
    for deployment in deployments {
        let path = format!(
            "/apis/apps/v1/namespaces/{}/deployments/{}",
            deployment.namespace(),
            deployment.name()
        );
        plane.wait_for(&path, |now| {
            now["status"]["observedGeneration"].as_i64() == Some(now.generation())
        })?;
    }
    let sets = plane.call("GET", "/apis/apps/v1/replicasets", None)?;
    let state = |object: &Value| {
        let owned = sets["items"]
            .items()
            .iter()
            .filter(|set| set["metadata"]["ownerReferences"][0]["uid"] == object.uid());
        (
            format!("{} {}/{}", object.kind(), object.namespace(), object.name()),
            (object.uid().to_owned(), owned.count()),
        )
    };
    Ok(live["items"].items().iter().map(state).collect())
}
