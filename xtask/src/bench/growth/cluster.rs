//! Memory against the size of the cluster, from which to work out what a larger one needs.

use anyhow::Result;
use pintle_sandbox::{Replica, Sandbox};
use pintle_value::json;

use super::Settings;
use super::server::Server;
use crate::bench::table::{Table, with_commas};
use crate::bench::workload::PodFactory;

/// Each wait has a time limit, so reports are waited for in steps of this many.
const REPORTS_PER_WAIT: usize = 250;

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let mut server = Server::start(settings, &[])?;
    let pod_factory = PodFactory::new()?;
    let mut table = Table::new("Namespaces, and then Pods in them with a report each");
    table.push("An empty cluster", server.memory()?);
    let namespace = |number: usize| format!("tenant-{number}");

    let mut namespaces = 0;
    for count in settings.sizes(2000) {
        let work = server.work(|| {
            server.create(namespaces..count, |number| {
                let metadata =
                    json!({ "name": namespace(number), "labels": { "team": format!("team-{}", number % 50) } });
                ("/api/v1/namespaces".into(), json!({ "metadata": metadata }))
            })?;
            // The API server takes no Pod before its ServiceAccount is there.
            let mut accounts =
                (namespaces..count).map(|it| format!("/api/v1/namespaces/{}/serviceaccounts/default", namespace(it)));
            Ok(accounts.try_for_each(|path| server.sandbox.wait_for(&path, |_| true).map(drop))?)
        })?;
        table.push(
            format!("{} Namespaces", with_commas(count)),
            server.memory()?.into_iter().chain([work]),
        );
        namespaces = count;
    }

    let mut pods = 0;
    for count in settings.sizes(10_000) {
        let work = server.work(|| {
            server.create(pods..count, |number| {
                let mut pod = pod_factory.pod(number, 3);
                let namespace = namespace(number % namespaces);
                pod.set(&["metadata", "namespace"], namespace.as_str());
                (format!("/api/v1/namespaces/{namespace}/pods"), pod)
            })?;
            wait_for_reports(&server.sandbox, count)
        })?;
        table.push(
            format!("and {} Pods", with_commas(count)),
            server.memory()?.into_iter().chain([work]),
        );
        pods = count;
    }

    server.replica.stop(&server.sandbox)?;
    server.replica = server.sandbox.replica(settings.pintle, &[])?;
    wait_until_scanning(&server.sandbox, &server.replica)?;
    server.process().settle()?;
    table.push("after a restart", server.memory()?);
    Ok(table)
}

pub(in crate::bench) fn wait_until_scanning(sandbox: &Sandbox, replica: &Replica) -> Result<()> {
    let lease = "/apis/coordination.k8s.io/v1/namespaces/kyverno/leases/kyverno-reports-controller";
    sandbox.wait_for(lease, |lease| {
        lease["spec"]["holderIdentity"].text().starts_with(replica.name())
    })?;
    Ok(())
}

pub(in crate::bench) fn wait_for_reports(sandbox: &Sandbox, count: usize) -> Result<()> {
    for step in (0..count).step_by(REPORTS_PER_WAIT).chain([count]) {
        sandbox.wait_for("/apis/wgpolicyk8s.io/v1alpha2/policyreports?limit=1", |list| {
            let rest = list["metadata"]["remainingItemCount"].as_i64().unwrap_or_default();
            list["items"].items().len() + rest as usize >= step
        })?;
    }
    Ok(())
}
