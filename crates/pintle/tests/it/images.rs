//! An artifact's way from `oci push` through cosign to `apply` and admission, with a real registry.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use pintle_sandbox::{Port, Program, Result, Sandbox};
use pintle_value::{Value, json};

const PINTLE: &str = env!("CARGO_BIN_EXE_pintle");
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments?dryRun=All";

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

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Gives all that the program prints. Its proxy is the registry, so that it cannot leave the machine.
fn run(program: &Path, words: &str, home: &Path, registry: &Port) -> Result<String> {
    let mut command = Command::new(program);
    command.args(words.split(' ')).current_dir(home).env_clear().env("HOME", home).env("COSIGN_PASSWORD", "");
    command.env("HTTPS_PROXY", format!("http://{}", registry.address())).env("NO_PROXY", "127.0.0.1");
    let output = command.output()?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn deployment(image: &str) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": image}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

#[test]
fn only_a_signed_image_is_admitted() -> Result<()> {
    let (sandbox, port, home) = (Sandbox::start()?, Port::claim()?, tempfile::tempdir()?);
    let mut crane = Command::new(Program::Crane.locate()?);
    crane.args(["registry", "serve", "--address", &port.address().to_string()]).stderr(Stdio::null());
    let _registry = Registry(crane.spawn()?);
    sandbox.wait("the registry", || Ok(TcpStream::connect(port.address()).is_ok()))?;
    let (home, cosign, image) = (home.path(), Program::Cosign2.locate()?, format!("{}/app:1", port.address()));
    let expect = |program: &Path, words: &str, part: &str| {
        let printed = run(program, words, home, &port).unwrap();
        assert!(printed.contains(part), "{words}: {printed}");
    };

    expect(&cosign, "generate-key-pair", "cosign.pub");
    let policy = POLICY.replace("KEY", &format!("{:?}", std::fs::read_to_string(home.join("cosign.pub"))?));
    std::fs::write(home.join("policy.yaml"), &policy)?;
    std::fs::write(home.join("web.json"), deployment(&image).to_string())?;
    expect(Path::new(PINTLE), &format!("oci push policy.yaml -i {image}"), "Done.");
    expect(Path::new(PINTLE), &format!("oci pull pulled -i {image}"), "signed.yaml");
    expect(Path::new(PINTLE), "apply pulled --resource web.json", "no signatures found");
    let _replica = sandbox.replica(PINTLE, &[])?;
    sandbox.load(&policy)?;
    let create = || sandbox.call("POST", DEPLOYMENTS, Some(&deployment(&image)));
    sandbox.wait("a refusal", || Ok(create().is_err_and(|error| error.to_string().contains("no signatures found"))))?;

    expect(&cosign, &format!("sign --yes --key=cosign.key --tlog-upload=false {image}"), "Pushing signature");
    expect(Path::new(PINTLE), "apply pulled --resource web.json", "pass: 1, fail: 0");
    let admitted = create()?;
    let pinned = admitted["spec"]["template"]["spec"]["containers"][0]["image"].text();
    assert!(pinned.starts_with(&format!("{image}@sha256:")), "{pinned}");
    assert!(admitted.annotations()["kyverno.io/verify-images"].text().ends_with(r#":"pass"}"#));
    Ok(())
}
