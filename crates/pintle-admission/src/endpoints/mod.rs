//! What the two ports serve: reviews and probes on one, metrics on the other.
//!
//! A review goes through these steps:
//!
//! 1. The caller is authenticated, before the body is read.
//! 2. The path selects either a check of one of Pintle's own kinds, or the policies for a user's resource.
//! 3. The answer is sent shortly before the API server would give up. A rule that has not finished by then gives `error`.
//! 4. The review is counted, logged and traced.
//!
//! A call that cannot be decided gets an HTTP error and never an allowing answer, so the failure policy applies to it.

mod error;
mod metrics;
mod observe;
mod protection;

use std::sync::Arc;
use std::time::Duration;

use error::CallError;
use http::request::Parts;
use http::{Method, StatusCode, Uri};
use hyper::body::Incoming;
pub use metrics::serve_metrics;
use observe::AnsweredCall;
use pintle_cluster::Cluster;
use pintle_cluster::metrics::names;
use pintle_cluster::otlp::Tracer;
use pintle_engine::{Request, world};
use pintle_value::{Value, duration, json};
use protection::LabelProtection;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};

use crate::answer::{Answer, Denial};
use crate::callers::{Authenticator, Token};
use crate::certificates::Certificates;
use crate::certificates::Resolver;
use crate::checks::{CheckTtl, Checker};
use crate::options::Options;
use crate::resources::{Record, Report};
use crate::resources::{Resources, Reviewed, Selection};
use crate::route::{Check, WebhookType};
use crate::server::{self, Budget, Caller, CertifiedClient, Handler, ReadError, Reply, reply};
use crate::server::{ClientAuthorities, Shutdown};
use crate::shadow::Shadow;
use crate::webhooks::WebhookMirror;

/// The longest that the API server can be made to wait.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The most time that is set aside for sending the answer.
const LONGEST_MARGIN: Duration = Duration::from_secs(1);

/// The webhooks and probes of one replica.
pub struct Webhooks {
    pub cluster: Cluster,
    pub options: Arc<Options>,
    /// Of each Service that leads here. A client that names none of them gets the first.
    pub certificates: Vec<Arc<Certificates>>,
    pub mirror: WebhookMirror,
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
        let mut authenticator = None;
        if options.token_lifetime.is_some() {
            authenticator = Some(Authenticator::start(
                cluster.client(),
                options.clone(),
                services,
                self.mirror.clone(),
            ));
        }
        let resolver = Arc::new(Resolver(certificates));
        let resources = Arc::new(Resources::new(
            cluster.clone(),
            options.clone(),
            self.mirror.clone(),
            record,
            report,
        ));
        let endpoints = Endpoints {
            authenticator,
            requires_certificate: self.client_authorities.is_some(),
            shadow: options
                .shadow
                .then(|| Shadow::start(cluster.clone(), resources.clone(), self.mirror.clone())),
            mirror: self.mirror,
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

/// What a path leads to.
enum PathTarget {
    Check(Check),
    Policies(Arc<Selection>),
    LabelProtection,
}

struct Endpoints {
    cluster: Cluster,
    options: Arc<Options>,
    resolver: Arc<Resolver>,
    authenticator: Option<Authenticator>,
    requires_certificate: bool,
    mirror: WebhookMirror,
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
                .unwrap_or_else(|error| self.refuse(&error)),
            (_, "/health/liveness") => reply(StatusCode::OK, "text/plain", "ok"),
            (_, "/health/readiness") if self.is_ready() => reply(StatusCode::OK, "text/plain", "ok"),
            (_, "/health/readiness") => reply(StatusCode::SERVICE_UNAVAILABLE, "text/plain", "not ready"),
            _ => self.refuse(&CallError::Path),
        }
    }
}

impl Endpoints {
    fn is_ready(&self) -> bool {
        self.cluster.is_ready()
            && self.mirror.is_synced()
            && self.resolver.0.iter().all(|certificates| certificates.is_loaded())
            && self.authenticator.as_ref().is_none_or(Authenticator::is_ready)
            && !self.shutdown.announced.is_cancelled()
    }

    async fn authenticate(&self, head: &Parts) -> Result<(), CallError> {
        if self.requires_certificate && head.extensions.get::<CertifiedClient>().is_none() {
            return Err(CallError::Unauthenticated("certificate"));
        }
        match &self.authenticator {
            Some(authenticator) if !authenticator.accepts(head.uri.path()).await => {
                Err(CallError::Unauthenticated("token"))
            }
            _ => Ok(()),
        }
    }

