use std::time::{Duration, SystemTime};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::{self as proto, ResourceSpans, ScopeSpans, span};
use tokio::sync::mpsc;

use super::{Collector, attribute, nanoseconds, scope};

const MAX_QUEUED_SPANS: usize = 2048;
const BATCH_SPANS: usize = 512;
const BATCH_DELAY: Duration = Duration::from_millis(200);

/// A request that has just been served.
pub struct Span(proto::Span);

impl Span {
    /// `parent` is the caller's W3C `traceparent` header. Without a valid one, the span starts a trace.
    pub fn new(name: String, elapsed: Duration, parent: Option<&str>, attributes: &[(&str, &str)]) -> Self {
        let new_trace = || (fastrand::u128(1..).to_be_bytes().into(), Vec::new());
        let (trace_id, parent_span_id) = parent.and_then(identifiers).unwrap_or_else(new_trace);
        let end_time_unix_nano = nanoseconds(SystemTime::now());
        Self(proto::Span {
            trace_id,
            span_id: fastrand::u64(1..).to_be_bytes().into(),
            parent_span_id,
            name,
            kind: span::SpanKind::Server.into(),
            start_time_unix_nano: end_time_unix_nano.saturating_sub(elapsed.as_nanos() as u64),
            end_time_unix_nano,
            attributes: attributes.iter().map(|(key, value)| attribute(key, value)).collect(),
            ..Default::default()
        })
    }

    /// Notes something that happened during the span.
    pub fn event(&mut self, name: &str, attributes: &[(&str, &str)]) {
        self.0.events.push(span::Event {
            time_unix_nano: self.0.end_time_unix_nano,
            name: name.into(),
            attributes: attributes.iter().map(|(key, value)| attribute(key, value)).collect(),
            ..Default::default()
        });
    }
}

fn identifiers(traceparent: &str) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut fields = traceparent.split('-').skip(1).map(|field| hex::decode(field).ok());
    Some((
        fields.next()?.filter(|trace| trace.len() == 16)?,
        fields.next()?.filter(|span| span.len() == 8)?,
    ))
}

/// A bounded queue of spans on their way to a collector.
#[derive(Clone)]
pub struct Tracer(mpsc::Sender<proto::Span>);

impl Tracer {
    /// Starts the task that exports, which ends with the last clone of the tracer.
    pub fn start(collector: Collector) -> Self {
        let (sender, mut queue) = mpsc::channel(MAX_QUEUED_SPANS);
        tokio::spawn(async move {
            loop {
                let mut spans = Vec::new();
                if queue.recv_many(&mut spans, BATCH_SPANS).await == 0 {
                    return;
                }
                let scope_spans = vec![ScopeSpans {
                    scope: scope(),
                    spans,
                    ..Default::default()
                }];
                let resource = Some(collector.resource.clone());
                let resource_spans = vec![ResourceSpans {
                    resource,
                    scope_spans,
                    ..Default::default()
                }];
                let request = ExportTraceServiceRequest { resource_spans };
                if let Err(error) = collector.export("trace.v1.TraceService", &request).await {
                    tracing::warn!(%error, "cannot export traces");
                }
                if queue.len() < BATCH_SPANS {
                    tokio::time::sleep(BATCH_DELAY).await;
                }
            }
        });
        Self(sender)
    }

    /// Never waits: a span that finds the queue full is lost.
    pub fn record(&self, span: Span) {
        if self.0.try_send(span.0).is_err() {
            tracing::debug!("dropping a span: the queue is full");
        }
    }
}
