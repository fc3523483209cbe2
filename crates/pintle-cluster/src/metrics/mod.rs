//! Metrics with Kyverno's names and labels.
//!
//! The registry is our own because the metrics ConfigMap changes labels and buckets while we run, and because both
//! Prometheus and OTLP read it.

mod exposure;
pub mod names;
pub(crate) mod policies;
mod prometheus;
mod registry;
mod results;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use exposure::Exposure;
use parking_lot::Mutex;
use pintle_engine::{Outcome, Request};
use pintle_value::Value;
use registry::Registry;
pub(crate) use registry::{Sample, Series};
pub use results::Cause;
use results::PendingResults;

/// Give a metric's labels in the same order at each call.
pub type Labels<'a> = [(&'static str, &'a str)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Counter,
    Gauge,
    Histogram,
}

/// The declaration of a metric.
#[derive(Debug)]
pub struct Metric {
    name: &'static str,
    pub(crate) help: &'static str,
    pub(crate) kind: Kind,
    /// Past this, new series are added up in one, labelled as OpenTelemetry does.
    max_series: usize,
}

const MAX_SERIES: usize = 20_000;

impl Metric {
    /// The name ends in `_total`.
    pub const fn counter(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            kind: Kind::Counter,
            max_series: MAX_SERIES,
        }
    }

    pub const fn gauge(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            kind: Kind::Gauge,
            max_series: MAX_SERIES,
        }
    }

    pub const fn histogram(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            kind: Kind::Histogram,
            max_series: MAX_SERIES,
        }
    }

    const fn with_max_series(self, max_series: usize) -> Self {
        Self { max_series, ..self }
    }

    pub(crate) fn otlp_name(&self) -> &'static str {
        match self.name.strip_suffix("_total") {
            Some(stem) if self.kind == Kind::Counter => stem,
            _ => self.name,
        }
    }
}

struct State {
    registry: Registry,
    pending_results: PendingResults,
    /// When the counters last started from nothing.
    since: SystemTime,
}

impl State {
    fn restart(&mut self) {
        self.pending_results = PendingResults::default();
        self.registry.clear(|metric| metric.kind != Kind::Gauge);
        self.since = SystemTime::now();
    }
}

/// A handle on the process's metrics. Recording in a series that exists takes one short lock and does not allocate.
#[derive(Clone)]
pub struct Metrics(Option<Arc<Mutex<State>>>);

impl std::fmt::Debug for Metrics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Metrics")
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let state = State {
            registry: Registry::default(),
            pending_results: PendingResults::default(),
            since: SystemTime::now(),
        };
        Self(Some(Arc::new(Mutex::new(state))))
    }
}

impl Metrics {
    /// Records nothing.
    pub const DISABLED: Self = Self(None);

    fn with<T>(&self, action: impl FnOnce(&mut State) -> T) -> Option<T> {
        self.0.as_ref().map(|state| action(&mut state.lock()))
    }

    pub fn add(&self, counter: &'static Metric, labels: &Labels, amount: u64) {
        self.with(|state| state.registry.record(counter, labels, 1.0, amount));
    }

    pub fn set(&self, gauge: &'static Metric, labels: &Labels, value: f64) {
        self.with(|state| state.registry.record(gauge, labels, value, 1));
    }

    pub fn observe(&self, histogram: &'static Metric, labels: &Labels, elapsed: Duration) {
        self.with(|state| state.registry.record(histogram, labels, elapsed.as_secs_f64(), 1));
    }

    /// Removes every series of a metric.
    pub fn clear(&self, metric: &Metric) {
        self.with(|state| state.registry.clear(|other| other.name == metric.name));
    }

    /// Removes the series of a metric that have all of these labels.
    pub fn remove(&self, metric: &Metric, labels: &Labels) {
        self.with(|state| state.registry.remove(metric, labels));
    }

    /// Counts one pass of a controller, and whether it has to be tried again.
    pub fn reconciled(&self, controller: &str, succeeded: bool) {
        self.add(&names::RECONCILES, &[("controller_name", controller)], 1);
        self.add(
            &names::REQUEUES,
            &[("controller_name", controller)],
            u64::from(!succeeded),
        );
    }