    async fn review(&self, call: http::Request<Incoming>, caller: &Caller) -> Result<Reply, CallError> {
        let arrived = Instant::now();
        let (head, body) = call.into_parts();
        self.authenticate(&head).await?;
        caller.mark_authenticated();
        let (_, path) = Token::split(head.uri.path());
        let timeout = requested_timeout(&head.uri).unwrap_or(self.options.timeout);
        // Rules are stopped a little early, so that their errors reach the API server while it still listens.
        let rules_deadline = arrived + timeout - (timeout / 5).min(LONGEST_MARGIN);
        let answer_deadline = arrived + timeout - (timeout / 20).min(LONGEST_MARGIN);
        let (bytes, _share) = self.budget.read(body).await?;
        let review = json::parse(&bytes)?.unset(&["request"]).unwrap_or(Value::Null);
        drop(bytes);
        let request = Request::from_review(review)?;
        let started = Instant::now();
        if !self.cluster.is_ready() {
            timeout_at(rules_deadline, self.cluster.ready())
                .await
                .map_err(|_| CallError::Unready)?;
        }
        if let Some(shadow) = &self.shadow {
            shadow.observe(path, &request);
            return Ok(reply(
                StatusCode::OK,
                "application/json",
                Answer::default().encode(request.uid())?,
            ));
        }
        let deciding = timeout_at(answer_deadline, self.decide(path, &request, rules_deadline));
        let (target, reviewed) = deciding.await.map_err(|_| world::Error::Deadline)??;
        let encoded = reviewed.answer.encode(request.uid())?;
        let (webhook_type, label) = match &target {
            PathTarget::Check(check) => (check.webhook_type(), path),
            PathTarget::Policies(selection) => (selection.webhook_type, selection.label.as_str()),
            PathTarget::LabelProtection => (WebhookType::Validate, path),
        };
        let answered = AnsweredCall {
            head: &head,
            label,
            webhook_type,
            request: &request,
            answer: &reviewed.answer,
            outcomes: &reviewed.outcomes,
            secrecy: &reviewed.secrecy,
        };
        answered.count(self.cluster.metrics(), arrived, started);
        answered.log(&self.options);
        if let Some(tracer) = &self.tracer {
            tracer.record(answered.span(arrived));
        }
        Ok(reply(StatusCode::OK, "application/json", encoded))
    }

    async fn decide(
        &self,
        path: &str,
        request: &Request,
        deadline: Instant,
    ) -> Result<(PathTarget, Reviewed), CallError> {
        if let Some(check) = Check::ALL.into_iter().find(|check| check.path() == path) {
            let checker = Checker {
                cluster: &self.cluster,
                options: &self.options,
                ttl: self.check_ttl,
            };
            let answer = Box::pin(checker.answer(check, request))
                .await
                .map_err(world::Error::from)?;
            return Ok((PathTarget::Check(check), self.resources.without_rules(answer, request)));
        }
        if let Some(selection) = self.resources.select(path, request).await? {
            let time_left = deadline.saturating_duration_since(Instant::now());
            let reviewed = self.resources.answer(&selection, request.clone(), time_left).await?;
            return Ok((PathTarget::Policies(selection), reviewed));
        }
        if Box::pin(self.protection.is_called(path, request)).await {
            return Ok((
                PathTarget::LabelProtection,
                self.resources.without_rules(Answer::default(), request),
            ));
        }
        Err(CallError::Path)
    }

    /// Answers a call that has no verdict with an HTTP error. A policy's denial is a 200 from `review` instead.
    fn refuse(&self, error: &CallError) -> Reply {
        let metrics = self.cluster.metrics();
        match error {
            CallError::Unauthenticated(lacking) => {
                metrics.add(&names::UNAUTHENTICATED_REQUESTS, &[("lacking", lacking)], 1)
            }
            CallError::Read(ReadError::Overloaded) => {
                metrics.add(&names::BREAKER_DROPS, &[("circuit_name", "admission requests")], 1);
            }
            _ => tracing::info!("refusing a request: {error}"),
        }
        let answer = Answer::from(Denial::new(error.to_string()).with_code(error.status().as_u16()));
        reply(
            error.status(),
            "application/json",
            answer.encode("").unwrap_or_default(),
        )
    }
}

/// How long the API server says that it will wait.
fn requested_timeout(uri: &Uri) -> Option<Duration> {
    let text = uri
        .query()?
        .split('&')
        .find_map(|parameter| parameter.strip_prefix("timeout="))?;
    Some(text.parse::<duration::Duration>().ok()?.to_std()?.min(LONGEST_TIMEOUT))
}
