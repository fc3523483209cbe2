//! Flux uninstalls a release whose chart changes its name, and Kyverno's CRDs go with it.

use pintle_cluster::Client;
use pintle_files::Manifest;
use pintle_policy::matcher::ApiType;
use pintle_value::{Path, Value};

use super::findings::{Findings, Section, name, place};
use super::settings;

const GROUP: &str = "helm.toolkit.fluxcd.io";
const DANGER: &str = "Flux would uninstall Kyverno first, which deletes its CRDs and every policy";

/// Checks a HelmRelease of either chart, with its values. Anything else is passed over.
pub(super) fn check_file(manifest: &Manifest, findings: &mut Findings) -> anyhow::Result<()> {
    let release = &manifest.value;
    let chart = release["spec"]["chart"]["spec"]["chart"].text().trim_end_matches('/');
    let chart = chart.rsplit('/').next().unwrap_or(chart);
    if release.gvk().group != GROUP || !["kyverno", "pintle"].contains(&chart) {
        return Ok(());
    }
    let spec = Path::root().key("spec");
    if chart == "pintle" && !upgrades_in_place(release) {
        let place = place(&manifest.origin, &spec.key("chart").key("spec").key("chart"));
        let release = name(release.kind(), release.namespace(), release.name());
        let remedy = "use Pintle's chart under the name kyverno";
        findings.add(
            Section::Blocker,
            format_args!("{place}{release}: with the chart pintle, {DANGER} ({remedy})"),
        );
    }
    settings::check_values(
        &manifest.part(&spec.key("values"), release["spec"]["values"].clone()),
        findings,
    )
}

/// Checks the HelmRelease that installed a controller, if one did, against the name of the chart that it will get.
pub(super) async fn check_installed(client: &Client, deployment: &Value, next_chart: &str, findings: &mut Findings) {
    let labels = deployment.labels();
    let [namespace, owner] = ["namespace", "name"].map(|label| labels[format!("{GROUP}/{label}").as_str()].text());
    let chart = chart_name(labels["helm.sh/chart"].as_str().unwrap_or("kyverno"));
    if owner.is_empty() || chart == next_chart {
        return;
    }
    // A HelmRelease that cannot be read is taken to have Flux's defaults, which block the switch.
    let api = ApiType::new(&format!("{GROUP}/v2"), "HelmRelease", "helmreleases", true);
    let release = client
        .get(&api, namespace, owner)
        .await
        .ok()
        .flatten()
        .unwrap_or_default();
    let is_subchart = release["status"]["history"][0]["chartName"]
        .as_str()
        .is_some_and(|outer| outer != chart);
    if !is_subchart && !upgrades_in_place(&release) {
        let release = name("HelmRelease", namespace, owner);
        let remedy = format!("use Pintle's chart under the name {chart}, and check again with --chart-name {chart}");
        findings.add(
            Section::Blocker,
            format_args!("{release}: with the chart {next_chart}, {DANGER} ({remedy})"),
        );
    }
}

fn upgrades_in_place(release: &Value) -> bool {
    release["spec"]["upgrade"]["chartNameChangeStrategy"] == "InPlaceUpdate"
}

/// From a label such as `kyverno-3.9.0-rc.1`.
fn chart_name(label: &str) -> String {
    label
        .split('-')
        .take_while(|part| !part.contains('.'))
        .collect::<Vec<_>>()
        .join("-")
}
