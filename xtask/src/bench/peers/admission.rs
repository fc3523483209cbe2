//! The same checks of the same Pods, by each engine in turn. None is timed until its verdicts are right.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use pintle_sandbox::{ControlPlane, ExtraServer, Port, Program, Sandbox};

use super::{Programs, creates, kyverno};
use crate::bench::load::{MANY_CLIENTS, Requests};
use crate::bench::table::{CPU, Column, Figures, MEMORY, PEAK, Table, figure, medians, with_commas};
use crate::bench::targets::{FLOOR, OURS};
use crate::bench::usage::Processes;
use crate::bench::webhook::{VALIDATING, Webhook, expect_refusal, paths_for_pods};
use crate::bench::workload::{Family, REGO, Workload, review};

pub(in crate::bench) const ADDED: Column = Column("added_ms", "Added to a create (ms)");
const P50: Column = Column("p50_us", "p50, 1 client (µs)");
const P99: Column = Column("p99_us", "p99, 32 clients (µs)");
const THROUGHPUT: Column = Column("per_second", "Reviews a second");
const TIMES_FLOOR: Column = Column("times_floor", "CPU against the floor");
const WARM_UP: Duration = Duration::from_secs(1);

struct Benchmark {
    workload: Workload,
    duration: Duration,
    runs: usize,
}

pub(in crate::bench) fn compare(programs: &Programs, duration: Duration, runs: usize) -> Result<Table> {
    let opa = Program::Opa.locate()?;
    let plane = ControlPlane::start()?;
    let workload = Workload::admitted(&plane)?;
    let checks = workload.violations.len();
    let pod = workload.compliant.first().context("there are no Pods")?;
    let bytes = with_commas(review(pod).to_string().len());
    let mut table = Table::new(format!(
        "{checks} checks of a Pod with three containers, in reviews of {bytes} bytes"
    ));
    let benchmark = Benchmark {
        workload,
        duration,
        runs,
    };

    let floor = benchmark.floor(&plane, &programs.floor);
    let floor = floor.context("cannot measure the floor")?;
    let floor_cpu = figure(&floor, CPU);
    let mut add = |name: &str, figures: Result<Figures>| {
        let mut figures = figures.with_context(|| format!("cannot measure {name}"))?;
        figures.push((TIMES_FLOOR, figure(&figures, CPU) / floor_cpu));
        table.push(name, figures);
        anyhow::Ok(())
    };
    add(FLOOR, Ok(floor))?;
    add("OPA", benchmark.opa(&plane, &opa))?;
    add("ValidatingAdmissionPolicy", benchmark.in_api_server(&plane))?;
    drop(plane);
    for family in Family::ALL {
        let name = family.name();
        add(&format!("{OURS}, {name}"), benchmark.pintle(&programs.pintle, family))?;
        if let Some(release) = &programs.kyverno {
            add(&format!("Kyverno, {name}"), benchmark.kyverno(release, family))?;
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
        let requests = creates::requests(plane)?;
        let server = creates::api_server(plane);
        creates::create_native_policies(plane)?;
        creates::wait_until_enforced(plane)?;
        let with_policies = self.loads(&requests, &server)?;
        creates::unbind_native_policies(plane)?;
        let without = self.loads(&requests, &server)?;
        let added = |column| figure(&with_policies, column) - figure(&without, column);
        Ok(vec![(CPU, added(CPU)), (ADDED, added(P50) / 1e3)])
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
        family.create_policies(plane)?;
        let mut figures = self.time(&Webhook::enforcing(plane, port, family, &self.workload)?, server)?;
        creates::wait_until_enforced(plane)?;
        server.settle()?;
        let with_policies = self.create_latency(plane)?;
        // The time without policies is taken last, since an API server that has just started is slower.
        plane.call("DELETE", family.collection(), None)?;
        plane.wait("the webhook for Pods to be removed", || {
            let configuration = plane.get(VALIDATING)?.unwrap_or_default();
            Ok(paths_for_pods(&configuration).count() == 0)
        })?;
        server.settle()?;
        figures.push((ADDED, (with_policies - self.create_latency(plane)?) / 1e3));
        Ok(figures)
    }

    /// The median microseconds of a create through the API server, from one client.
    fn create_latency(&self, plane: &ControlPlane) -> Result<f64> {
        let requests = creates::requests(plane)?;
        let server = creates::api_server(plane);
        requests.send(&server, 1, WARM_UP)?;
        let figures = medians(self.runs, || {
            Ok(vec![(P50, requests.send(&server, 1, self.duration)?.p50_us)])
        })?;
        Ok(figure(&figures, P50))
    }

    fn time(&self, webhook: &Webhook, server: &Processes) -> Result<Figures> {
        let reviews = webhook.allowed(&self.workload.compliant)?;
        server.settle()?;
        let idle = server.memory()?;
        let mut figures = self.loads(&reviews, server)?;
        figures.extend([(MEMORY, idle), (PEAK, server.peak()?)]);
        Ok(figures)
    }

    /// Each run sends the requests from one client, and then from many.
    fn loads(&self, requests: &Requests, server: &Processes) -> Result<Figures> {
        requests.send(server, 1, WARM_UP)?;
        medians(self.runs, || {
            let alone = requests.send(server, 1, self.duration)?;
            let loaded = requests.send(server, MANY_CLIENTS, self.duration)?;
            Ok(vec![
                (CPU, loaded.cpu_us),
                (P50, alone.p50_us),
                (P99, loaded.p99_us),
                (THROUGHPUT, loaded.per_second),
            ])
        })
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
