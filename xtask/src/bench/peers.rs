//! The same checks of the same Pods, by each engine in turn. None is timed until its verdicts are right.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use pintle_sandbox::{ControlPlane, Error, ExtraServer, Port, Program, Sandbox};
use pintle_value::{Value, json};

use super::kyverno;
use super::load::{LoadResult, MANY_CLIENTS, Requests};
use super::table::{CPU, Column, MEMORY, PEAK, Table, with_commas};
use super::targets::{FLOOR, OURS};
use super::usage::Processes;
use super::webhook::{Webhook, expect_refusal};
use super::workload::{DRY_CREATE, Family, REGO, Workload, review};

const P50: Column = Column("p50_us", "p50, 1 client (µs)");
const P99: Column = Column("p99_us", "p99, 32 clients (µs)");
const THROUGHPUT: Column = Column("per_second", "Reviews a second");
const TIMES_FLOOR: Column = Column("times_floor", "CPU against the floor");
const WARM_UP: Duration = Duration::from_secs(1);

pub(super) struct Programs {
    pub(super) pintle: PathBuf,
    pub(super) floor: PathBuf,
    pub(super) kyverno: Option<kyverno::Release>,
}

type Figures = Vec<(Column, f64)>;

struct Benchmark {
    workload: Workload,
    duration: Duration,
}

pub(super) fn compare(programs: &Programs, duration: Duration) -> Result<Table> {
    let opa = Program::Opa.locate()?;
    let plane = ControlPlane::start()?;
    let benchmark = Benchmark {
        workload: Workload::admitted(&plane)?,
        duration,
    };
    let bytes = benchmark
        .workload
        .compliant
        .first()
        .map_or(0, |pod| review(pod).to_string().len());
    let checks = benchmark.workload.violations.len();
    let bytes = with_commas(bytes);
    let mut table = Table::new(format!(
        "{checks} checks of a Pod with three containers, in reviews of {bytes} bytes"
    ));

    let floor = benchmark
        .floor(&plane, &programs.floor)
        .context("cannot measure the floor")?;
    let floor_cpu = floor
        .iter()
        .find(|(column, _)| *column == CPU)
        .map_or(f64::NAN, |(_, cpu)| *cpu);
    let mut add = |name: &str, figures: Result<Figures>| {
        let figures = figures.with_context(|| format!("cannot measure {name}"))?;
        let ratio = figures
            .iter()
            .find(|(column, _)| *column == CPU)
            .map(|(_, cpu)| (TIMES_FLOOR, cpu / floor_cpu));
        table.push(name, figures.into_iter().chain(ratio));
        anyhow::Ok(())
    };
    add(FLOOR, Ok(floor))?;
    add("OPA", benchmark.opa(&plane, &opa))?;
    add("ValidatingAdmissionPolicy (added)", benchmark.in_api_server(&plane))?;
    drop(plane);
    for family in Family::ALL {
        add(
            &format!("{OURS}, {}", family.name()),
            benchmark.pintle(&programs.pintle, family),
        )?;
        if let Some(release) = &programs.kyverno {
            add(
                &format!("Kyverno, {}", family.name()),
                benchmark.kyverno(release, family),
            )?;
        }
    }
    Ok(table)
}

impl Benchmark {
    fn floor(&self, plane: &ControlPlane, program: &Path) -> Result<Figures> {
        let port = Port::claim()?;
        let [certificate, key] = write_certificate(plane)?;
        let server = plane.spawn_server(
            "floor",
            Command::new(program)
                .arg(port.address().to_string())
                .args([certificate, key]),
        )?;
        self.time(
            &listening(plane, &server, &port)?,
            &Processes(vec![server.process_id()]),
        )
    }

    /// OPA runs at its best: from an optimised bundle, and without its log of each request.
    fn opa(&self, plane: &ControlPlane, program: &Path) -> Result<Figures> {
        let port = Port::claim()?;
        let [certificate, key] = write_certificate(plane)?;
        fs::write(plane.folder().join("checks.rego"), REGO)?;
        let opa = |args: &[&str]| {
            let mut command = Command::new(program);
            command.current_dir(plane.folder()).args(args);
            command
        };
        crate::command::output(&mut opa(&[
            "build",
            "--optimize=1",
            "--entrypoint=system/main",
            "checks.rego",
        ]))?;
        let mut command = opa(&[
            "run",
            "--server",
            "--skip-version-check",
            "--log-level=error",
            "--bundle",
            "bundle.tar.gz",
        ]);
        command.arg(format!("--addr={}", port.address()));
        command
            .arg("--tls-cert-file")
            .arg(certificate)
            .arg("--tls-private-key-file")
            .arg(key);
        let server = plane.spawn_server("opa", &mut command)?;
        let webhook = listening(plane, &server, &port)?;
        self.workload
            .violations
            .iter()
            .try_for_each(|it| expect_refusal(it, webhook.refusal(&it.pod)?))?;
        self.time(&webhook, &Processes(vec![server.process_id()]))
    }

