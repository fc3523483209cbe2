//! Images in a real registry, signed by the real cosign, Notation and Vault.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pintle_policy::signing::Access;
use pintle_sandbox::{Port, Program};
use pintle_value::Value;
use pintle_value::image::Reference;

use super::world::{Cluster, RUNTIME, SIGNED, attestor, by_key, rule, validating};
use crate::{Environment, Layer, Options};

/// A registry, and a home for the tools.
struct ToolEnvironment {
    home: tempfile::TempDir,
    /// Those of the registry, of Vault, and of a proxy that is not there, so that no tool can leave the machine.
    ports: [Port; 3],
    servers: Vec<Child>,
}

impl Drop for ToolEnvironment {
    fn drop(&mut self) {
        self.servers
            .iter_mut()
            .for_each(|server| _ = server.kill().and_then(|()| server.wait()));
    }
}

impl ToolEnvironment {
    fn open() -> Self {
        let mut workshop = Self {
            home: tempfile::tempdir().unwrap(),
            ports: [(); 3].map(|()| Port::claim().unwrap()),
            servers: Vec::new(),
        };
        workshop.serve(Program::Crane, "registry serve --address", 0);
        workshop
    }

    fn environment(&self) -> Environment {
        let url = |index: usize| format!("http://{}", self.ports[index].address());
        let variables = [
            ("HOME", self.home.path().display().to_string()),
            ("VAULT_ADDR", format!("https://{}", self.ports[1].address())),
            (
                "VAULT_CACERT",
                self.home.path().join("vault-ca.pem").display().to_string(),
            ),
            ("HTTPS_PROXY", url(2)),
            ("HTTP_PROXY", url(2)),
        ];
        let fixed = [
            ("VAULT_TOKEN", "root".into()),
            ("COSIGN_PASSWORD", String::new()),
            ("COSIGN_YES", "true".into()),
        ];
        Environment(
            variables
                .into_iter()
                .chain(fixed)
                .map(|(name, value)| (name.into(), value))
                .collect(),
        )
    }

    fn command(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(words.split(' '))
            .current_dir(&self.home)
            .env_clear()
            .envs(self.environment().0)
            .stdin(Stdio::null());
        command
    }

