//! Sending metrics and traces to an OpenTelemetry collector, over gRPC.

mod metrics;
#[cfg(test)]
mod tests;
mod traces;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http_body_util::BodyExt;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;

pub use metrics::export_metrics;
pub use traces::{Span, Tracer};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the collector: {}", crate::outbound::causes(.0))]
    Transport(#[from] reqwest::Error),
    #[error("the collector answered with gRPC status {0}")]
    Refused(String),
}

pub struct Collector {
    client: reqwest::Client,
    origin: String,
}

impl Collector {
    /// A collector at `HOST:PORT`: over TLS if an authority's PEM certificate is given, and in clear otherwise.
    pub fn new(address: &str, authority: Option<&[u8]>) -> Result<Self, Error> {
        let roots = authority.map(reqwest::Certificate::from_pem_bundle).transpose()?.unwrap_or_default();
        let builder = reqwest::Client::builder().http2_prior_knowledge().no_proxy().timeout(TIMEOUT);
        let scheme = if authority.is_some() { "https" } else { "http" };
        Ok(Self { client: builder.tls_certs_only(roots).build()?, origin: format!("{scheme}://{address}") })
    }

    async fn export(&self, service: &str, message: &impl prost::Message) -> Result<(), Error> {
        let message = message.encode_to_vec();
        let uncompressed = [0];
        let frame = [&uncompressed[..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = self.client.post(format!("{}/opentelemetry.proto.collector.{service}/Export", self.origin));
        let request = request.header("content-type", "application/grpc").header("te", "trailers").body(frame);
        let (head, body) = http::Response::from(request.send().await?.error_for_status()?).into_parts();
        let body = body.collect().await?;
        match body.trailers().unwrap_or(&head.headers).get("grpc-status").and_then(|status| status.to_str().ok()) {
            Some("0") => Ok(()),
            status => Err(Error::Refused(status.unwrap_or("unknown").into())),
        }
    }
}

fn attribute(key: &str, value: &str) -> KeyValue {
    let value = AnyValue { value: Some(any_value::Value::StringValue(value.into())) };
    KeyValue { key: key.into(), value: Some(value), ..Default::default() }
}

fn resource() -> Option<Resource> {
    let attributes =
        vec![attribute("service.name", "kyverno"), attribute("service.version", env!("CARGO_PKG_VERSION"))];
    Some(Resource { attributes, ..Default::default() })
}

fn scope() -> Option<InstrumentationScope> {
    Some(InstrumentationScope { name: "kyverno".into(), ..Default::default() })
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
