//! Starts and stops etcd, kube-apiserver and kube-controller-manager.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::credentials::{CERTIFICATE, Credentials, KEY, TOKENS};
use crate::http::Http;
use crate::process::{Group, Interrupt, Process};
use crate::{Port, Program, Result};

/// A cluster with RBAC on and no kubelet, so that its Pods stay Pending.
pub struct ControlPlane {
    // Fields are dropped in order, so the processes stop in this order.
    manager: Option<Process>,
    api_server: Option<Process>,
    etcd: Process,
    etcd_ports: [Port; 2],
    pub(crate) port: Port,
    pub(crate) credentials: Credentials,
    pub(crate) http: Http,
    pub(crate) kubectl: PathBuf,
    kubeconfig: PathBuf,
    pub(crate) group: Group,
}

impl ControlPlane {
    /// Takes about ten seconds of processor time, after any downloads.
    pub fn start() -> Result<Self> {
        Self::start_until(Interrupt::default())
    }

    /// Downloads the programs that the machine lacks.
    pub fn prepare() -> Result<()> {
        let programs = [
            Program::Etcd,
            Program::ApiServer,
            Program::ControllerManager,
            Program::Kubectl,
        ];
        programs.into_iter().try_for_each(|program| program.locate().map(drop))
    }

    /// Like `start`, but this and every later wait fail once `interrupt` is raised.
    pub fn start_until(interrupt: Interrupt) -> Result<Self> {
        Self::prepare()?;
        let group = Group::new(interrupt)?;
        let credentials = Credentials::issue(group.folder())?;
        let port = Port::claim()?;
        let etcd_ports = [Port::claim()?, Port::claim()?];
        let kubeconfig = group.folder().join("kubeconfig");
        let mut plane = Self {
            manager: None,
            api_server: None,
            etcd: start_etcd(&group, &etcd_ports)?,
            etcd_ports,
            http: Http::new(&credentials.certificate)?,
            kubectl: Program::Kubectl.locate()?,
            kubeconfig: credentials.write_kubeconfig(kubeconfig, port.address(), &credentials.admin_token)?,
            port,
            credentials,
            group,
        };
        plane.start_api_server()?;
        plane.start_manager()?;
        Ok(plane)
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A folder that is removed with the cluster. It holds a `NAME.log` for each process.
    pub fn folder(&self) -> &Path {
        self.group.folder()
    }

    /// The API server's process, unless it is stopped.
    pub fn api_server_id(&self) -> Option<u32> {
        self.api_server.as_ref().map(Process::id)
    }

    /// Kills the API server. Its data and port are kept for `start_api_server`.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn start_api_server(&mut self) -> Result<()> {
        let [etcd, _] = &self.etcd_ports;
        let mut command = Command::new(Program::ApiServer.locate()?);
        command.current_dir(self.folder()).args([
            &format!("--etcd-servers=http://{}", etcd.address()),
            &format!("--secure-port={}", self.port.number()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            &format!("--tls-cert-file={CERTIFICATE}"),
            &format!("--tls-private-key-file={KEY}"),
            &format!("--token-auth-file={TOKENS}"),
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            &format!("--service-account-key-file={CERTIFICATE}"),
            &format!("--service-account-signing-key-file={KEY}"),
        ]);
        self.api_server = Some(self.group.spawn("kube-apiserver", &mut command)?);
        self.wait("kube-apiserver", || Ok(self.call("GET", "/readyz", None).is_ok()))
    }

    fn start_manager(&mut self) -> Result<()> {
        let kubeconfig = self.folder().join("manager.kubeconfig");
        let token = &self.credentials.manager_token;
        let kubeconfig = self
            .credentials
            .write_kubeconfig(kubeconfig, self.port.address(), token)?;
        let mut command = Command::new(Program::ControllerManager.locate()?);
        command
            .current_dir(self.folder())
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args([
                "--leader-elect=false",
                "--secure-port=0",
                "--use-service-account-credentials",
                "--controllers=*,-nodelifecycle",
                "--kube-api-qps=200",
                "--kube-api-burst=400",
                "--flex-volume-plugin-dir=volume-plugins",
                &format!("--service-account-private-key-file={KEY}"),
                &format!("--root-ca-file={CERTIFICATE}"),
            ]);
        self.manager = Some(self.group.spawn("kube-controller-manager", &mut command)?);
        self.wait_for("/api/v1/namespaces/default/serviceaccounts/default", |_| true)
            .map(drop)
    }

    /// Fails, with its log, if one of the three programs has exited.
    pub fn ensure_running(&self) -> Result<()> {
        [&self.etcd]
            .into_iter()
            .chain(&self.api_server)
            .chain(&self.manager)
            .try_for_each(Process::ensure_running)
    }
}

fn start_etcd(group: &Group, [clients, peers]: &[Port; 2]) -> Result<Process> {
    let clients = format!("http://{}", clients.address());
    let peers = format!("http://{}", peers.address());
    let mut command = Command::new(Program::Etcd.locate()?);
    command
        .current_dir(group.folder())
        .env("ETCD_UNSAFE_NO_FSYNC", "true")
        .args([
            "--data-dir=etcd".to_owned(),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]);
    group.spawn("etcd", &mut command)
}
