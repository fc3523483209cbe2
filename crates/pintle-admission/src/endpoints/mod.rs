//! What the two ports serve: reviews and probes on one, metrics on the other.

mod metrics;
mod observe;
mod protection;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Uri, header};
use hyper::body::Incoming;
pub use metrics::serve_metrics;
use observe::Exchange;
use pintle_cluster::Cluster;
use pintle_cluster::metrics::names;
use pintle_cluster::otlp::Tracer;
use pintle_engine::{Request, ReviewError, Secrecy, world};
use pintle_value::{Value, duration, json};
use protection::LabelProtection;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};

use crate::answer::{Answer, Denial};
use crate::callers::{Gate, Token};
use crate::certificates::Resolver;
use crate::checks::{CheckTtl, Checker};
use crate::resources::Resources;
use crate::route::{Check, Stage};
use crate::server::{self, Budget, Caller, CertifiedClient, Handler, ReadError, Reply};
use crate::shadow::Shadow;
use crate::{Certificates, ClientAuthorities, Duty, Options, Record, Report, Shutdown};

/// The longest that the API server can be made to wait.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a request got no verdict. The API server applies the webhook's failure policy.
#[derive(Debug, thiserror::Error)]
enum Fault {
    /// With what the caller lacks.
    #[error("only the API server may call this webhook, and the call has no valid {0}")]
    Stranger(&'static str),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("the body is not JSON that Pintle can read: {0}")]
    Json(#[from] json::Error),
    #[error("the body is not an AdmissionReview: {0}")]
    Review(#[from] ReviewError),
    #[error("no webhook has this path")]
    Path,
    #[error("this replica has not read its policies yet")]
    Unready,
    #[error("the request cannot be decided: {0}")]
    Cluster(#[from] world::Error),
}

impl Fault {
    fn status(&self) -> StatusCode {
        match self {
            Self::Stranger(_) => StatusCode::FORBIDDEN,
            Self::Read(error) => error.status(),
            Self::Json(_) | Self::Review(_) => StatusCode::BAD_REQUEST,
            Self::Path => StatusCode::NOT_FOUND,
            Self::Unready | Self::Cluster(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

/// The webhooks and probes of one replica.
pub struct Webhooks {
    pub cluster: Cluster,
    pub options: Arc<Options>,
    /// Of each Service that leads here. A client that names none of them gets the first.
    pub certificates: Vec<Arc<Certificates>>,
    /// Admission if this process has both.
    pub duty: Duty,
    /// With these, only a client that has a certificate from them is answered.
    pub client_authorities: Option<ClientAuthorities>,
    pub record: Option<Record>,
    pub report: Option<Report>,
    pub check_ttl: CheckTtl,
    pub tracer: Option<Tracer>,
    pub shutdown: Shutdown,
}

impl Webhooks {
    /// The future serves until the shutdown is closing and the requests in progress are answered.
    pub fn serve(self, listener: TcpListener) -> Result<impl Future<Output = ()>, rustls::Error> {
        let Self {
            cluster,
            options,
            certificates,
            record,
            report,
            check_ttl,
            tracer,
            shutdown,
            ..
        } = self;
        let services: Vec<_> = certificates
            .iter()
            .map(|certificates| certificates.service.name.clone())
            .collect();
        let protection = LabelProtection::start(cluster.client(), options.clone(), services.clone());
        let gate = || Gate::start(cluster.client(), options.clone(), services, self.duty.stages().into());
        let resolver = Arc::new(Resolver(certificates));
        let resources = Arc::new(Resources::new(cluster.clone(), options.clone(), record, report));
        let endpoints = Endpoints {
            gate: options.token_lifetime.is_some().then(gate),
            requires_certificate: self.client_authorities.is_some(),
            shadow: options
                .shadow
                .then(|| Shadow::start(cluster.clone(), resources.clone())),
            resources,
            protection,
            resolver: resolver.clone(),
            shutdown: shutdown.clone(),
            budget: Budget::default(),
            cluster,
            options,
            check_ttl,
            tracer,
        };
        Ok(server::run(
            listener,
            Some(server::tls(resolver, self.client_authorities)?),
            Arc::new(endpoints),
            shutdown,
        ))
    }
}

struct Endpoints {
    cluster: Cluster,
    options: Arc<Options>,
    resolver: Arc<Resolver>,
    gate: Option<Gate>,
    requires_certificate: bool,
    resources: Arc<Resources>,
    protection: Arc<LabelProtection>,
    shadow: Option<Arc<Shadow>>,
    check_ttl: CheckTtl,
    tracer: Option<Tracer>,
    shutdown: Shutdown,
    budget: Budget,
}

impl Handler for Endpoints {
    async fn handle(&self, request: http::Request<Incoming>, caller: &Caller) -> Reply {
        match (request.method(), request.uri().path()) {
            (&Method::POST, _) => self
                .review(request, caller)
                .await
                .unwrap_or_else(|fault| self.refuse(&fault)),
            (_, "/health/liveness") => reply(StatusCode::OK, "text/plain", "ok"),
            (_, "/health/readiness") if self.is_ready() => reply(StatusCode::OK, "text/plain", "ok"),
            (_, "/health/readiness") => reply(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "not ready"),
            _ => self.refuse(&Fault::Path),
        }
    }
}

impl Endpoints {
    fn is_ready(&self) -> bool {
        self.cluster.is_ready()
            && self.resolver.0.iter().all(|certificates| certificates.is_loaded())
            && self.gate.as_ref().is_none_or(Gate::is_ready)
            && !self.shutdown.announced.is_cancelled()
    }

    async fn authenticate(&self, head: &Parts) -> Result<(), Fault> {
        if self.requires_certificate && head.extensions.get::<CertifiedClient>().is_none() {
            return Err(Fault::Stranger("certificate"));
        }
        match &self.gate {
            Some(gate) if !gate.admits(head.uri.path()).await => Err(Fault::Stranger("token")),
            _ => Ok(()),
        }
    }

    async fn review(&self, request: http::Request<Incoming>, caller: &Caller) -> Result<Reply, Fault> {
        let (arrived, (head, body)) = (Instant::now(), request.into_parts());
        self.authenticate(&head).await?;
        caller.mark_authenticated();
        let (_, path) = Token::split(head.uri.path());
        let patience = patience(&head.uri).unwrap_or(self.options.timeout);
        // Rules are stopped a little early, so that their errors reach the API server while it still listens.
        let [rules_end, answer_due] =
            [5, 20].map(|part| arrived + patience - (patience / part).min(Duration::from_secs(1)));
        let (bytes, _share) = self.budget.read(body).await?;
        let review = json::parse(&bytes)?.unset(&["request"]).unwrap_or(Value::Null);
        drop(bytes);
        let (mut request, started) = (Request::from_review(review)?, Instant::now());
        if !self.cluster.is_ready() {
            timeout_at(rules_end, self.cluster.ready())
                .await
                .map_err(|_| Fault::Unready)?;
        }
        if let Some(shadow) = &self.shadow {
            shadow.observe(path, &request);
            return Ok(reply(
                StatusCode::OK,
                "application/json",
                Answer::default().encode(request.uid())?,
            ));
        }
        let selection = &mut None;
        let deciding = async {
            if let Some(check) = Check::ALL.into_iter().find(|check| check.path() == path) {
                let checker = Checker {
                    cluster: &self.cluster,
                    options: &self.options,
                    ttl: self.check_ttl,
                };
                let answer = Box::pin(checker.answer(check, &request))
                    .await
                    .map_err(world::Error::from)?;
                return Ok::<_, Fault>((check.stage(), path, answer, Vec::new()));
            }
            let Some(selected) = self.resources.select(path, &request).await? else {
                let is_known = Box::pin(self.protection.is_called(path, &request)).await;
                return if is_known {
                    Ok((Stage::Validate, path, Answer::default(), Vec::new()))
                } else {
                    Err(Fault::Path)
                };
            };
            let selection = &**selection.insert(selected);
            let left = rules_end.saturating_duration_since(Instant::now());
            let (answer, outcomes) = self.resources.answer(selection, request.clone(), left).await?;
            Ok((selection.stage, selection.label.as_str(), answer, outcomes))
        };
        let (stage, label, answer, outcomes) = timeout_at(answer_due, deciding)
            .await
            .map_err(|_| world::Error::Deadline)??;
        let encoded = answer.encode(request.uid())?;
        if self.options.dump_payload {
            request.secrecy = Secrecy::of_unseen_mutations(
                &self.cluster.policies().current(),
                &request,
                &self.cluster.world(patience),
            );
        }
        let exchange = Exchange {
            head: &head,
            label,
            stage,
            request: &request,
            answer: &answer,
            outcomes: &outcomes,
        };
        exchange.count(self.cluster.metrics(), arrived, started);
        exchange.log(&self.options);
        if let Some(tracer) = &self.tracer {
            tracer.record(exchange.span(arrived));
        }
        Ok(reply(StatusCode::OK, "application/json", encoded))
    }

    fn refuse(&self, fault: &Fault) -> Reply {
        let metrics = self.cluster.metrics();
        match fault {
            Fault::Stranger(lacking) => metrics.add(&names::STRANGERS, &[("lacking", lacking)], 1),
            Fault::Read(ReadError::Overloaded) => {
                metrics.add(&names::BREAKER_DROPS, &[("circuit_name", "admission requests")], 1);
            }
            _ => tracing::info!("refusing a request: {fault}"),
        }
        let answer = Answer::from(Denial::new(fault.to_string()).with_code(fault.status().as_u16()));
        reply(
            fault.status(),
            "application/json",
            answer.encode("").unwrap_or_default(),
        )
    }
}

/// How long the API server says that it will wait.
fn patience(uri: &Uri) -> Option<Duration> {
    let text = uri
        .query()?
        .split('&')
        .find_map(|parameter| parameter.strip_prefix("timeout="))?;
    Some(text.parse::<duration::Duration>().ok()?.to_std()?.min(LONGEST_TIMEOUT))
}

fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(body.into().into());
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}
