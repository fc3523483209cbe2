//! The flags and variables of `serve`, under Kyverno's names.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum};
use pintle_cluster::outbound::DEFAULT_BLOCKLIST;
use pintle_value::quantity::Quantity;

use crate::commands::flags::duration;

/// Runs the admission, background, reports and cleanup controllers.
///
/// Flags take one dash or two, and a switch takes a value only after `=`.
#[derive(Debug, Parser)]
#[command(
    name = "pintle serve",
    rename_all = "camelCase",
    args_override_self = true,
    no_binary_name = true
)]
pub(super) struct Flags {
    /// The controllers to run
    #[arg(long, value_delimiter = ',', action = clap::ArgAction::Set, default_value = "admission,background,reports,cleanup")]
    pub(super) roles: Vec<Role>,
    /// Run beside Kyverno: admit everything, change nothing, and log where the verdicts differ
    #[arg(long)]
    pub(super) shadow: bool,
    /// How long to go on answering after SIGTERM, while the Service stops sending requests here
    #[arg(long, value_parser = duration, default_value = "0s")]
    pub(super) shutdown_delay: Duration,
    /// The container's memory limit, of which lists, look-ups and caches get their shares; the chart sets it
    #[arg(long, env = "PINTLE_MEMORY_LIMIT", value_name = "SIZE", value_parser = memory_limit, default_value = "384Mi")]
    pub(super) memory_limit: usize,
    /// The address to listen on [default: all]
    #[arg(long)]
    pub(super) bind_address: Option<IpAddr>,
    #[command(flatten, next_help_heading = "Installation")]
    pub(super) install: Install,
    #[command(flatten, next_help_heading = "API server")]
    pub(super) client: Client,
    #[command(flatten, next_help_heading = "Policies")]
    pub(super) engine: Engine,
    #[command(flatten, next_help_heading = "Admission")]
    pub(super) admission: Admission,
    #[command(flatten, next_help_heading = "Images")]
    pub(super) images: super::images::Images,
    #[command(flatten, next_help_heading = "Reports")]
    pub(super) reporting: super::reporting::Reporting,
    #[command(flatten, next_help_heading = "Background work")]
    pub(super) background: super::background::Background,
    #[command(flatten, next_help_heading = "Restarts and copies by annotation")]
    pub(super) annotations: super::annotations::Annotations,
    #[command(flatten, next_help_heading = "Monitoring")]
    pub(super) monitoring: Monitoring,
}

fn memory_limit(text: &str) -> Result<usize, &'static str> {
    let bytes = text
        .parse::<Quantity>()
        .ok()
        .and_then(|size| size.to_i64()?.try_into().ok());
    bytes
        .filter(|bytes| *bytes >= 1 << 20)
        .ok_or("expected a size such as 512Mi")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Role {
    Admission,
    Background,
    Reports,
    Cleanup,
}

impl Role {
    /// The name of the role's Lease, and by default of its ServiceAccount, which are Kyverno's.
    pub(super) fn lease(self) -> &'static str {
        match self {
            Self::Admission => "kyverno",
            Self::Background => "kyverno-background-controller",
            Self::Reports => "kyverno-reports-controller",
            Self::Cleanup => "kyverno-cleanup-controller",
        }
    }
}

#[derive(Debug, Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Install {
    /// The namespace that Pintle runs in
    #[arg(long, env = "KYVERNO_NAMESPACE", default_value = "kyverno")]
    pub(super) namespace: String,
    /// The Pod's ServiceAccount
    #[arg(
        long,
        env = "KYVERNO_SERVICEACCOUNT_NAME",
        default_value = "kyverno-admission-controller"
    )]
    pub(super) service_account_name: String,
    /// This replica's name in Leases and events [default: a random one]
    #[arg(long, env = "KYVERNO_POD_NAME", hide_default_value = true)]
    #[arg(default_value = format!("pintle-{:08x}", fastrand::u32(..)))]
    pub(super) pod_name: String,
    /// The Service of the admission webhooks
    #[arg(long, env = "KYVERNO_SVC", default_value = "kyverno-svc")]
    #[arg(default_value_if("shadow", "true", "pintle-shadow-svc"))]
    pub(super) service_name: String,
    /// The Service of the webhooks that check cleanup policies and TTL labels
    #[arg(long, default_value = "kyverno-cleanup-controller")]
    pub(super) cleanup_service_name: String,
    /// The ConfigMap of settings
    #[arg(long, env = "INIT_CONFIG", default_value = "kyverno")]
    pub(super) config_map: String,
    /// The ConfigMap of settings for metrics
    #[arg(long, env = "METRICS_CONFIG", default_value = "kyverno-metrics")]
    pub(super) metrics_config_map: String,
    /// The user that background work runs as [default: kyverno-background-controller in the namespace]
    #[arg(long, value_name = "USER")]
    pub(super) background_service_account_name: Option<String>,
    /// The user that scans and reports run as [default: kyverno-reports-controller in the namespace]
    #[arg(long, value_name = "USER")]
    pub(super) reports_service_account_name: Option<String>,
    /// The user that cleanup runs as [default: kyverno-cleanup-controller in the namespace]
    #[arg(long, value_name = "USER")]
    pub(super) cleanup_service_account_name: Option<String>,
}

