use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, ResourceMetrics,
    ScopeMetrics, Sum, metric::Data, number_data_point,
};

use super::{Collector, attribute, nanoseconds, scope};
use crate::metrics::{Kind, Metrics, Sample, Series};

const INTERVAL: Duration = Duration::from_secs(5);

/// Sends every metric to the collector at intervals, until the future is dropped.
pub async fn export_metrics(metrics: Metrics, collector: Collector) {
    loop {
        let (since, samples) = metrics.sample();
        let period = (nanoseconds(since), nanoseconds(SystemTime::now()));
        let metrics = samples.iter().map(|sample| convert(sample, period)).collect();
        let scope_metrics = vec![ScopeMetrics {
            scope: scope(),
            metrics,
            ..Default::default()
        }];
        let resource = Some(collector.resource.clone());
        let resource_metrics = vec![ResourceMetrics {
            resource,
            scope_metrics,
            ..Default::default()
        }];
        let request = ExportMetricsServiceRequest { resource_metrics };
        if let Err(error) = collector.export("metrics.v1.MetricsService", &request).await {
            tracing::warn!(%error, "cannot export metrics");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn convert(sample: &Sample, (start_time_unix_nano, time_unix_nano): (u64, u64)) -> Metric {
    let attributes = |series: &Series| {
        series
            .labels
            .iter()
            .map(|(name, value)| attribute(name, value))
            .collect()
    };
    let numbers = sample.series.iter().map(|series| NumberDataPoint {
        attributes: attributes(series),
        start_time_unix_nano,
        time_unix_nano,
        value: Some(number_data_point::Value::AsDouble(series.value)),
        ..Default::default()
    });
    let distributions = sample.series.iter().map(|series| HistogramDataPoint {
        attributes: attributes(series),
        start_time_unix_nano,
        time_unix_nano,
        count: series.counts.iter().sum(),
        sum: Some(series.value),
        bucket_counts: series.counts.clone(),
        explicit_bounds: sample.buckets.to_vec(),
        ..Default::default()
    });
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let data = match sample.metric.kind {
        Kind::Gauge => Data::Gauge(Gauge {
            data_points: numbers.collect(),
        }),
        Kind::Counter => Data::Sum(Sum {
            data_points: numbers.collect(),
            aggregation_temporality,
            is_monotonic: true,
        }),
        Kind::Histogram => Data::Histogram(Histogram {
            data_points: distributions.collect(),
            aggregation_temporality,
        }),
    };
    let name = sample.metric.otlp_name().into();
    let description = sample.metric.help.into();
    Metric {
        name,
        description,
        data: Some(data),
        ..Default::default()
    }
}
