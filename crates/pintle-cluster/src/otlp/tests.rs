use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::*;
use crate::Metrics;
use crate::metrics::names;

/// A gRPC server on loopback that answers with `status`, and passes on each call's path and message.
async fn collector(status: &'static str) -> (Collector, mpsc::UnboundedReceiver<(String, Bytes)>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (sender, calls) = mpsc::unbounded_channel();
    let collector = Collector::new(&listener.local_addr().unwrap().to_string(), None, "pod-1").unwrap();
    let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        let sender = sender.clone();
        async move {
            let path = request.uri().path().to_owned();
            let mut frame = request.into_body().collect().await.unwrap().to_bytes();
            let message = frame.split_off(5);
            assert_eq!(frame, [&[0][..], &(message.len() as u32).to_be_bytes()].concat());
            sender.send((path, message)).unwrap();
            let trailers = http::HeaderMap::from_iter([("grpc-status".parse().unwrap(), status.parse().unwrap())]);
            Ok::<_, Infallible>(http::Response::new(
                Empty::<Bytes>::new().with_trailers(async { Some(Ok(trailers)) }),
            ))
        }
    });
    tokio::spawn(async move {
        let stream = TokioIo::new(listener.accept().await.unwrap().0);
        hyper::server::conn::http2::Builder::new(TokioExecutor::new())
            .serve_connection(stream, service)
            .await
    });
    (collector, calls)
}

#[tokio::test]
async fn a_counter_arrives_under_its_declared_name() {
    let (collector, mut calls) = collector("0").await;
    let metrics = Metrics::default();
    metrics.add(&names::HTTP_REQUESTS, &[("http_method", "POST")], 3);
    tokio::spawn(export_metrics(metrics, collector));
    let (path, message) = calls.recv().await.unwrap();
    assert_eq!(path, "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export");
    let sent = ExportMetricsServiceRequest::decode(message)
        .unwrap()
        .resource_metrics
        .remove(0);
    assert!(
        sent.resource
            .unwrap()
            .attributes
            .contains(&attribute("service.instance.id", "pod-1"))
    );
    let metric = &sent.scope_metrics[0].metrics[0];
    let Some(Data::Sum(sum)) = &metric.data else {
        panic!("{metric:?}")
    };
    assert_eq!(
        (&*metric.name, &*sum.data_points[0].attributes),
        ("kyverno_http_requests", &[attribute("http_method", "POST")][..])
    );
}

#[tokio::test]
async fn a_span_joins_its_callers_trace() {
    let (collector, mut calls) = collector("0").await;
    let parent = format!("00-{}-{}-01", "0a".repeat(16), "0b".repeat(8));
    Tracer::start(collector).record(Span::new("POST /".into(), Duration::from_micros(7), Some(&parent), &[]));
    let request = ExportTraceServiceRequest::decode(calls.recv().await.unwrap().1).unwrap();
    let span = &request.resource_spans[0].scope_spans[0].spans[0];
    assert_eq!((&*span.trace_id, &*span.parent_span_id), (&[10; 16][..], &[11; 8][..]));
    assert_eq!(span.end_time_unix_nano - span.start_time_unix_nano, 7000);
}

#[tokio::test]
async fn a_refusal_in_the_trailers_is_an_error() {
    let (collector, _calls) = collector("12").await;
    let refusal = collector
        .export("any", &ExportTraceServiceRequest::default())
        .await
        .unwrap_err();
    assert_eq!(refusal.to_string(), "the collector answered with gRPC status 12");
}

#[test]
fn the_environment_adds_attributes_and_replaces_ours() {
    let given = "k8s.cluster.name = eu%2C1,broken,service.name=a,service.version=2,";
    let expected = [
        ("k8s.cluster.name", "eu,1"),
        ("service.instance.id", "pod-1"),
        ("service.name", "b"),
        ("service.version", "2"),
    ];
    assert_eq!(
        resource("pod-1", given, "b").attributes,
        expected.map(|(key, value)| attribute(key, value))
    );
}
