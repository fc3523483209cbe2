//! The released image and archives.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use pintle_sandbox::{Port, Result, Sandbox, demo};
use pintle_value::{Value, json};

const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

const ZONED: &str = r#"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: zoned}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations:
    - expression: object.metadata.name != 'zoned'
      messageExpression: "'it is ' + string(timestamp('2026-01-01T00:00:00Z').getHours('Asia/Tokyo')) + ' in Tokyo'"
"#;

fn run(program: &str, args: &[&str]) -> String {
    let output = Command::new(program)
        .args(args)
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(output.status.success(), "{program} {args:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn an_archive_unpacks_to_a_program_and_its_examples() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path().to_str().unwrap();
    fs::write(format!("{folder}/given"), "#!/bin/sh\necho it runs\n").unwrap();
    let archive = run(
        XTASK,
        &["archive", "--binary", &format!("{folder}/given"), "--out", folder],
    );
    run("tar", &["-xzf", archive.trim(), "-C", folder]);
    let unpacked = archive.trim().trim_end_matches(".tar.gz");
    assert_eq!(run(&format!("{unpacked}/pintle"), &[]), "it runs\n");
    assert!(Path::new(&format!("{unpacked}/examples/copy-secret/policy.yaml")).is_file());
}

#[test]
#[cfg(target_os = "linux")]
fn an_image_is_not_made_of_a_binary_that_could_not_start_in_it() {
    let folder = tempfile::tempdir().unwrap();
    for (binary, cause) in [
        (XTASK, "dynamically linked"),
        (concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "not a 64-bit"),
    ] {
        let output = Command::new(XTASK)
            .args(["image", "--binary", binary, "--out"])
            .arg(folder.path())
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && printed.contains(cause), "{printed}");
    }
}

struct Registry(Child);

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Container(String);

impl Drop for Container {
    fn drop(&mut self) {
        _ = Command::new("runc").args(["delete", "--force", &self.0]).output();
    }
}

#[test]
#[ignore = "needs root, docker-registry, crane and runc, and makes a release build unless PINTLE_STATIC_BINARY names one"]
fn the_image_serves_from_a_registry_unprivileged_and_read_only() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let folder = sandbox.folder().to_str().unwrap();
    let port = Port::claim()?;
    let layout = format!("{folder}/image");
    let given = env::var("PINTLE_STATIC_BINARY").map(|it| format!("--binary={it}"));
    run(
        XTASK,
        &["image", "--out", &layout]
            .into_iter()
            .chain(given.as_deref())
            .collect::<Vec<_>>(),
    );

    let storage = json!({"filesystem": {"rootdirectory": format!("{folder}/registry")}});
    let settings = json!({"version": "0.1", "storage": storage, "http": {"addr": port.address().to_string()}});
    fs::write(format!("{folder}/registry.yaml"), settings.to_string())?;
    let mut registry = Command::new("docker-registry");
    registry
        .args(["serve", &format!("{folder}/registry.yaml")])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let _registry = Registry(registry.spawn()?);
    sandbox.wait("the registry", || Ok(TcpStream::connect(port.address()).is_ok()))?;
    let image = format!("{}/pintle:test", port.address());
    run("crane", &["push", &layout, &image]);
    run("crane", &["export", &image, &format!("{folder}/files.tar")]);
    fs::create_dir(format!("{folder}/rootfs"))?;
    run(
        "tar",
        &["-xf", &format!("{folder}/files.tar"), "-C", &format!("{folder}/rootfs")],
    );

    let config = json::parse(run("crane", &["config", &image]))?;
    let container = Container(format!("pintle-test-{}", port.number()));
    let replica = sandbox.replica_with("pintle", |serve| {
        fs::write(
            format!("{folder}/config.json"),
            bundle(&config["config"], serve).to_string(),
        )
        .unwrap();
        *serve = Command::new("runc");
        serve.args(["run", "--bundle", folder, &container.0]);
    })?;
    demo::restart(&sandbox, &mut std::io::sink())?;
    sandbox.load(ZONED)?;
    let zoned = || {
        sandbox
            .kubectl(&["create", "configmap", "zoned", "--dry-run=server"])
            .err()
            .map(|it| it.to_string())
    };
    sandbox.wait("the policy on time zones", || Ok(zoned().is_some()))?;
    assert!(zoned().unwrap().contains("it is 9 in Tokyo"), "{:?}", zoned());
    assert!(
        fs::read_to_string(format!("{folder}/rootfs/etc/ssl/certs/ca-certificates.crt"))?.contains("BEGIN CERTIFICATE")
    );
    assert!(replica.stop(&sandbox)?.success());
    Ok(())
}

/// Runs a command as the image's entry point, with the restrictions of the chart's security context.
fn bundle(image: &Value, serve: &Command) -> Value {
    let args: Vec<_> = serve.get_args().map(|arg| arg.to_str().unwrap()).collect();
    let kubeconfig = args.iter().find_map(|arg| arg.strip_prefix("--kubeconfig=")).unwrap();
    let env = serve
        .get_envs()
        .map(|(name, value)| format!("{}={}", name.display(), value.unwrap().display()).into());
    let ids: Vec<i64> = image["User"].text().split(':').map(|id| id.parse().unwrap()).collect();
    assert!(!ids.contains(&0));
    json!({
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs", "readonly": true},
        "process": {
            "user": {"uid": ids[0], "gid": ids[1]},
            "args": Value::array(image["Entrypoint"].items().iter().map(Value::text).chain(args.iter().copied())),
            "env": Value::array(image["Env"].items().iter().cloned().chain(env)),
            "cwd": "/",
            "noNewPrivileges": true,
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            {"destination": kubeconfig, "type": "bind", "source": kubeconfig, "options": ["bind", "ro"]},
        ],
        "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]},
    })
}
