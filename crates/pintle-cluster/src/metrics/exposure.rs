//! The metrics ConfigMap: which metrics, labels, namespaces and buckets are wanted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use pintle_value::{Str, Value, duration};
use serde::Deserialize;

use super::Metric;

const BUCKETS: [f64; 15] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0,
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Exposure {
    namespaces: Namespaces,
    /// How often counters and histograms start again from nothing.
    pub(super) refresh: Option<Duration>,
    buckets: Option<Vec<f64>>,
    metrics: BTreeMap<String, Overrides>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Namespaces {
    include: Option<Vec<Str>>,
    exclude: Option<Vec<Str>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overrides {
    enabled: Option<bool>,
    disabled_label_dimensions: Option<Vec<Str>>,
    bucket_boundaries: Option<Vec<f64>>,
}

/// What the ConfigMap says about one metric.
pub(super) struct MetricSettings {
    pub(super) enabled: bool,
    pub(super) dropped_labels: Vec<Str>,
    pub(super) buckets: Arc<[f64]>,
}

impl Exposure {
    /// Reads a ConfigMap's `data`. A key that is malformed is logged and takes its default.
    pub(super) fn read(data: &Value) -> Self {
        fn key<T, E: std::fmt::Display>(data: &Value, key: &str, parse: impl Fn(&str) -> Result<T, E>) -> Option<T> {
            let text = data[key].as_str().map(str::trim).filter(|text| !text.is_empty())?;
            parse(text)
                .inspect_err(|error| tracing::warn!(key, %error, "ignoring a key of the metrics ConfigMap"))
                .ok()
        }
        let refresh = key(data, "metricsRefreshInterval", str::parse::<duration::Duration>);
        Self {
            namespaces: key(data, "namespaces", |text| serde_json::from_str(text)).unwrap_or_default(),
            refresh: refresh
                .and_then(|interval| interval.to_std())
                .filter(|interval| !interval.is_zero()),
            buckets: key(data, "bucketBoundaries", |text| {
                text.split(',').map(|bound| bound.trim().parse()).collect()
            }),
            metrics: key(data, "metricsExposure", |text| serde_json::from_str(text)).unwrap_or_default(),
        }
    }

    pub(super) fn settings(&self, metric: &Metric) -> MetricSettings {
        let overrides = [metric.name, metric.otlp_name()]
            .into_iter()
            .find_map(|name| self.metrics.get(name));
        let overrides = overrides.cloned().unwrap_or_default();
        let own_buckets = overrides.bucket_boundaries.filter(|bounds| !bounds.is_empty());
        let mut buckets = own_buckets
            .or_else(|| self.buckets.clone())
            .unwrap_or_else(|| BUCKETS.into());
        buckets.retain(|bound| bound.is_finite());
        buckets.sort_by(f64::total_cmp);
        buckets.dedup();
        MetricSettings {
            enabled: overrides.enabled.unwrap_or(true),
            dropped_labels: overrides.disabled_label_dimensions.unwrap_or_default(),
            buckets: buckets.into(),
        }
    }

    /// The end of the narrowest first bucket of any histogram.
    pub(super) fn lowest_bound(&self) -> f64 {
        let own = self
            .metrics
            .values()
            .filter_map(|overrides| overrides.bucket_boundaries.as_ref())
            .flatten();
        own.chain(self.buckets.as_deref().unwrap_or(&BUCKETS))
            .copied()
            .fold(f64::INFINITY, f64::min)
    }

    /// Whether resources in this namespace are counted. Cluster-scoped ones always are.
    pub(super) fn covers(&self, namespace: &str) -> bool {
        let Namespaces { include, exclude } = &self.namespaces;
        let included = include
            .as_ref()
            .is_none_or(|list| list.is_empty() || list.iter().any(|it| it == namespace));
        namespace.is_empty() || included && !exclude.iter().flatten().any(|it| it == namespace)
    }
}
