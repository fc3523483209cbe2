//! Sending metrics and traces to an OpenTelemetry collector, over gRPC.

mod metrics;
#[cfg(test)]
mod tests;
mod traces;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http_body_util::BodyExt;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use percent_encoding::percent_decode_str;
use pintle_tls::Roots;

pub use metrics::export_metrics;
pub use traces::{Span, Tracer};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach the collector: {}", crate::client::root_cause(.0))]
    Transport(#[from] reqwest::Error),
    #[error("the collector answered with gRPC status {0}")]
    Refused(String),
    #[error("the collector's authority: {0}")]
    Authority(#[from] pintle_tls::Error),
}

pub struct Collector {
    client: reqwest::Client,
    origin: String,
    /// Who is sending.
    resource: Resource,
}

impl Collector {
    /// A collector at `HOST:PORT`: over TLS if an authority's PEM certificate is given, and in clear otherwise.
    /// `instance` tells this replica's series from those of the others.
    pub fn new(address: &str, authority: Option<&[u8]>, instance: &str) -> Result<Self, Error> {
        let (scheme, builder) = match authority {
            Some(pem) => ("https", Roots::from_pem(pem)?.client()?),
            None => ("http", reqwest::Client::builder().tls_certs_only([])),
        };
        let [attributes, service] =
            ["OTEL_RESOURCE_ATTRIBUTES", "OTEL_SERVICE_NAME"].map(|name| std::env::var(name).unwrap_or_default());
        Ok(Self {
            client: builder.http2_prior_knowledge().no_proxy().timeout(TIMEOUT).build()?,
            origin: format!("{scheme}://{address}"),
            resource: resource(instance, &attributes, &service),
        })
    }

    async fn export(&self, service: &str, message: &impl prost::Message) -> Result<(), Error> {
        let message = message.encode_to_vec();
        let uncompressed = [0];
        let frame = [&uncompressed[..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let request = self.client.post(format!(
            "{}/opentelemetry.proto.collector.{service}/Export",
            self.origin
        ));
        let request = request
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(frame);
        let (head, body) = http::Response::from(request.send().await?.error_for_status()?).into_parts();
        let body = body.collect().await?;
        match body
            .trailers()
            .unwrap_or(&head.headers)
            .get("grpc-status")
            .and_then(|status| status.to_str().ok())
        {
            Some("0") => Ok(()),
            status => Err(Error::Refused(status.unwrap_or("unknown").into())),
        }
    }
}

fn attribute(key: &str, value: &str) -> KeyValue {
    let value = AnyValue {
        value: Some(any_value::Value::StringValue(value.into())),
    };
    KeyValue {
        key: key.into(),
        value: Some(value),
        ..Default::default()
    }
}

/// `given` and `service` are the values of OpenTelemetry's two variables, which win over our own attributes.
fn resource(instance: &str, given: &str, service: &str) -> Resource {
    let own = [
        ("service.name", "kyverno"),
        ("service.version", env!("CARGO_PKG_VERSION")),
        ("service.instance.id", instance),
    ];
    let mut attributes = BTreeMap::from(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    for pair in given.split(',').filter(|pair| !pair.trim().is_empty()) {
        match pair.split_once('=') {
            Some((key, value)) => _ = attributes.insert(decode(key), decode(value)),
            None => tracing::warn!("OTEL_RESOURCE_ATTRIBUTES: {pair:?} is not KEY=VALUE"),
        }
    }
    if !service.is_empty() {
        attributes.insert("service.name".into(), service.into());
    }
    Resource {
        attributes: attributes.iter().map(|(key, value)| attribute(key, value)).collect(),
        ..Default::default()
    }
}

fn scope() -> Option<InstrumentationScope> {
    Some(InstrumentationScope {
        name: "kyverno".into(),
        ..Default::default()
    })
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}
