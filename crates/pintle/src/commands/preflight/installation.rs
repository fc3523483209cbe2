//! Reads what Kyverno's installation holds.

use anyhow::Context;
use pintle_cluster::{Client, Query, types};
use pintle_policy::Kind;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;

use super::findings::{Findings, Section, name};
use super::settings::LOSES_REPORTS_SERVER;
use crate::commands::installation::is_controller;

/// An older Kyverno lacks some kinds, and so has no objects of them.
pub(super) async fn list(client: &Client, api: &ApiType, namespace: &str, query: &Query) -> anyhow::Result<Vec<Value>> {
    match client.list(api, namespace, query).await {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        listed => listed.with_context(|| format!("cannot list {}", api.plural)),
    }
}

/// Every policy and exception, in the version that its CRD stores, which any Kyverno serves.
pub(crate) async fn policies(client: &Client) -> anyhow::Result<Vec<Value>> {
    let kinds = Kind::ALL
        .into_iter()
        .filter(|kind| !kind.is_native())
        .map(ApiType::from)
        .chain(types::exceptions());
    let mut documents = Vec::new();
    for api in kinds {
        let name = format!("{}.{}", api.plural, api.group);
        let definition = client.get(&types::definitions(), "", &name).await;
        let Some(definition) = definition.with_context(|| format!("cannot read the CRD {name}"))? else {
            continue;
        };
        let stored = definition["spec"]["versions"]
            .items()
            .iter()
            .filter(|it| it["storage"] == Value::Bool(true));
        for version in stored.map(|version| version["name"].text().into()) {
            documents.extend(list(client, &ApiType { version, ..api.clone() }, "", &Query::default()).await?);
        }
    }
    Ok(documents)
}

/// Helm deletes what leaves a release's manifest, and the API server then deletes every object of that kind.
pub(super) async fn check_definitions(
    client: &Client,
    release: &str,
    kept: &str,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    for definition in list(client, &types::definitions(), "", &Query::default().metadata()).await? {
        let name = definition.name();
        let annotations = definition.annotations();
        let [namespace, owner] =
            ["meta.helm.sh/release-namespace", "meta.helm.sh/release-name"].map(|it| annotations[it].text());
        let stays = annotations["helm.sh/resource-policy"] == "keep" || kept.split(',').any(|kept| kept == name);
        if release == format!("{namespace}/{owner}") && !stays {
            let remedy = format!("kubectl annotate crd {name} helm.sh/resource-policy=keep");
            findings.add(
                Section::Blocker,
                format_args!("the CRD {name} and all its objects would be deleted ({remedy})"),
            );
        }
    }
    Ok(())
}

/// Kyverno's chart may hold a reports server as a subchart.
pub(super) fn check_reports_server(deployments: &[Value], findings: &mut Findings) {
    let release = |deployment: &Value| {
        deployment.annotations()["meta.helm.sh/release-name"]
            .as_str()
            .map(str::to_owned)
    };
    let releases: Vec<_> = deployments
        .iter()
        .filter(|it| is_controller(it))
        .filter_map(release)
        .collect();
    for server in deployments
        .iter()
        .filter(|it| it.labels()["app.kubernetes.io/name"] == "reports-server")
    {
        if release(server).is_some_and(|release| releases.contains(&release)) {
            let server = name("Deployment", server.namespace(), server.name());
            findings.add(Section::Blocker, format_args!("{server}: {LOSES_REPORTS_SERVER}"));
        }
    }
}
