//! An artifact's way from `oci push` through cosign to `apply`, admission and reports, with a real registry.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use pintle_sandbox::{Port, Program, Result, Sandbox};
use pintle_value::{Value, json};

use crate::PINTLE;

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments?dryRun=All";
const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/default/policyreports";

const POLICY: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: signed}
spec:
  rules:
  - name: signed
    match: {any: [{resources: {kinds: [Pod]}}]}
    verifyImages:
    - imageReferences: ['127.0.0.1:*']
      failureAction: Enforce
      attestors: [{entries: [{keys: {publicKeys: KEY, rekor: {ignoreTlog: true}}}]}]
";

const SCANNED: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  rules:
  - name: signed
    match: {any: [{resources: {kinds: [Deployment]}}]}
    verifyImages:
    - imageReferences: ['127.0.0.1:*']
      failureAction: Audit
      mutateDigest: false
      attestors: [{entries: [{keys: {publicKeys: KEY, rekor: {ignoreTlog: true}}}]}]
---
apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata: {name: cel}
spec:
  evaluation: {admission: {enabled: false}}
  validationActions: [Audit]
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  matchImageReferences: [{glob: '127.0.0.1:*'}]
  validationConfigurations: {mutateDigest: false, verifyDigest: false}
  attestors: [{name: ci, cosign: {key: {data: KEY}, ctlog: {insecureIgnoreTlog: true}}}]
  validations: [{expression: 'images.containers.all(i, verifyImageSignatures(i, [attestors.ci]) > 0)', message: unsigned}]
  auditAnnotations: [{key: app, valueExpression: 'string(object.spec.selector.matchLabels.app)'}]
";

/// The API server gives it a `targetPort`, which only a dry run can tell from a change.
const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}";

const MANIFESTS: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: manifests}
spec:
  background: false
  rules:
  - name: signed
    match: {any: [{resources: {kinds: [Service], names: [web]}}]}
    validate:
      failureAction: Enforce
      manifests:
        repository: IMAGE
        dryRun: {enable: true, namespace: trial}
        attestors: [{entries: [{keys: {publicKeys: KEY, rekor: {ignoreTlog: true}}}]}]
";

const TRIAL: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: trial}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: dry-run, namespace: trial}
rules: [{apiGroups: [''], resources: [services], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: dry-run, namespace: trial}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dry-run}
subjects: [{kind: ServiceAccount, namespace: kyverno, name: kyverno-admission-controller}]
";

/// A registry, and a home with a key pair of cosign's.
struct ToolEnvironment {
    registry: Child,
    port: Port,
    home: tempfile::TempDir,
    cosign: PathBuf,
}

impl Drop for ToolEnvironment {
    fn drop(&mut self) {
        _ = self.registry.kill().and_then(|()| self.registry.wait());
    }
}

impl ToolEnvironment {
    fn open(sandbox: &Sandbox) -> Result<Self> {
        let port = Port::claim()?;
        let home = tempfile::tempdir()?;
        let cosign = Program::Cosign2.locate()?;
        let mut crane = Command::new(Program::Crane.locate()?);
        crane
            .args(["registry", "serve", "--address", &port.address().to_string()])
            .stderr(Stdio::null());
        let workshop = Self {
            registry: crane.spawn()?,
            port,
            home,
            cosign,
        };
        sandbox.wait("the registry", || {
            Ok(TcpStream::connect(workshop.port.address()).is_ok())
        })?;
        workshop.expect(&workshop.cosign, "generate-key-pair", "cosign.pub");
        Ok(workshop)
    }

    /// Asserts that a program prints `part`. Its proxy is the registry, so that it cannot leave the machine.
    #[track_caller]
    fn expect(&self, program: impl AsRef<Path>, words: &str, part: &str) {
        let mut command = Command::new(program.as_ref());
        let home = self.home.path();
        command
            .args(words.split(' '))
            .current_dir(home)
            .env_clear()
            .env("HOME", home)
            .env("COSIGN_PASSWORD", "");
        command
            .env("HTTPS_PROXY", format!("http://{}", self.port.address()))
            .env("NO_PROXY", "127.0.0.1");
        let output = command.output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(printed.contains(part), "{words}: {printed}");
    }

    fn write(&self, file: &str, content: &str) {
        std::fs::write(self.home.path().join(file), content).unwrap();
    }

    fn with_key(&self, policy: &str) -> String {
        policy.replace(
            "KEY",
            &format!(
                "{:?}",
                std::fs::read_to_string(self.home.path().join("cosign.pub")).unwrap()
            ),
        )
    }

    /// Stores a file as an image, and gives its name.
    fn upload(&self, tag: &str, content: &str) -> String {
        let image = format!("{}/app:{tag}", self.port.address());
        self.write(tag, content);
        self.expect(&self.cosign, &format!("upload blob -f {tag} {image}"), "@sha256:");
        image
    }

