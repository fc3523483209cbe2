//! The series of every metric.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use pintle_value::Str;

use super::exposure::{Exposure, MetricSettings};
use super::{Kind, Labels, Metric};

const OVERFLOW: &Labels = &[("otel_metric_overflow", "true")];

#[derive(Clone)]
pub(crate) struct Series {
    pub(crate) labels: Arc<[(&'static str, Str)]>,
    /// A counter's or gauge's value, or a histogram's sum.
    pub(crate) value: f64,
    /// A histogram's count in each bucket, not cumulative. The last has no upper bound.
    pub(crate) counts: Vec<u64>,
}

/// A copy of one metric, for an exporter.
pub(crate) struct Sample {
    pub(crate) metric: &'static Metric,
    pub(crate) buckets: Arc<[f64]>,
    pub(crate) series: Vec<Series>,
}

struct MetricFamily {
    metric: &'static Metric,
    settings: MetricSettings,
    series: HashMap<Box<[u8]>, Series>,
}

impl MetricFamily {
    fn exposed<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = &'a (&'static str, &'a str)> {
        labels
            .iter()
            .filter(|(name, _)| !self.settings.dropped_labels.iter().any(|dropped| dropped == name))
    }

    /// Allocates only for a new series.
    fn series(&mut self, labels: &Labels, key: &mut Vec<u8>) -> Option<&mut Series> {
        key.clear();
        for text in self.exposed(labels).flat_map(|(name, value)| [name, value]) {
            key.extend_from_slice(text.as_bytes());
            key.push(u8::MAX);
        }
        if !self.series.contains_key(key.as_slice()) {
            if self.series.len() >= self.metric.max_series && labels != OVERFLOW {
                return self.series(OVERFLOW, key);
            }
            let labels = self
                .exposed(labels)
                .map(|(name, value)| (*name, Str::new(value)))
                .collect();
            let buckets = if self.metric.kind == Kind::Histogram {
                self.settings.buckets.len() + 1
            } else {
                0
            };
            self.series.insert(
                key.as_slice().into(),
                Series {
                    labels,
                    value: 0.0,
                    counts: vec![0; buckets],
                },
            );
        }
        self.series.get_mut(key.as_slice())
    }
}

#[derive(Default)]
pub(super) struct Registry {
    exposure: Exposure,
    families: HashMap<&'static str, MetricFamily>,
    key: Vec<u8>,
}

impl Registry {
    /// Sets a gauge to `value`, adds it `times` times to a counter, or observes it `times` times in a histogram.
    pub(super) fn record(&mut self, metric: &'static Metric, labels: &Labels, value: f64, times: u64) {
        let exposure = &self.exposure;
        let new = || MetricFamily {
            metric,
            settings: exposure.settings(metric),
            series: HashMap::default(),
        };
        let family = self.families.entry(metric.name).or_insert_with(new);
        let hidden = labels
            .iter()
            .any(|(name, value)| *name == "resource_namespace" && !exposure.covers(value));
        if hidden || !family.settings.enabled {
            return;
        }
        let bucket = family.settings.buckets.partition_point(|bound| *bound < value);
        let Some(series) = family.series(labels, &mut self.key) else {
            return;
        };
        series.value = if metric.kind == Kind::Gauge {
            value
        } else {
            series.value + value * times as f64
        };
        if let Some(count) = series.counts.get_mut(bucket) {
            *count += times;
        }
    }

    pub(super) fn clear(&mut self, which: impl Fn(&Metric) -> bool) {
        self.families.retain(|_, family| !which(family.metric));
    }

    pub(super) fn remove(&mut self, metric: &Metric, labels: &Labels) {
        let Some(family) = self.families.get_mut(metric.name) else {
            return;
        };
        let exposed: Vec<_> = family
            .exposed(labels)
            .map(|(name, value)| (*name, Str::new(value)))
            .collect();
        family
            .series
            .retain(|_, series| !exposed.iter().all(|label| series.labels.contains(label)));
    }

    pub(super) fn exposure(&self) -> &Exposure {
        &self.exposure
    }

    /// Counters and histograms start again, since their labels and buckets may differ. Gauges keep their values.
    pub(super) fn expose(&mut self, exposure: Exposure) {
        self.exposure = exposure;
        for family in std::mem::take(&mut self.families)
            .into_values()
            .filter(|it| it.metric.kind == Kind::Gauge)
        {
            for series in family.series.values() {
                let labels: Vec<_> = series
                    .labels
                    .iter()
                    .map(|(name, value)| (*name, value.as_str()))
                    .collect();
                self.record(family.metric, &labels, series.value, 1);
            }
        }
    }

    /// The metrics that have series, by name.
    pub(super) fn sample(&self) -> Vec<Sample> {
        let families: BTreeMap<_, _> = self
            .families
            .iter()
            .filter(|(_, family)| !family.series.is_empty())
            .collect();
        let sample = |family: &MetricFamily| Sample {
            metric: family.metric,
            buckets: family.settings.buckets.clone(),
            series: family.series.values().cloned().collect(),
        };
        families.into_values().map(sample).collect()
    }
}
