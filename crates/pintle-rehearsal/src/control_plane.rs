//! How the overlay answers the roles. Every permission is granted, every write passes admission, and both go in the journal.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use pintle_admission::preview::ResourceAttributes;
use pintle_background::Id;
use pintle_cluster::client::Verb;
use pintle_cluster::{Error, types};
use pintle_memory_server::{CallEffects, ControlPlane, Request, Server, Write, status};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Action, Entry, Phase};
use pintle_value::Value;

use crate::{Overlay, Refusal, Role, cause};

/// Writes must take a little time. Otherwise the clock would never advance while rules trigger each other in a loop.
const WRITES_PER_PAUSE: u64 = 100;
const PAUSE: Duration = Duration::from_millis(100);

impl ControlPlane for Overlay {
    fn server(&self) -> &Server {
        &self.server
    }

    fn allows(&self, request: &Request) -> bool {
        let Request {
            api, namespace, name, ..
        } = request;
        if let Some(role) = Role::named(&request.user)
            && request.is_write()
            && !is_policy_status(api)
            && !self.is_bookkeeping(&Id::new(&api.api_version(), &api.kind, namespace, name))
        {
            let named = if request.verb == Verb::Create { "" } else { name };
            self.require(
                role,
                ResourceAttributes::new(request.permission(), api, namespace, named),
            );
            if role == Role::Background {
                self.require(
                    role,
                    ResourceAttributes::new("get", &api.with_subresource(""), namespace, name),
                );
            }
        }
        true
    }

    fn review(&self, spec: &Value) -> Result<Value, Error> {
        let mut spec = spec.clone();
        if let Some(role) = Role::named(spec["user"].text()) {
            spec.set(&["user"], self.account(role));
        }
        self.base
            .with_world(|world| world.authorize(&spec))
            .map_err(|error| status::plain(500, error.to_string()))
    }

    fn admit<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Value, Error>> {
        let admitted = if is_policy_status(&write.api) {
            Ok(write.new.clone())
        } else {
            self.admission()
                .call_webhooks(write)
                .map(|(admitted, _)| admitted)
                .map_err(refused)
        };
        std::future::ready(admitted).boxed()
    }

    fn stored(&self, _request: &Request, write: &Write, stored: &Value) {
        if !is_policy_status(&write.api) {
            let stored = self.finish_deletion(write, stored.clone());
            self.journal
                .lock()
                .add_write(Id::of(write.subject()), &write.old, &stored);
        }
    }

    fn read(&self, request: &Request) {
        let Request {
            verb,
            api,
            namespace,
            name,
            labels,
            ..
        } = request;
        if let Some(role) = Role::named(&request.user)
            && (*verb == Verb::Get || (labels.is_empty() && name.is_empty()))
            && !self.is_bookkeeping(&Id::new("", &api.kind, namespace, name))
            && is_required_read(self, role, request.permission(), api)
        {
            self.require(
                role,
                ResourceAttributes::new(request.permission(), api, namespace, name),
            );
        }
    }

    fn call_effects(&self, request: &Request) -> CallEffects {
        // Discovery would read every CRD from the base cluster, only to learn when the types change.
        let is_for_discovery = request.user.is_empty() && request.api == types::definitions();
        let pauses = request.is_write()
            && self
                .writes
                .fetch_add(1, Ordering::Relaxed)
                .is_multiple_of(WRITES_PER_PAUSE);
        CallEffects {
            failure: is_for_discovery.then(status::not_served),
            response_delay: if pauses { PAUSE } else { Duration::ZERO },
            ..CallEffects::default()
        }
    }
}

/// Whether a role cannot do its work without this read. The roles have a fallback for most of their reads. They must be
/// able to get the triggers of generate rules, and to list the triggers of rules that run on existing objects.
fn is_required_read(overlay: &Overlay, role: Role, verb: &str, api: &ApiType) -> bool {
    let phases: &[Phase] = if role == Role::Cleanup {
        &[Phase::Delete]
    } else {
        &[Phase::MutateExisting, Phase::Generate]
    };
    let matches_type = |entry: &&Entry| {
        phases.contains(&entry.rule.action.phase()) && entry.coverage.iter().any(|it| it.types.matches(api))
    };
    overlay
        .policies()
        .entries()
        .iter()
        .filter(matches_type)
        .any(|entry| match (&entry.rule.action, verb) {
            (Action::Generate(generation), _) => verb == "get" || generation.existing,
            (Action::MutateExisting(mutation), "list") => mutation.runs.on_policy_update(),
            (action, _) => action.phase() == Phase::Delete && verb == "list",
        })
}

/// A write of a policy's status is not a change that a plan should show.
fn is_policy_status(api: &ApiType) -> bool {
    api.subresource == "status" && api.group.ends_with("kyverno.io")
}

fn refused(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Policies(outcomes) => {
            let reasons = outcomes
                .iter()
                .map(|it| format!("{}: {}", cause(&it.policy, &it.rule.name), it.verdict.message));
            status::plain(400, format!("refused by {}", reasons.collect::<Vec<_>>().join("; ")))
        }
        Refusal::Server(error) => error,
    }
}