#[derive(Debug, Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Client {
    /// A kubeconfig file, for running outside the cluster
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Calls a second that each controller may make; 0 leaves the pace to the API server's flow control
    #[arg(long = "clientRateLimitQPS", default_value_t = 0.0)]
    pub(super) client_rate_limit_qps: f64,
    /// Calls that each controller may make at once
    #[arg(long, default_value_t = 200)]
    pub(super) client_rate_limit_burst: u32,
}

#[derive(Debug, Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Engine {
    /// Honour PolicyExceptions
    #[arg(long)]
    pub(super) enable_policy_exception: bool,
    /// The namespace whose exceptions count, or * for all
    #[arg(long, default_value = "")]
    pub(super) exception_namespace: String,
    /// Keep the ConfigMaps that policies read in a cache
    #[arg(long, default_value_t = true)]
    pub(super) enable_config_map_caching: bool,
    /// Load a context entry only when it is used
    #[arg(long, env = "FLAG_ENABLE_DEFERRED_LOADING", default_value_t = true)]
    pub(super) enable_deferred_loading: bool,
    /// The longest that a policy's call may take; 0 for no limit but the request's own
    #[arg(long, value_parser = duration, default_value = "30s")]
    pub(super) api_call_timeout: Duration,
    /// The largest answer to a policy's call, in bytes; 0 for no limit
    #[arg(long = "maxAPICallResponseLength", default_value_t = 2_000_000)]
    pub(super) max_api_call_response_length: usize,
    /// The most GlobalContextEntries that are kept; 0 for no limit
    #[arg(long, default_value_t = 0)]
    pub(super) max_global_context_entries: usize,
    /// Let namespaced policies call services
    #[arg(
        long = "allowHTTPInNamespacedPolicies",
        env = "FLAG_ENABLE_HTTP_IN_NAMESPACED_POLICIES"
    )]
    pub(super) allow_http_in_namespaced_policies: bool,
    /// Networks, addresses and host names that policies may not call
    #[arg(long, env = "FLAG_HTTP_BLOCKLIST", default_value = DEFAULT_BLOCKLIST)]
    pub(super) http_blocklist: String,
    /// URL prefixes; if there are any, policies may call nothing else
    #[arg(long, env = "FLAG_HTTP_ALLOWLIST", default_value = "")]
    pub(super) http_allowlist: String,
    /// The audience-scoped token that policies' calls to services carry
    #[arg(
        long,
        env = "KYVERNO_SCOPED_TOKEN_PATH",
        default_value = "/var/run/secrets/kyverno/apicall/token"
    )]
    pub(super) scoped_token_path: PathBuf,
}