    fn sign(&self, image: &str) {
        self.expect(
            &self.cosign,
            &format!("sign --yes --key=cosign.key --tlog-upload=false {image}"),
            "Pushing signature",
        );
    }
}

fn deployment(image: &str) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

#[test]
fn only_a_signed_image_is_admitted() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let workshop = ToolEnvironment::open(&sandbox)?;
    let policy = workshop.with_key(POLICY);
    let image = format!("{}/app:1", workshop.port.address());
    workshop.write("policy.yaml", &policy);
    workshop.write("web.json", &deployment(&image).to_string());
    workshop.expect(PINTLE, &format!("oci push policy.yaml -i {image}"), "Done.");
    workshop.expect(PINTLE, &format!("oci pull pulled -i {image}"), "signed.yaml");
    workshop.expect(PINTLE, "apply pulled --resource web.json", "no signatures found");
    let _replica = sandbox.replica(PINTLE, &[])?;
    sandbox.load(&policy)?;
    let create = || sandbox.call("POST", DEPLOYMENTS, Some(&deployment(&image)));
    sandbox.wait("a refusal", || {
        Ok(create().is_err_and(|error| error.to_string().contains("no signatures found")))
    })?;

    workshop.sign(&image);
    workshop.expect(PINTLE, "apply pulled --resource web.json", "pass: 1, fail: 0");
    let admitted = create()?;
    let pinned = admitted["spec"]["template"]["spec"]["containers"][0]["image"].text();
    assert!(pinned.starts_with(&format!("{image}@sha256:")), "{pinned}");
    assert!(
        admitted.annotations()["kyverno.io/verify-images"]
            .text()
            .ends_with(r#":"pass"}"#)
    );
    Ok(())
}

#[test]
fn scans_report_on_images_that_are_already_there() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let workshop = ToolEnvironment::open(&sandbox)?;
    let images = ["signed", "unsigned"].map(|name| (name, workshop.upload(name, name)));
    workshop.sign(&images[0].1);
    for (name, image) in &images {
        let mut object = deployment(image);
        object.set(&["metadata", "name"], *name);
        object.set(&["spec", "replicas"], 0);
        sandbox.call("POST", DEPLOYMENTS.trim_end_matches("?dryRun=All"), Some(&object))?;
    }
    let _replica = sandbox.replica(PINTLE, &[])?;
    sandbox.apply(&workshop.with_key(SCANNED))?;
    let result = |list: &Value, name: &str, policy: &str| {
        let report = list["items"]
            .items()
            .iter()
            .find(|report| report["scope"]["name"] == name)?;
        report["results"]
            .items()
            .iter()
            .find(|result| result["policy"] == policy)
            .cloned()
    };
    let cases = [
        ("signed", "classic"),
        ("signed", "cel"),
        ("unsigned", "classic"),
        ("unsigned", "cel"),
    ];
    let list = sandbox.wait_for(REPORTS, |list| {
        cases.iter().all(|(name, policy)| result(list, name, policy).is_some())
    })?;
    let results = cases.map(|(name, policy)| result(&list, name, policy).unwrap());
    assert_eq!(
        results.each_ref().map(|result| result["result"].text()),
        ["pass", "pass", "fail", "fail"],
        "{list}"
    );
    let [.., classic, cel] = &results;
    assert!(
        classic["message"].text().ends_with("no signatures found") && classic["source"] == "kyverno",
        "{classic}"
    );
    assert_eq!(
        [&cel["message"], &cel["source"], &cel["properties"]["app"]].map(Value::text),
        ["unsigned", "KyvernoImageValidatingPolicy", "web"]
    );
    Ok(())
}

#[test]
fn a_dry_run_fills_in_a_signed_manifest() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let workshop = ToolEnvironment::open(&sandbox)?;
    let image = workshop.upload("service", SERVICE);
    workshop.sign(&image);
    let _replica = sandbox.replica(PINTLE, &[])?;
    sandbox.load(&workshop.with_key(&MANIFESTS.replace("IMAGE", &image)))?;
    let create = |text: &str| {
        let service = pintle_value::yaml::parse(text).unwrap();
        sandbox
            .call("POST", "/api/v1/namespaces/default/services", Some(&service))
            // A long message is folded.
            .map_err(|error| error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let refusal = create(SERVICE).unwrap_err();
    assert!(
        refusal.contains("spec.ports.0.targetPort") && refusal.contains("the dry run failed"),
        "{refusal}"
    );

    sandbox.load(TRIAL)?;
    let changed = SERVICE.replace("port: 80", "port: 80, targetPort: 22");
    sandbox.wait("the dry run", || Ok(!create(&changed).unwrap_err().contains("dry run")))?;
    assert!(create(&changed).unwrap_err().contains("spec.ports.0.targetPort"));
    create(SERVICE).unwrap();
    Ok(())
}