    /// The address to listen on follows `words`.
    fn serve(&mut self, program: Program, words: &str, port: usize) {
        let address = self.ports[port].address();
        let mut command = self.command(&program.locate().unwrap(), &format!("{words}={address}"));
        self.servers
            .push(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        while TcpStream::connect(address).is_err() {
            assert!(
                self.servers
                    .iter_mut()
                    .all(|server| server.try_wait().unwrap().is_none()),
                "{words} has ended"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn run(&self, program: &Path, words: &str) {
        let output = self.command(program, words).output().unwrap();
        assert!(
            output.status.success(),
            "{words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.home.path().join(file)).unwrap()
    }

    /// Pushes an artifact, checks that it comes back, and gives its name by tag and by digest.
    fn push(&self, tag: &str) -> (String, String) {
        let cluster = Cluster::new(&[]);
        let access = Access::default();
        let name = format!("{}/app", self.ports[0].address());
        let session = cluster.images.session(&access, &cluster);
        let image = Reference::parse(&format!("{name}:{tag}"), "").unwrap();
        let layer = |media_type: &str, content: &str| Layer {
            media_type: media_type.into(),
            annotations: Value::Null,
            content: content.into(),
        };
        let config = layer("application/vnd.oci.image.config.v1+json", "{}");
        let digest = RUNTIME
            .block_on(session.push(&image, &config, &[layer("text/plain", tag)], pintle_value::Value::NULL))
            .unwrap();
        assert_eq!(
            RUNTIME.block_on(session.pull(&image, "text/plain")).unwrap()[0].content,
            tag.as_bytes()
        );
        (image.to_string(), format!("{name}@{digest}"))
    }
}

fn signs_and_attests(cosign: Program, offline: &str) {
    let appends = matches!(cosign, Program::Cosign2);
    let workshop = ToolEnvironment::open();
    let cosign = cosign.locate().unwrap();
    let (image, pinned) = workshop.push("1");
    let (unsigned, _) = workshop.push("2");
    std::fs::write(
        workshop.home.path().join("scan.json"),
        r#"{"critical": 0, "scanner": "s"}"#,
    )
    .unwrap();
    workshop.run(&cosign, "generate-key-pair");
    workshop.run(
        &cosign,
        &format!("sign --key=cosign.key {offline} -a team=shop {pinned}"),
    );
    let attest =
        format!("attest --key=cosign.key {offline} --type=https://x.example/scan --predicate=scan.json {pinned}");
    workshop.run(&cosign, &attest);
    let key = workshop.read("cosign.pub");
    let check = |fields: &str| Cluster::new(&[rule("p", fields)]);
    check(&by_key(&key)).expect(&image, &["pass"]);
    check(&by_key(&key)).expect(&unsigned, &["fail", "no signatures found"]);
    check(&by_key(&super::signers::Signer::new().pem())).expect(&image, &["fail", "another key"]);
    check(&by_key(&key).replace("ignoreTlog: true", "")).expect(&image, &["fail"]);
    let annotated =
        |team: &str| check(&by_key(&key).replace("{keys:", &format!("{{annotations: {{team: {team}}}, keys:")));
    annotated("sh*").expect(&image, &["pass"]);
    annotated("bank").expect(&image, &["fail", "annotations mismatch"]);

    let attested = |kind: &str, most: i32, denied: &str| {
        let conditions =
            format!("[{{all: [{{key: '{{{{ critical }}}}', operator: LessThan, value: {most}, message: flaws}}]}}]");
        let deny =
            format!("{{conditions: {{any: [{{key: '{{{{ scan.scanner }}}}', operator: Equals, value: {denied}}}]}}}}");
        let attestation = format!(
            "{{name: scan, type: 'https://x.example/{kind}', conditions: {conditions}, {}}}",
            by_key(&key)
        );
        check(&format!(
            "attestations: [{attestation}], validate: {{message: 'not {{{{ image.tag }}}}', deny: {deny}}}"
        ))
    };
    attested("scan", 1, "t").expect(&image, &["pass"]);
    attested("scan", 0, "t").expect(
        &image,
        &[
            "fail: image attestations verification failed, verifiedCount: 0",
            "scan: flaws",
        ],
    );
    attested("scan", 1, "s").expect(&image, &["fail: validation in verifyImages failed: not 1"]);
    attested("sbom", 1, "t").expect(
        &image,
        &[
            "fail",
            "attestations not found for predicate type https://x.example/sbom",
        ],
    );

    let attestors = attestor(&key);
    let scanned = "images.containers.all(i, verifyAttestationSignatures(i, attestations.scan, [attestors.a]) > 0 \
        && extractPayload(i, attestations.scan).predicate.critical == 0)";
    let attestations = "attestations: [{name: scan, intoto: {type: 'https://x.example/scan'}}]";
    let policy = validating(
        "p",
        &format!("{attestors}, {attestations}, validations: [{SIGNED}, {{expression: '{scanned}'}}]"),
    );
    Cluster::new(std::slice::from_ref(&policy)).expect(&image, &["pass"]);

    // A bundle's time is in whole seconds, so two that are made at once have no order.
    if appends {
        std::fs::write(workshop.home.path().join("scan.json"), r#"{"critical": 1}"#).unwrap();
        workshop.run(&cosign, &attest);
        Cluster::new(&[policy]).expect(&image, &["fail"]);
    }
}

#[test]
fn cosign_2_signs_under_tags() {
    signs_and_attests(Program::Cosign2, "--tlog-upload=false");
}

#[test]
fn cosign_3_signs_with_bundles() {
    signs_and_attests(Program::Cosign3, "--tlog-upload=false --use-signing-config=false");
}

#[test]
fn vault_holds_the_key_and_another_repository_the_signature() {
    let mut workshop = ToolEnvironment::open();
    let cosign = Program::Cosign2.locate().unwrap();
    workshop.serve(
        Program::Vault,
        "server -dev-tls -dev-tls-cert-dir=. -dev-root-token-id=root -dev-listen-address",
        1,
    );
    // Vault listens before it is unsealed and has its token.
    let vault = Program::Vault.locate().unwrap();
    assert!((0..100).any(|_| {
        workshop
            .command(&vault, "secrets enable transit")
            .output()
            .unwrap()
            .status
            .success()
    }));
    let (image, pinned) = workshop.push("1");
    let elsewhere = format!("{}/signatures", workshop.ports[0].address());
    workshop.run(&cosign, "generate-key-pair --kms=hashivault://release");
    let mut sign = workshop.command(
        &cosign,
        &format!("sign --key=hashivault://release --tlog-upload=false {pinned}"),
    );
    assert!(
        sign.env("COSIGN_REPOSITORY", &elsewhere)
            .output()
            .unwrap()
            .status
            .success()
    );
    let check = |fields: &str| {
        Cluster::with(
            &[rule("p", fields)],
            Options {
                environment: workshop.environment(),
                ..Options::default()
            },
        )
    };
    check(&format!(
        "repository: '{elsewhere}', {}",
        by_key("hashivault://release")
    ))
    .expect(&image, &["pass"]);
    check(&by_key("hashivault://release")).expect(&image, &["fail", "no signatures found"]);
    check(&by_key("hashivault://absent"))
        .expect(&image, &["fail", "failed to load public key from hashivault://absent"]);

    let with = |name: &str, value: String| {
        let mut environment = workshop.environment();
        environment.0.remove("VAULT_CACERT");
        environment.0.insert(name.into(), value);
        let policy = rule(
            "p",
            &format!("repository: '{elsewhere}', {}", by_key("hashivault://release")),
        );
        Cluster::with(
            &[policy],
            Options {
                environment,
                ..Options::default()
            },
        )
    };
    with("VAULT_CACERT", String::new()).expect(&image, &["error", "UnknownIssuer"]);
    with("VAULT_CACERT_BYTES", workshop.read("vault-cert.pem")).expect(&image, &["pass"]);
    with("VAULT_CAPATH", workshop.home.path().display().to_string()).expect(&image, &["pass"]);
}

#[test]
#[ignore = "needs notation on PATH, which .ci/run builds"]
fn notation_signs_with_both_envelopes() {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("notation"));
    let notation: PathBuf = candidates.find(|file| file.is_file()).expect("notation is on PATH");
    let workshop = ToolEnvironment::open();
    ["other", "shop"]
        .iter()
        .for_each(|name| workshop.run(&notation, &format!("cert generate-test --default {name}")));
    let trusting = |name| {
        let certificate = workshop.read(&format!(".config/notation/localkeys/{name}.crt"));
        Cluster::new(&[rule(
            "p",
            &format!("type: Notary, attestors: [{{entries: [{{certificates: {{cert: {certificate:?}}}}}]}}]"),
        )])
    };
    for envelope in ["jws", "cose"] {
        let (image, pinned) = workshop.push(envelope);
        trusting("shop").expect(&image, &["fail", "no signature is associated"]);
        workshop.run(
            &notation,
            &format!("sign --insecure-registry --signature-format={envelope} --expiry=24h {pinned}"),
        );
        trusting("shop").expect(&image, &["pass"]);
        trusting("other").expect(&image, &["fail", "not issued by a trusted authority"]);
    }
}
