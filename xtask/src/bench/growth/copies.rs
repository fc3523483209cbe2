//! How long `pintle status` takes against the number of copies.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use pintle_sandbox::Sandbox;
use pintle_value::{Value, json};

use super::Settings;
use crate::bench::table::{Column, Table, with_commas};
use crate::bench::usage::Processes;

const SECONDS: Column = Column("status_s", "`pintle status` (s)");
const NAMESPACES: usize = 100;
const POLICY: &str = "/apis/kyverno.io/v1/clusterpolicies/copies";

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let sandbox = Sandbox::start()?;
    let replica = sandbox.replica(settings.pintle, &[])?;
    let pintle = |arguments: &[&str]| sandbox.command(settings.pintle).args(arguments).output();
    let status = |code| {
        let began = Instant::now();
        let output = pintle(&["status"])?;
        ensure!(output.status.code() == Some(code), "pintle status gave {output:?}");
        Ok([(SECONDS, began.elapsed().as_secs_f64())])
    };
    for team in 0..NAMESPACES {
        sandbox.call(
            "POST",
            "/api/v1/namespaces",
            Some(&json!({"metadata": {"name": format!("team-{team}")}})),
        )?;
    }
    let mut table = Table::new("Synchronized ConfigMaps in 100 namespaces");
    for count in settings.sizes(10_000) {
        let each = count.div_ceil(NAMESPACES);
        let copies = each * NAMESPACES;
        ensure!(pintle(&["pause"])?.status.success(), "cannot pause");
        sandbox.load(&policy(each, copies).to_string())?;
        sandbox.wait_for(POLICY, |policy| {
            policy["status"]["sync"]["pending"].as_i64() == Some(copies as i64)
        })?;
        table.push(
            format!("{} copies, all pending and listed", with_commas(copies)),
            status(2)?,
        );

        ensure!(pintle(&["resume"])?.status.success(), "cannot resume");
        let watched = pintle(&["status", "--watch", "--timeout=30m"]).context("cannot watch")?;
        ensure!(watched.status.success(), "the copies were not made: {watched:?}");
        sandbox.wait_for(POLICY, |policy| {
            policy["status"]["sync"]["inSync"].as_i64() == Some(copies as i64)
        })?;
        // The watch events of the last writes may still make some copies pending for a moment.
        Processes(vec![replica.process_id()]).settle()?;
        sandbox.wait_for(POLICY, |policy| policy["status"]["sync"]["state"] == "Synced")?;
        table.push(format!("{} copies, all in sync", with_commas(copies)), status(0)?);
    }
    Ok(table)
}

/// Makes `each` ConfigMaps in every team's namespace, which hold `value`.
fn policy(each: usize, value: usize) -> Value {
    let copy = json!({
        "list": format!("`{}`", Value::array((0..each).map(|number| number.to_string()))),
        "apiVersion": "v1", "kind": "ConfigMap",
        "namespace": "{{ request.object.metadata.name }}", "name": "copy-{{ element }}",
        "data": {"data": {"value": value.to_string()}},
    });
    json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "copies"},
        "spec": {"rules": [{
            "name": "copy",
            "match": {"any": [{"resources": {"kinds": ["Namespace"], "names": ["team-*"]}}]},
            "generate": {"generateExisting": true, "synchronize": true, "foreach": [copy]},
        }]},
    })
}
