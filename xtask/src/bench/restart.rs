//! Deployments that should restart when their Secrets change, and the time that this takes.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use pintle_sandbox::ControlPlane;
use pintle_value::{Value, json};

use super::workload::{PodFactory, deployment_of};

/// The policy for [`Method::Policy`], with the permissions that it needs.
pub(super) const POLICY: &str = include_str!("../../../examples/restart/policy.yaml");
/// The watch ends after this long, and with it the wait for a restart that never comes.
const WATCH_SECONDS: u32 = 120;

/// What asks for the restarts.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// [`POLICY`], and its label on the Secrets.
    Policy,
    /// Reloader's annotation on the Deployments.
    Annotation,
}

/// Deployments in a namespace of their own. Each reads the Secret that has its name.
pub(super) struct Workloads<'a> {
    plane: &'a ControlPlane,
    secrets: String,
    deployments: String,
    count: usize,
    /// The number of the Deployment that was restarted last.
    restarted: usize,
}

impl<'a> Workloads<'a> {
    pub(super) fn create(plane: &'a ControlPlane, method: Method, count: usize) -> Result<Self> {
        let namespace = match method {
            Method::Policy => "by-policy",
            Method::Annotation => "by-annotation",
        };
        let metadata = json!({ "metadata": { "name": namespace } });
        plane.call("POST", "/api/v1/namespaces", Some(&metadata))?;
        let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
        let deployments = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
        let pod_factory = PodFactory::new()?;
        for number in 0..count {
            let (secret, deployment) = workload(&pod_factory, method, number);
            plane.call("POST", &secrets, Some(&secret))?;
            plane.call("POST", &deployments, Some(&deployment))?;
        }
        Ok(Self {
            plane,
            secrets,
            deployments,
            count,
            restarted: 0,
        })
    }

    /// Changes the first Secret until its Deployment restarts, since a controller that is starting may miss a change.
    pub(super) fn wait_until_followed(&self) -> Result<()> {
        let first = format!("{}/{}", self.deployments, name(0));
        self.plane.wait("the first restart", || {
            self.change_secret(0)?;
            thread::sleep(Duration::from_millis(500));
            Ok(self.plane.call("GET", &first, None)?.generation() > 1)
        })?;
        Ok(())
    }

    /// Gives the time from a change of a Secret until a watch shows its Deployment patched. Each call takes another
    /// Deployment, since a controller may pace the restarts of one.
    pub(super) fn restart_next(&mut self) -> Result<Duration> {
        self.restarted += 1;
        if self.restarted >= self.count {
            bail!("all {} Deployments have been restarted", self.count);
        }
        let name = name(self.restarted);
        let mut watch = Watch::open(self.plane, &self.deployments, &name)?;
        let started = Instant::now();
        self.change_secret(self.restarted)?;
        let arrived = watch.wait_for_restart();
        Ok(arrived.with_context(|| format!("the Deployment {name} was not restarted"))? - started)
    }

    fn change_secret(&self, number: usize) -> pintle_sandbox::Result<Value> {
        let patch = json!({ "stringData": { "password": fastrand::u64(..).to_string() } });
        let path = format!("{}/{}", self.secrets, name(number));
        self.plane.call("PATCH", &path, Some(&patch))
    }
}

fn name(number: usize) -> String {
    format!("app-{number}")
}

/// A Secret, and a Deployment that reads it and passes the benchmarks' checks.
fn workload(pod_factory: &PodFactory, method: Method, number: usize) -> (Value, Value) {
    let name = name(number);
    let mut secret = json!({ "metadata": { "name": name }, "stringData": { "password": "first" } });
    let mut pod = pod_factory.pod(number, 2);
    let mut container = pod["spec"]["containers"][0].clone();
    container.set(&["envFrom"], json!([{ "secretRef": { "name": name } }]));
    pod.set(&["spec", "containers"], vec![container]);
    pod.set(&["metadata", "name"], name.as_str());
    pod.set(&["metadata", "labels", "app"], name.as_str());
    let mut deployment = deployment_of(&pod);
    match method {
        Method::Policy => secret.set(&["metadata", "labels", "example.com/watch"], "true"),
        Method::Annotation => deployment.set(&["metadata", "annotations", "reloader.stakater.com/auto"], "true"),
    }
    (secret, deployment)
}

/// A watch of one Deployment, through kubectl. Polling would slow down the API server that is being timed.
struct Watch {
    kubectl: Child,
    events: Lines<BufReader<ChildStdout>>,
}

impl Watch {
    /// Returns once the watch has shown the Deployment as it is.
    fn open(plane: &ControlPlane, collection: &str, name: &str) -> Result<Self> {
        // Without a resourceVersion, the watch fails if the API server's cache cannot show that it is current.
        let query = format!("watch=true&resourceVersion=0&timeoutSeconds={WATCH_SECONDS}");
        let path = format!("{collection}?{query}&fieldSelector=metadata.name={name}");
        let mut command = plane.command("kubectl");
        let mut kubectl = command.args(["get", "--raw", &path]).stdout(Stdio::piped()).spawn()?;
        let events = BufReader::new(kubectl.stdout.take().context("kubectl has no output")?).lines();
        let mut watch = Self { kubectl, events };
        let first = watch.events.next().context("the watch did not start")??;
        ensure!(json::parse(&first)?["type"] == "ADDED", "the watch began with {first}");
        Ok(watch)
    }

    /// Gives the moment at which the event arrived.
    fn wait_for_restart(&mut self) -> Result<Instant> {
        for line in &mut self.events {
            let line = line?;
            let arrived = Instant::now();
            if json::parse(&line)?["object"].generation() > 1 {
                return Ok(arrived);
            }
        }
        bail!("the watch has ended")
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        _ = self.kubectl.kill().and_then(|()| self.kubectl.wait());
    }
}
