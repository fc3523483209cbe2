//! Talking to a control plane as its administrator.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use pintle_value::{Value, json};

use crate::load::text;
use crate::{ControlPlane, Error, Result, process};

impl ControlPlane {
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
}
