//! A review should cost no more than in proportion to its size.

use anyhow::{Context, Result};
use pintle_value::{Value, json};

use super::Settings;
use super::server::Server;
use crate::bench::table::{Column, Table};
use crate::bench::workload::{DRY_CREATE, PodFactory};

const SIZE: Column = Column("kib", "Size (KiB)");
/// More would pass the server's limit on the bytes of requests in progress.
const CLIENTS: usize = 4;

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let server = Server::start(settings, &[])?;
    let pod_factory = PodFactory::new()?;
    let usual = server.workload.compliant.first().context("there are no Pods")?;
    let mut pods = vec![("The usual Pod".to_owned(), usual.clone())];
    for containers in settings.sizes(100).map(|count| count.max(2)) {
        let pod = server
            .sandbox
            .call("POST", DRY_CREATE, Some(&pod_factory.pod(0, containers)))?;
        pods.push((format!("{containers} containers"), pod));
    }
    pods.extend(
        settings
            .sizes(1 << 20)
            .map(|bytes| ("Many variables".to_owned(), with_size(usual, bytes))),
    );
    let mut table = Table::new("Large Pods");
    for (name, pod) in pods {
        let size = (SIZE, pod.to_string().len() as f64 / 1024.0);
        table.push(
            name,
            [size]
                .into_iter()
                .chain(server.costs(&[pod], CLIENTS)?)
                .chain(server.memory()?),
        );
    }
    Ok(table)
}

/// Fills a Pod with environment variables, each of which one of the checks must look at.
fn with_size(pod: &Value, bytes: usize) -> Value {
    let variable = |number| json!({ "name": format!("SETTING_{number:06}"), "value": format!("{number:040}") });
    let count = bytes.saturating_sub(pod.to_string().len()) / (variable(0).to_string().len() + 1);
    let mut container = pod["spec"]["initContainers"][0].clone();
    let mut pod = pod.clone();
    container.set(
        &["env"],
        Value::array(container["env"].items().iter().cloned().chain((0..count).map(variable))),
    );
    pod.set(&["spec", "initContainers"], vec![container]);
    pod
}
