//! `pintle sandbox --demo`: three of the `examples/`, run on a sandbox that has a replica. Each waits for the effects
//! that it describes, and fails if one does not come.

use std::fmt::Display;
use std::io::Write;
use std::time::Instant;

use anstyle::{AnsiColor, Style};
use base64::prelude::{BASE64_STANDARD, Engine};
use pintle_value::Value;

use crate::load::text;
use crate::{Result, Sandbox};

const HEADING: Style = Style::new().bold();
const COMMAND: Style = AnsiColor::Cyan.on_default();
const EFFECT: Style = AnsiColor::Green.on_default();

/// The flags that [`annotations`] needs of the replica.
pub const FLAGS: [&str; 3] = ["--reload", "--reflect", "--reflectSourceNamespaces=vault"];

/// With no policy at all, a Secret changes, its copy follows, and the Deployment that reads the copy rolls out.
pub fn annotations(sandbox: &Sandbox, out: &mut dyn Write) -> Result<()> {
    let mut scenario = Scenario::begin(
        sandbox,
        out,
        "Copy and restart by Reflector's and Reloader's annotations",
    )?;
    scenario.load(
        "annotations/workloads.yaml",
        include_str!("../../../examples/annotations/workloads.yaml"),
    )?;
    sandbox.wait_for("/api/v1/namespaces/billing/secrets/api-key", |_| true)?;

    scenario.kubectl(&[
        "-n",
        "vault",
        "patch",
        "secret",
        "api-key",
        "-p",
        r#"{"stringData":{"key":"second"}}"#,
    ])?;
    sandbox.wait_for("/apis/apps/v1/namespaces/billing/deployments/invoices", |invoices| {
        revision(invoices) == "2"
    })?;
    scenario.show_effect("deployment/invoices has reloader.stakater.com/auto, reads the copy, and rolls out revision 2")
}

/// A Secret changes, and the Deployment that reads it rolls out.
pub fn restart(sandbox: &Sandbox, out: &mut dyn Write) -> Result<()> {
    let mut scenario = Scenario::begin(sandbox, out, "Restart what reads a Secret when it changes")?;
    scenario.load(
        "restart/workloads.yaml",
        include_str!("../../../examples/restart/workloads.yaml"),
    )?;
    scenario.load(
        "restart/policy.yaml",
        include_str!("../../../examples/restart/policy.yaml"),
    )?;

    scenario.kubectl(&[
        "-n",
        "shop",
        "patch",
        "secret",
        "database",
        "-p",
        r#"{"stringData":{"password":"second"}}"#,
    ])?;
    let deployment = |name| format!("/apis/apps/v1/namespaces/shop/deployments/{name}");
    sandbox.wait_for(&deployment("checkout"), |checkout| revision(checkout) == "2")?;
    scenario.show_effect("deployment/checkout reads the Secret, and rolls out revision 2")?;
    let other = revision(&sandbox.call("GET", &deployment("storefront"), None)?);
    Ok(writeln!(
        scenario.out,
        "    deployment/storefront does not, and is at revision {other}"
    )?)
}

/// A Secret is copied to a new namespace, and the copy is kept equal to it.
pub fn copy_secret(sandbox: &Sandbox, out: &mut dyn Write) -> Result<()> {
    let mut scenario = Scenario::begin(sandbox, out, "Keep copies of a Secret in sync")?;
    scenario.load(
        "copy-secret/source.yaml",
        include_str!("../../../examples/copy-secret/source.yaml"),
    )?;
    scenario.load(
        "copy-secret/policy.yaml",
        include_str!("../../../examples/copy-secret/policy.yaml"),
    )?;

    let patch = |namespace, patch| ["-n", namespace, "patch", "secret", "registry", "-p", patch];
    let steps: [(&[&str], _, _); 4] = [
        (&["create", "namespace", "team-a"], "first", "is copied"),
        (
            &patch("team-a", r#"{"stringData":{"token":"edited"}}"#),
            "first",
            "is restored",
        ),
        (
            &["-n", "team-a", "delete", "secret", "registry", "--wait=false"],
            "first",
            "is back",
        ),
        (
            &patch("platform", r#"{"stringData":{"token":"second"}}"#),
            "second",
            "follows its source",
        ),
    ];
    for (command, token, effect) in steps {
        scenario.kubectl(command)?;
        let encoded = BASE64_STANDARD.encode(token);
        sandbox.wait_for("/api/v1/namespaces/team-a/secrets/registry", |copy| {
            text(copy, &["data", "token"]) == encoded
        })?;
        scenario.show_effect(format_args!("secret/registry in team-a {effect}: token={token}"))?;
    }
    Ok(())
}

fn revision(deployment: &Value) -> String {
    text(deployment.annotations(), &["deployment.kubernetes.io/revision"]).to_owned()
}

struct Scenario<'a> {
    sandbox: &'a Sandbox,
    out: &'a mut dyn Write,
    /// When the last command returned.
    since: Instant,
}

impl<'a> Scenario<'a> {
    fn begin(sandbox: &'a Sandbox, out: &'a mut dyn Write, title: &str) -> Result<Self> {
        writeln!(out, "\n{HEADING}{title}{HEADING:#}")?;
        Ok(Self {
            sandbox,
            out,
            since: Instant::now(),
        })
    }

    fn load(&mut self, file: &str, manifests: &str) -> Result<()> {
        writeln!(self.out, "  {COMMAND}$ kubectl apply -f examples/{file}{COMMAND:#}")?;
        self.sandbox
            .load(manifests)?
            .lines()
            .try_for_each(|line| Ok(writeln!(self.out, "    {line}")?))
    }

    fn kubectl(&mut self, args: &[&str]) -> Result<()> {
        let quoted = args.iter().map(|arg| {
            if arg.contains('"') {
                format!(" '{arg}'")
            } else {
                format!(" {arg}")
            }
        });
        writeln!(
            self.out,
            "  {COMMAND}$ kubectl{}{COMMAND:#}",
            quoted.collect::<String>()
        )?;
        self.sandbox.kubectl(args)?;
        self.since = Instant::now();
        Ok(())
    }

    fn show_effect(&mut self, effect: impl Display) -> Result<()> {
        Ok(writeln!(
            self.out,
            "    {EFFECT}{effect}{EFFECT:#} (seen after {} ms)",
            self.since.elapsed().as_millis()
        )?)
    }
}