    /// Counts the results of an evaluation that took `elapsed`, which its rules share evenly.
    pub fn outcomes(&self, cause: Cause, request: &Request, outcomes: &[Outcome], elapsed: Duration) {
        if !outcomes.is_empty() {
            self.with(|state| {
                state
                    .pending_results
                    .count(&mut state.registry, cause, request, outcomes, elapsed)
            });
        }
    }

    /// Applies the `data` of the metrics ConfigMap. If it says something new, counters and histograms start again.
    pub fn configure(&self, data: &Value) {
        let exposure = Exposure::read(data);
        self.with(|state| {
            if *state.registry.exposure() != exposure {
                state.restart();
                state.registry.expose(exposure);
            }
        });
    }

    /// Everything in Prometheus' text format.
    pub fn render(&self) -> String {
        prometheus::Text(self.sample().1).to_string()
    }

    /// A copy of every series, and the time since which they count.
    pub(crate) fn sample(&self) -> (SystemTime, Vec<Sample>) {
        let sample = |state: &mut State| {
            state.pending_results.flush(&mut state.registry);
            let sample = (state.since, state.registry.sample());
            let age = state.since.elapsed().unwrap_or_default();
            if state.registry.exposure().refresh.is_some_and(|refresh| age >= refresh) {
                state.restart();
            }
            sample
        };
        self.with(sample).unwrap_or((SystemTime::UNIX_EPOCH, Vec::new()))
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    fn rows(metrics: &Metrics) -> Vec<String> {
        let scope = r#"otel_scope_name="kyverno",otel_scope_schema_url="",otel_scope_version="","#;
        metrics
            .render()
            .lines()
            .filter(|row| !row.starts_with('#'))
            .map(|row| row.replace(scope, ""))
            .collect()
    }

    #[test]
    fn the_config_map_chooses_labels_namespaces_and_buckets() {
        let metrics = Metrics::default();
        metrics.set(&names::INFO, &[("version", "a\"b\n")], 1.0);
        metrics.configure(&json!({
            "namespaces": r#"{"exclude": ["hidden"], "include": null}"#,
            "bucketBoundaries": "0.5, 2",
            "metricsExposure": r#"{"kyverno_http_requests_total": {"enabled": false},
                "kyverno_admission_review_duration_seconds": {"disabledLabelDimensions": ["resource_namespace"]}}"#,
        }));
        metrics.add(&names::HTTP_REQUESTS, &[], 1);
        for (namespace, seconds) in [("a", 0.5), ("b", 3.0), ("hidden", 1.0)] {
            let labels = [("resource_kind", "Pod"), ("resource_namespace", namespace)];
            metrics.observe(&names::ADMISSION_DURATION, &labels, Duration::from_secs_f64(seconds));
        }
        let expected = [
            r#"kyverno_admission_review_duration_seconds_bucket{resource_kind="Pod",le="0.5"} 1"#,
            r#"kyverno_admission_review_duration_seconds_bucket{resource_kind="Pod",le="2"} 1"#,
            r#"kyverno_admission_review_duration_seconds_bucket{resource_kind="Pod",le="+Inf"} 2"#,
            r#"kyverno_admission_review_duration_seconds_sum{resource_kind="Pod"} 3.5"#,
            r#"kyverno_admission_review_duration_seconds_count{resource_kind="Pod"} 2"#,
            r#"kyverno_info{version="a\"b\n"} 1"#,
        ];
        assert_eq!(rows(&metrics), expected);
    }

    #[test]
    fn series_past_the_limit_are_added_up() {
        let metrics = Metrics::default();
        for number in 0..20_005 {
            metrics.add(&names::HTTP_REQUESTS, &[("http_url", &number.to_string())], 1);
        }
        let rows = rows(&metrics);
        assert_eq!(rows.len(), 20_001);
        assert_eq!(
            rows.last().unwrap(),
            r#"kyverno_http_requests_total{otel_metric_overflow="true"} 5"#
        );
    }

    #[test]
    fn a_refresh_restarts_counters_and_keeps_gauges() {
        let metrics = Metrics::default();
        metrics.configure(&json!({ "metricsRefreshInterval": "1ns" }));
        metrics.set(&names::INFO, &[("version", "1")], 1.0);
        metrics.add(&names::EVENTS_DROPPED, &[], 1);
        assert_eq!(rows(&metrics).len(), 2);
        assert_eq!(rows(&metrics), [r#"kyverno_info{version="1"} 1"#]);
    }
}
