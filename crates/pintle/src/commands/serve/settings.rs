//! The settings of each part, from the flags.

use std::time::Duration;

use pintle_admission::{Accounts, Issuing, Service};
use pintle_cluster::client::Connection;
use pintle_cluster::outbound::{self, Guard, Outbound};
use pintle_cluster::{Events, Metrics};
use pintle_engine::world;

use super::flags::{Flags, KeyAlgorithm, Role};

/// Stands in for no limit on the length of a call.
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) fn runs(flags: &Flags, role: Role) -> bool {
    if flags.shadow {
        role == Role::Admission
    } else {
        flags.roles.contains(&role)
    }
}

pub(super) fn user(flags: &Flags, account: &str) -> String {
    format!("system:serviceaccount:{}:{account}", flags.install.namespace)
}

pub(super) fn lease(flags: &Flags, role: Role) -> &'static str {
    if flags.shadow { "pintle-shadow" } else { role.lease() }
}

/// The user that a role acts as, if the role is known to be installed, in this process or another.
pub(super) fn account(flags: &Flags, role: Role) -> Option<String> {
    let given = match role {
        Role::Admission => return Some(user(flags, &flags.install.service_account_name)),
        Role::Background => &flags.install.background_service_account_name,
        Role::Reports => &flags.install.reports_service_account_name,
        Role::Cleanup => &flags.install.cleanup_service_account_name,
    };
    match given {
        Some(user) if !user.is_empty() => Some(user.clone()),
        _ if runs(flags, role) => Some(user(flags, role.lease())),
        _ => None,
    }
}

/// The connection of a role, or of the process itself.
pub(super) fn connection(flags: &Flags, role: Option<Role>) -> Connection {
    let own = user(flags, &flags.install.service_account_name);
    Connection {
        kubeconfig: flags.client.kubeconfig.clone(),
        context: None,
        impersonate: role.and_then(|role| account(flags, role)).filter(|user| *user != own),
        qps: flags.client.client_rate_limit_qps,
        burst: flags.client.client_rate_limit_burst,
    }
}

pub(super) fn events_connection(flags: &Flags) -> Connection {
    Connection {
        qps: flags.monitoring.events_rate_limit_qps,
        burst: flags.monitoring.events_rate_limit_burst,
        ..connection(flags, None)
    }
}

pub(super) fn cluster(flags: &Flags, events: Events, metrics: Metrics) -> anyhow::Result<pintle_cluster::Options> {
    let engine = &flags.engine;
    let limit = |limit: usize| (limit > 0).then_some(limit);
    let guard = std::sync::Arc::new(Guard::new(&engine.http_blocklist, &engine.http_allowlist)?);
    let outbound = Outbound::new(outbound::Options {
        guard: guard.clone(),
        token: Some(engine.scoped_token_path.clone()),
        max_answer_bytes: limit(engine.max_api_call_response_length),
    });
    let exceptions = match engine.exception_namespace.as_str() {
        _ if !engine.enable_policy_exception => None,
        "" => {
            tracing::warn!("no exception counts until --exceptionNamespace names a namespace, or * for all");
            None
        }
        "*" => Some("".into()),
        namespace => Some(namespace.into()),
    };
    let mut options = pintle_cluster::Options {
        namespace: flags.install.namespace.as_str().into(),
        config_map: flags.install.config_map.as_str().into(),
        exceptions,
        cache_config_maps: engine.enable_config_map_caching,
        max_response: limit(engine.max_api_call_response_length).unwrap_or(usize::MAX),
        call_timeout: if engine.api_call_timeout.is_zero() {
            DAY
        } else {
            engine.api_call_timeout
        },
        max_context_entries: limit(engine.max_global_context_entries),
        outbound: outbound.into(),
        registries: Some(std::sync::Arc::new(flags.images.registries(
            &flags.install.namespace,
            guard,
            pintle_cluster::Budget::for_images(flags.memory_limit),
        ))),
        events,
        metrics,
        ..Default::default()
    };
    options.engine = world::Options {
        deferred_loading: engine.enable_deferred_loading,
        http_in_namespaced_policies: engine.allow_http_in_namespaced_policies,
        ignore_errors: flags.admission.force_failure_policy_ignore,
        ..options.engine
    };
    options.kinds.retain(|kind| reads(flags, *kind));
    if runs(flags, Role::Reports) {
        options.kinds.extend(flags.reporting.native_kinds());
    }
    Ok(options)
}

/// Cleanup alone needs the kinds that delete, and it needs no others.
fn reads(flags: &Flags, kind: pintle_policy::Kind) -> bool {
    flags
        .roles
        .iter()
        .any(|role| (*role == Role::Cleanup) == kind.deletes())
}

pub(super) fn admission(flags: &Flags) -> pintle_admission::Options {
    let admission = &flags.admission;
    let algorithm = match admission.tls_key_algorithm {
        KeyAlgorithm::Rsa => pintle_admission::KeyAlgorithm::Rsa,
        KeyAlgorithm::Ecdsa => pintle_admission::KeyAlgorithm::Ecdsa,
        KeyAlgorithm::Ed25519 => pintle_admission::KeyAlgorithm::Ed25519,
    };
    let issuing = Issuing {
        algorithm,
        renew_before: admission.renew_before,
    };
    let [background, reports, cleanup] = [Role::Background, Role::Reports, Role::Cleanup].map(|it| account(flags, it));
    pintle_admission::Options {
        namespace: flags.install.namespace.clone(),
        service_port: admission.service_port,
        address: admission.server_ip.clone().filter(|address| !address.is_empty()),
        timeout: Duration::from_secs(admission.webhook_timeout.into()),
        token_lifetime: admission.webhook_token.then_some(admission.webhook_token_lifetime),
        auto_update_webhooks: admission.auto_update_webhooks,
        force_failure_policy_ignore: admission.force_failure_policy_ignore,
        exclude_bootstrap_resources: admission.exclude_bootstrap_resources,
        protect_managed_resources: admission.protect_managed_resources,
        generate_validating_admission_policy: admission.generate_validating_admission_policy,
        generate_mutating_admission_policy: admission.generate_mutating_admission_policy,
        shadow: flags.shadow,
        dump_payload: admission.dump_payload,
        dump_patches: admission.dump_patches,
        decision_traces: admission.enable_decision_traces,
        issuing: (!admission.disable_cert_manager_controller).then_some(issuing),
        accounts: Accounts {
            background,
            reports,
            cleanup,
        },
    }
}

/// The Service of metrics, if they are to be served over TLS.
pub(super) fn metrics_service(flags: &Flags) -> Option<Service> {
    Some(Service {
        name: format!("{}-metrics", flags.install.service_name),
        authority_secret: flags.monitoring.metrics_ca_secret_name.clone()?,
        serving_secret: flags.monitoring.metrics_tls_secret_name.clone()?,
    })
}

/// The Service of admission or of cleanup. The flags name the Secrets of the first of them that runs here.
pub(super) fn service(flags: &Flags, role: Role) -> Service {
    let name = if role == Role::Admission {
        &flags.install.service_name
    } else {
        &flags.install.cleanup_service_name
    };
    let first = role == Role::Admission || !runs(flags, Role::Admission);
    let secret = |given: &Option<String>, suffix| match given {
        Some(given) if first => given.clone(),
        _ => format!("{name}.{}.svc.kyverno-tls-{suffix}", flags.install.namespace),
    };
    Service {
        name: name.clone(),
        authority_secret: secret(&flags.admission.ca_secret_name, "ca"),
        serving_secret: secret(&flags.admission.tls_secret_name, "pair"),
    }
}