#[derive(Debug, Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Admission {
    /// The port that serves the webhooks and probes
    #[arg(long, alias = "cleanupServerPort", default_value_t = 9443)]
    pub(super) webhook_server_port: u16,
    /// The port of the Service
    #[arg(long, default_value_t = 443)]
    pub(super) service_port: u16,
    /// Have the API server call this HOST:PORT instead of the Service
    #[arg(long = "serverIP", value_name = "HOST:PORT")]
    pub(super) server_ip: Option<String>,
    /// Seconds that the API server waits for a webhook
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=30))]
    pub(super) webhook_timeout: u8,
    /// Put a secret token in the webhooks' paths, and answer only calls that have it
    #[arg(long, default_value_t = true)]
    pub(super) webhook_token: bool,
    /// How long a token is used before it is replaced
    #[arg(long, value_parser = lifetime, default_value = "1h")]
    pub(super) webhook_token_lifetime: Duration,
    /// Answer only callers whose certificate comes from an authority in this PEM file
    #[arg(long = "clientCAFile", value_name = "FILE")]
    pub(super) client_ca_file: Option<PathBuf>,
    /// Register the webhooks for what the policies match; if off, once for everything
    #[arg(long, default_value_t = true)]
    pub(super) auto_update_webhooks: bool,
    /// Treat every policy's failurePolicy as Ignore
    #[arg(long, env = "FLAG_FORCE_FAILURE_POLICY_IGNORE")]
    pub(super) force_failure_policy_ignore: bool,
    /// Refuse other users' changes to objects that Pintle manages
    #[arg(long, env = "FLAG_PROTECT_MANAGED_RESOURCES")]
    pub(super) protect_managed_resources: bool,
    /// Write ValidatingAdmissionPolicies for the policies that ask for one
    #[arg(long, env = "FLAG_GENERATE_VALIDATING_ADMISSION_POLICY", default_value_t = true)]
    pub(super) generate_validating_admission_policy: bool,
    /// Write MutatingAdmissionPolicies for the policies that ask for one
    #[arg(long, env = "FLAG_GENERATE_MUTATING_ADMISSION_POLICY")]
    pub(super) generate_mutating_admission_policy: bool,
    /// Keep Nodes and CertificateSigningRequests from webhooks that fail closed
    #[arg(long)]
    pub(super) exclude_bootstrap_resources: bool,
    /// Log every review, with the data of Secrets hidden
    #[arg(long)]
    pub(super) dump_payload: bool,
    /// Log every patch, other than those to Secrets
    #[arg(long, env = "FLAG_DUMP_PATCHES")]
    pub(super) dump_patches: bool,
    /// Log the steps of each rule that matches a review, without the values that it read
    #[arg(long)]
    pub(super) enable_decision_traces: bool,
    /// The Secret that holds the certificate authority [default: SERVICE.NAMESPACE.svc.kyverno-tls-ca]
    #[arg(long)]
    pub(super) ca_secret_name: Option<String>,
    /// The Secret that holds the serving certificate [default: SERVICE.NAMESPACE.svc.kyverno-tls-pair]
    #[arg(long)]
    pub(super) tls_secret_name: Option<String>,
    /// The kind of key in self-signed certificates
    #[arg(long, ignore_case = true, default_value = "RSA")]
    pub(super) tls_key_algorithm: KeyAlgorithm,
    /// How long before its end a certificate is renewed
    #[arg(long, value_parser = duration, default_value = "360h")]
    pub(super) renew_before: Duration,
    /// Never write certificates: cert-manager or the user supplies them
    #[arg(long)]
    pub(super) disable_cert_manager_controller: bool,
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = duration(text)?;
    anyhow::ensure!(lifetime >= Duration::from_secs(1), "it must be at least 1s");
    Ok(lifetime)
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum KeyAlgorithm {
    #[value(name = "RSA")]
    Rsa,
    #[value(name = "ECDSA")]
    Ecdsa,
    #[value(name = "Ed25519")]
    Ed25519,
}

#[derive(Debug, Args)]
#[command(rename_all = "camelCase")]
pub(super) struct Monitoring {
    /// The format of logs
    #[arg(long, default_value = "text")]
    pub(super) logging_format: LogFormat,
    /// How much to log: 0 warnings and errors, 1 to 3 what happens, 4 and 5 every request, 6 libraries too
    #[arg(long = "v", default_value_t = 2)]
    pub(super) verbosity: u8,
    /// Reasons of the events not to write, such as PolicyApplied,PolicySkipped
    #[arg(long, default_value = "")]
    pub(super) omit_events: String,
    /// The most events that wait to be written
    #[arg(long, default_value_t = 1000)]
    pub(super) max_queued_events: usize,
    /// Events written a second
    #[arg(long = "eventsRateLimitQPS", default_value_t = 100.0)]
    pub(super) events_rate_limit_qps: f64,
    /// Events written at once
    #[arg(long, default_value_t = 200)]
    pub(super) events_rate_limit_burst: u32,
    /// Keep no metrics
    #[arg(long)]
    pub(super) disable_metrics: bool,
    /// Serve metrics for Prometheus, or send them to an OpenTelemetry collector
    #[arg(long, default_value = "prometheus")]
    pub(super) otel_config: Exporter,
    /// The port that serves metrics, or the collector's
    #[arg(long, default_value_t = 8000)]
    pub(super) metrics_port: u16,
    /// Serve metrics over TLS, with the certificate authority in this Secret
    #[arg(
        long = "metricsCASecretName",
        value_name = "SECRET",
        requires = "metrics_tls_secret_name"
    )]
    pub(super) metrics_ca_secret_name: Option<String>,
    /// The Secret that holds the certificate for serving metrics
    #[arg(
        long = "metricsTLSSecretName",
        value_name = "SECRET",
        requires = "metrics_ca_secret_name"
    )]
    pub(super) metrics_tls_secret_name: Option<String>,
    /// The host of the collector of metrics
    #[arg(long, default_value = "opentelemetrycollector.kyverno.svc.cluster.local")]
    pub(super) otel_collector: String,
    /// A Secret whose ca.pem vouches for the collector of metrics [default: no TLS]
    #[arg(long, value_name = "SECRET")]
    pub(super) transport_creds: Option<String>,
    /// Send a trace of each review to an OpenTelemetry collector
    #[arg(long)]
    pub(super) enable_tracing: bool,
    /// The host of the collector of traces
    #[arg(long, default_value = "localhost")]
    pub(super) tracing_address: String,
    /// The port of the collector of traces
    #[arg(long, default_value_t = 4317)]
    pub(super) tracing_port: u16,
    /// A Secret whose ca.pem vouches for the collector of traces [default: no TLS]
    #[arg(long, value_name = "SECRET")]
    pub(super) tracing_creds: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Exporter {
    Prometheus,
    Grpc,
}
