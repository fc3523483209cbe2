//! A control plane that holds the chart's objects.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pintle_value::Value;

use crate::load::{is_in_effect, items, text};
use crate::service::Service;
use crate::{ControlPlane, Replica, Result};

const MANIFEST: &str = include_str!("../../../install.yaml");
const ANNOTATION_PERMISSIONS: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pintle:annotations
  labels: {rbac.kyverno.io/aggregate-to-background-controller: "true"}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list, watch, update]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch, create, delete]}
"#;

/// Stands in for the kubelet and kube-proxy of our Deployments. It has all of a [`ControlPlane`]'s methods.
pub struct Sandbox {
    /// The stand-in for each Deployment's Service, by the Deployment's name.
    services: Mutex<BTreeMap<String, Arc<Service>>>,
    replicas: AtomicUsize,
    plane: ControlPlane,
}

impl Sandbox {
    /// Starts a control plane and installs the default release. No replica runs yet.
    pub fn start() -> Result<Self> {
        Self::install(ControlPlane::start()?)
    }

    pub fn install(plane: ControlPlane) -> Result<Self> {
        plane.run(
            &plane.kubectl,
            &["create", "--validate=false", "--filename=-"],
            MANIFEST,
        )?;
        Ok(Self::adopt(plane))
    }

    /// For a control plane on which the caller installs the chart, as the release `kyverno` in that namespace.
    pub fn adopt(plane: ControlPlane) -> Self {
        Self {
            services: Mutex::default(),
            replicas: AtomicUsize::new(0),
            plane,
        }
    }

    /// Grants what `--reload` and `--reflect` need, which the default release does not.
    pub fn allow_annotations(&self) -> Result<()> {
        self.apply(ANNOTATION_PERMISSIONS).map(drop)
    }

    fn service(&self, deployment: &str) -> Result<Arc<Service>> {
        let mut services = self.services.lock().unwrap_or_else(PoisonError::into_inner);
        let service = match services.entry(deployment.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Service::start()?.into()),
        };
        Ok(Arc::clone(service))
    }

    /// Starts `binary` as one more Pod of the Deployment, with more flags, and waits until its webhooks are registered.
    pub fn replica(&self, binary: impl AsRef<Path>, flags: &[&str]) -> Result<Replica> {
        self.replica_with(binary, |command| _ = command.args(flags))
    }

    /// Like `replica`, for a caller that changes the command in other ways, such as its environment.
    pub fn replica_with(&self, binary: impl AsRef<Path>, change: impl FnOnce(&mut Command)) -> Result<Replica> {
        let replica = self.replica_of("kyverno", "kyverno-admission-controller", binary.as_ref(), change)?;
        let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        let ours = format!("https://{}/", replica.service.port.address());
        self.wait("Pintle's webhooks", || {
            replica.ensure_running()?;
            let configuration = self.get(&format!("{webhooks}/kyverno-policy-validating-webhook-cfg"))?;
            let registered = configuration
                .iter()
                .flat_map(|configuration| items(configuration, &["webhooks"]));
            Ok(registered
                .into_iter()
                .any(|webhook| text(webhook, &["clientConfig", "url"]).starts_with(&ours)))
        })?;
        Ok(replica)
    }

    /// Starts `binary` with the arguments, variables and ServiceAccount of a Deployment, and waits until it is ready.
    pub fn replica_of(
        &self,
        namespace: &str,
        deployment: &str,
        binary: &Path,
        change: impl FnOnce(&mut Command),
    ) -> Result<Replica> {
        let served = |crds: &Value| items(crds, &["items"]).iter().all(is_in_effect);
        self.wait_for("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", served)?;
        self.wait_for_roles()?;
        let service = self.service(deployment)?;
        let name = format!("pintle-{}", self.replicas.fetch_add(1, Ordering::Relaxed));
        let deployment = self.call(
            "GET",
            &format!("/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}"),
            None,
        )?;
        let pod = deployment.at(&["spec", "template", "spec"]).unwrap_or(&Value::Null);
        let container = items(pod, &["containers"]).first().unwrap_or(&Value::Null);

        let mut command = Command::new(binary);
        command.args(items(container, &["args"]).iter().map(Value::text));
        let variables = items(container, &["env"])
            .iter()
            .filter(|it| it.get("valueFrom").is_none());
        command.envs(variables.map(|it| (text(it, &["name"]), text(it, &["value"]))));
        command
            .env("KYVERNO_NAMESPACE", namespace)
            .env("KYVERNO_POD_NAME", &name);
        command.env("TUF_ROOT", self.folder().join("sigstore"));
        let kubeconfig = self.kubeconfig_of(namespace, text(pod, &["serviceAccountName"]), &name)?;
        command.arg(format!("--kubeconfig={}", kubeconfig.display()));
        command.arg(format!("--serverIP={}", service.port.address()));
        command.args(["--bindAddress=127.0.0.1", "--shutdownDelay=0s"]);
        Replica::start(self, name, service, command, change)
    }
}

impl Deref for Sandbox {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl DerefMut for Sandbox {
    fn deref_mut(&mut self) -> &mut ControlPlane {
        &mut self.plane
    }
}
