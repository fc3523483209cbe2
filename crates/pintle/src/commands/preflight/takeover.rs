//! What a first start does to the objects that Kyverno keeps for itself.

use futures::TryStreamExt;
use pintle_cluster::{Client, Query};
use pintle_policy::matcher::ApiType;

use super::findings::{Findings, Section, name};
use super::installation;

pub(super) async fn list(client: &Client, namespace: &str, findings: &mut Findings) -> anyhow::Result<()> {
    for (kind, stored, kept) in pintle_admission::stored_webhooks(client).await? {
        findings.add(
            Section::Write,
            format_args!(
                "{} {}",
                if kept { "rewrite" } else { "delete" },
                name(kind, "", &stored)
            ),
        );
    }
    let leases = installation::list(client, &pintle_cluster::types::leases(), namespace, &Query::default()).await?;
    for lease in leases
        .iter()
        .filter(|lease| crate::commands::serve::is_lease(lease.name()))
    {
        findings.add(
            Section::Write,
            format_args!("take over {}", name("Lease", namespace, lease.name())),
        );
    }
    let reports = [
        ("delete", "reports.kyverno.io/v1", "EphemeralReport", true),
        ("delete", "reports.kyverno.io/v1", "ClusterEphemeralReport", false),
        (
            "update, where a result differs,",
            "wgpolicyk8s.io/v1alpha2",
            "PolicyReport",
            true,
        ),
        (
            "update, where a result differs,",
            "wgpolicyk8s.io/v1alpha2",
            "ClusterPolicyReport",
            false,
        ),
    ];
    let ours = Query::labelled("app.kubernetes.io/managed-by=kyverno").metadata();
    for (verb, version, kind, namespaced) in reports {
        // There may be millions, so they are counted and not held.
        let api = ApiType::new(version, kind, &format!("{}s", kind.to_lowercase()), namespaced);
        match client
            .stream(&api, "", &ours)
            .try_fold(0, |count, _| async move { Ok(count + 1) })
            .await
        {
            Err(error) if !error.is_not_found() => {
                return Err(anyhow::anyhow!(error).context(format!("cannot list {kind}s")));
            }
            Ok(count @ 1..) => findings.add(
                Section::Write,
                format_args!("{verb} every {kind} of Kyverno's ({count})"),
            ),
            _ => {}
        }
    }
    findings.add(Section::Write, "update the status of every policy");
    Ok(())
}