    /// No review reaches these policies alone, so the figures are what they add to a dry-run create.
    fn in_api_server(&self, plane: &ControlPlane) -> Result<Figures> {
        let kubeconfig = json::parse(fs::read(plane.kubeconfig())?)?;
        let address = kubeconfig["clusters"][0]["cluster"]["server"]
            .text()
            .trim_start_matches("https://");
        let mut creates = Requests::to(address).with_bearer_token(kubeconfig["users"][0]["user"]["token"].text());
        let written = Workload::written()?;
        written
            .compliant
            .iter()
            .for_each(|pod| creates.add(DRY_CREATE, &pod.to_string()));
        let server = Processes(plane.api_server_id().into_iter().collect());
        let [alone_before, loaded_before] = self.loads(&creates, &server)?;

        Family::Cel
            .policies()?
            .iter()
            .try_for_each(|policy| bind(plane, policy))?;
        for violation in &written.violations {
            let refusal = || match plane.call("POST", DRY_CREATE, Some(&violation.pod)) {
                Err(Error::Status { message, .. }) => Ok(Some(message)),
                answer => answer.map(|_| None),
            };
            plane.wait(&format!("{} to be enforced", violation.check), || {
                Ok(refusal()?.is_some())
            })?;
            expect_refusal(violation, refusal()?)?;
        }
        // A refusal is an HTTP error here, so the load itself shows that the compliant Pods are allowed.
        let [alone, loaded] = self.loads(&creates, &server)?;
        Ok(vec![
            (CPU, loaded.cpu_us - loaded_before.cpu_us),
            (P50, alone.p50_us - alone_before.p50_us),
            (P99, loaded.p99_us - loaded_before.p99_us),
        ])
    }

    fn pintle(&self, program: &Path, family: Family) -> Result<Figures> {
        let sandbox = Sandbox::start()?;
        let replica = sandbox.replica(program, &[])?;
        self.with_policies(
            &sandbox,
            replica.webhook_port(),
            &Processes(vec![replica.process_id()]),
            family,
        )
    }

    fn kyverno(&self, release: &kyverno::Release, family: Family) -> Result<Figures> {
        let sandbox = Sandbox::start()?;
        let running = release.start(&sandbox)?;
        self.with_policies(&sandbox, &running.webhooks, &running.processes(), family)
    }

    fn with_policies(&self, plane: &ControlPlane, port: &Port, server: &Processes, family: Family) -> Result<Figures> {
        for policy in family.policies()? {
            plane.call("POST", family.collection(), Some(&policy))?;
        }
        self.time(&Webhook::enforcing(plane, port, family, &self.workload)?, server)
    }

    fn time(&self, webhook: &Webhook, server: &Processes) -> Result<Figures> {
        let reviews = webhook.allowed(&self.workload.compliant)?;
        server.settle()?;
        let idle = server.memory()?;
        let [alone, loaded] = self.loads(&reviews, server)?;
        Ok(vec![
            (CPU, loaded.cpu_us),
            (P50, alone.p50_us),
            (P99, loaded.p99_us),
            (THROUGHPUT, loaded.per_second),
            (MEMORY, idle),
            (PEAK, server.peak()?),
        ])
    }

    /// From one client, and from many.
    fn loads(&self, requests: &Requests, server: &Processes) -> Result<[LoadResult; 2]> {
        requests.send(server, 1, WARM_UP)?;
        Ok([
            requests.send(server, 1, self.duration)?,
            requests.send(server, MANY_CLIENTS, self.duration)?,
        ])
    }
}

/// Writes a certificate and its key.
fn write_certificate(plane: &ControlPlane) -> Result<[PathBuf; 2]> {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let certificate = plane.folder().join("peer.crt");
    let key = plane.folder().join("peer.key");
    fs::write(&certificate, issued.cert.pem())?;
    fs::write(&key, issued.signing_key.serialize_pem())?;
    Ok([certificate, key])
}

fn listening<'a>(plane: &'a ControlPlane, server: &ExtraServer, port: &'a Port) -> Result<Webhook<'a>> {
    plane.wait(&format!("a server on {}", port.address()), || {
        server.ensure_running()?;
        Ok(matches!(plane.request(port, "/health", None), Ok((200, _))))
    })?;
    Ok(Webhook {
        plane,
        port,
        path: "/".into(),
    })
}

/// Gives the API server a ValidatingPolicy's expressions as a policy of its own.
fn bind(plane: &ControlPlane, policy: &Value) -> Result<()> {
    let mut spec = policy["spec"].clone();
    let binding = json!({ "policyName": policy.name(), "validationActions": spec.unset(&["validationActions"]) });
    for (plural, spec) in [
        ("validatingadmissionpolicies", spec),
        ("validatingadmissionpolicybindings", binding),
    ] {
        let object = json!({ "metadata": policy["metadata"], "spec": spec });
        plane.call(
            "POST",
            &format!("/apis/admissionregistration.k8s.io/v1/{plural}"),
            Some(&object),
        )?;
    }
    Ok(())
}
