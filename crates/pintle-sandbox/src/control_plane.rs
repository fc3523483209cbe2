//! Starts and stops etcd, kube-apiserver and kube-controller-manager, and talks to them as their administrator.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use crate::credentials::{CERTIFICATE, Credentials, KEY, TOKENS};
use crate::extra_server::ExtraServer;
use crate::http::Http;
use crate::load::{is_in_effect, items, selects, takes_effect_later, text};
use crate::process::{self, Group, Interrupt, Process};
use crate::{Error, Port, Program, Result};
use pintle_value::{Value, json, yaml};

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

    /// A command that reaches this cluster, and finds kubectl on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain(self.kubectl.parent().map(Into::into));
        let mut command = Command::new(program);
        command.env("PATH", env::join_paths(folders).unwrap_or_else(|_| path.clone()));
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.folder().join("kubectl-cache"));
        command
    }

    /// Runs a program against this cluster. Gives its output, or an error that holds its standard error.
    pub fn run(&self, program: impl AsRef<OsStr>, args: &[&str], input: &str) -> Result<String> {
        process::run(self.command(program).args(args), input)
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.run(&self.kubectl, args, "")
    }

    /// `kubectl apply`, which waits for nothing to take effect.
    pub fn apply(&self, yaml: &str) -> Result<String> {
        self.run(&self.kubectl, &["apply", "--filename=-"], yaml)
    }

    /// One call to the API, at a hundredth of kubectl's cost. A PATCH is a merge patch. A refusal is `Error::Status`.
    pub fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let url = format!("https://{}{path}", self.port.address());
        let content = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self.http.api.request(method.parse().map_err(io::Error::other)?, url);
        let request = request
            .bearer_auth(&self.credentials.admin_token)
            .header("content-type", content);
        let (code, body) = self
            .http
            .send(request.body(body.map(Value::to_string).unwrap_or_default()))?;
        let answer = json::parse(&body).unwrap_or_else(|_| body.as_str().into());
        if code < 300 {
            return Ok(answer);
        }
        let message = answer.get("message").unwrap_or(&answer).text().to_owned();
        Err(Error::Status {
            path: path.to_owned(),
            code,
            message,
        })
    }

    /// The object or list at a path such as `/api/v1/namespaces/default/secrets/token`, if it is there.
    pub fn get(&self, path: &str) -> Result<Option<Value>> {
        match self.call("GET", path, None) {
            Err(Error::Status { code: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Polls until a condition holds. Fails on its error, when the control plane dies, or after three minutes.
    pub fn wait(&self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        self.poll(what, || Ok(holds()?.then_some(())))
    }

    /// Polls until the object at a path is there and meets a condition, and gives it.
    pub fn wait_for(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        self.poll(path, || Ok(self.get(path)?.filter(&holds)))
    }

    /// Writes `NAME.kubeconfig`, which signs in as a ServiceAccount.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str, name: &str) -> Result<PathBuf> {
        let a_year = Value::object([("spec", Value::object([("expirationSeconds", 365 * 24 * 3600_i64)]))]);
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let answer = self.call("POST", &path, Some(&a_year))?;
        let file = self.folder().join(format!("{name}.kubeconfig"));
        self.credentials
            .write_kubeconfig(file, self.port.address(), text(&answer, &["status", "token"]))
    }

    pub(crate) fn poll<T>(&self, what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        self.group.wait(what, || self.ensure_running().and_then(|()| probe()))
    }

    /// Starts a command that cannot outlive the cluster, and logs to `NAME.log` in its folder.
    pub fn spawn_server(&self, name: &str, command: &mut Command) -> Result<ExtraServer> {
        self.group.spawn(name, command).map(ExtraServer)
    }

    /// A GET over TLS, or with a body a POST of JSON. Gives the status code and the answer.
    pub fn request(&self, port: &Port, path: &str, body: Option<&str>) -> Result<(u16, String)> {
        let url = format!("https://{}{path}", port.address());
        let client = &self.http.probes;
        self.http.send(match body {
            Some(body) => client
                .post(url)
                .header("content-type", "application/json")
                .body(body.to_owned()),
            None => client.get(url),
        })
    }

    /// Applies documents in order, waiting for each ClusterRole to be aggregated, each CRD to be served, and each
    /// admission policy to be enforced. Gives what kubectl printed.
    pub fn load(&self, manifests: &str) -> Result<String> {
        let mut printed = String::new();
        let documents = yaml::parse_all(manifests)?
            .into_iter()
            .filter(|document| !document.is_null());
        for batch in documents.collect::<Vec<_>>().split_inclusive(takes_effect_later) {
            printed += &self.apply(&batch.iter().map(|document| format!("{document}\n")).collect::<String>())?;
            match batch.last().filter(|last| takes_effect_later(last)) {
                Some(last) if last.kind() == "ClusterRole" => self.wait_for_roles()?,
                Some(last) => self.wait_for_effect(last)?,
                None => {}
            }
        }
        Ok(printed)
    }

    /// Waits until every aggregated ClusterRole holds the rules of the roles that it selects.
    pub fn wait_for_roles(&self) -> Result<()> {
        let settled = |list: &Value| {
            let roles = items(list, &["items"]);
            roles.iter().all(|aggregated| {
                let mut rules = roles
                    .iter()
                    .filter(|part| selects(aggregated, part))
                    .flat_map(|part| items(part, &["rules"]));
                rules.all(|rule| items(aggregated, &["rules"]).contains(rule))
            })
        };
        self.wait_for("/apis/rbac.authorization.k8s.io/v1/clusterroles", settled)
            .map(drop)
    }

    fn wait_for_effect(&self, document: &Value) -> Result<()> {
        let what = format!("{} {} to take effect", document.kind(), document.name());
        let get = ["get", "--filename=-", "--output=json"];
        self.wait(&what, || {
            let live = self.run(&self.kubectl, &get, &document.to_string())?;
            // kubectl answers with a List for objects that are named on standard input.
            Ok(items(&json::parse(live)?, &["items"]).iter().any(is_in_effect))
        })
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
