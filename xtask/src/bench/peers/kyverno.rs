//! Runs Kyverno's four controllers on a sandbox, with the settings of its chart's default release.
//!
//! They use the CRDs, ConfigMaps and ServiceAccounts of our chart, which have Kyverno's names. Kyverno has no flag for
//! the address that it listens on, so it listens on all of them.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use pintle_sandbox::{ExtraServer, Port, Sandbox};

use crate::bench::usage::Processes;

/// Each controller, with the name of its program.
const CONTROLLERS: [(&str, &str); 4] = [
    ("admission", "kyverno"),
    ("background", "background-controller"),
    ("cleanup", "cleanup-controller"),
    ("reports", "reports-controller"),
];
const CHECKS_POLICIES: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kyverno-policy-validating-webhook-cfg";

/// Each controller, with its program.
pub(in crate::bench) struct Release(Vec<(&'static str, PathBuf)>);

pub(super) struct Running {
    controllers: Vec<(ExtraServer, [Port; 3])>,
    pub(super) webhooks: Port,
}

impl Release {
    pub(in crate::bench) fn find(folder: &Path) -> Result<Self> {
        let programs = CONTROLLERS.into_iter().map(|(controller, program)| {
            let path = folder.join(program).canonicalize();
            Ok((
                controller,
                path.with_context(|| format!("there is no `{program}` in {}", folder.display()))?,
            ))
        });
        programs.collect::<Result<_>>().map(Self)
    }

    /// Waits until Kyverno checks policies.
    pub(super) fn start(&self, sandbox: &Sandbox) -> Result<Running> {
        // Our roles lack what only Kyverno needs, such as its intermediate reports.
        let group = "--group=system:serviceaccounts:kyverno";
        sandbox.kubectl(&[
            "create",
            "clusterrolebinding",
            "kyverno-bench",
            "--clusterrole=cluster-admin",
            group,
        ])?;
        let mut running = Running {
            controllers: Vec::new(),
            webhooks: Port::claim()?,
        };
        for (controller, program) in &self.0 {
            let name = format!("kyverno-{controller}-controller");
            let ports = [Port::claim()?, Port::claim()?, Port::claim()?];
            let mut command = Command::new(program);
            command.arg(format!(
                "--kubeconfig={}",
                sandbox.kubeconfig_of("kyverno", &name, &name)?.display()
            ));
            command
                .args(flags(controller, &running.webhooks, &ports))
                .env("TUF_ROOT", sandbox.folder().join("tuf"));
            command.envs([
                ("INIT_CONFIG", "kyverno"),
                ("METRICS_CONFIG", "kyverno-metrics"),
                ("KYVERNO_NAMESPACE", "kyverno"),
                ("KYVERNO_DEPLOYMENT", &name),
                ("KYVERNO_POD_NAME", &name),
                ("KYVERNO_SERVICEACCOUNT_NAME", &name),
                ("KYVERNO_ROLE_NAME", &format!("kyverno:{controller}-controller")),
                (
                    "KYVERNO_SVC",
                    if *controller == "cleanup" { &name } else { "kyverno-svc" },
                ),
            ]);
            running
                .controllers
                .push((sandbox.spawn_server(&name, &mut command)?, ports));
        }
        sandbox.wait("Kyverno", || {
            running
                .controllers
                .iter()
                .try_for_each(|(controller, _)| controller.ensure_running())?;
            let is_ready = matches!(
                sandbox.request(&running.webhooks, "/health/readiness", None),
                Ok((200, _))
            );
            Ok(is_ready && sandbox.get(CHECKS_POLICIES)?.is_some())
        })?;
        Ok(running)
    }
}

impl Running {
    pub(super) fn processes(&self) -> Processes {
        Processes(
            self.controllers
                .iter()
                .map(|(controller, _)| controller.process_id())
                .collect(),
        )
    }
}

/// Addresses, and what the chart sets to other than the program's default.
fn flags(controller: &str, webhooks: &Port, [metrics, runtime_metrics, cleanup]: &[Port; 3]) -> Vec<String> {
    let server = |service: &str, flag: &str, port: &Port| {
        [
            format!("--caSecretName={service}.kyverno.svc.kyverno-tls-ca"),
            format!("--tlsSecretName={service}.kyverno.svc.kyverno-tls-pair"),
            format!("--serverIP={}", port.address()),
            format!("--{flag}={}", port.number()),
        ]
    };
    let account = |role| format!("--{role}ServiceAccountName=system:serviceaccount:kyverno:kyverno-{role}-controller");
    let runtime_metrics = format!("--controllerRuntimeMetricsAddress={}", runtime_metrics.address());
    let mut flags = vec!["--v=2".to_owned(), format!("--metricsPort={}", metrics.number())];
    match controller {
        "admission" => {
            flags.extend(server("kyverno-svc", "webhookServerPort", webhooks));
            flags.extend([account("background"), account("reports"), runtime_metrics]);
            flags.push("--maxAdmissionReports=1000".into());
        }
        "background" => flags.push(runtime_metrics),
        "cleanup" => flags.extend(server("kyverno-cleanup-controller", "cleanupServerPort", cleanup)),
        _ => flags.push("--backgroundScanWorkers=2".into()),
    }
    if controller != "cleanup" {
        flags.push("--omitEvents=PolicyApplied,PolicySkipped".into());
    }
    flags
}
