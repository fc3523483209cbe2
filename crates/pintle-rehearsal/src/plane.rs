//! The stage, as the roles call it: every right is granted and noted, and every write is admitted and noted.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use pintle_admission::preview::Right;
use pintle_background::Id;
use pintle_cluster::client::Verb;
use pintle_cluster::{Error, types};
use pintle_memory_server::{ControlPlane, Request, Server, Trip, Write, status};
use pintle_policy::matcher::ApiType;
use pintle_policy::{Action, Entry, Phase};
use pintle_value::Value;

use crate::{Refusal, Role, Stage, cause};

/// Writes take a little time, or the clock would never end rules that set each other off for ever.
const WRITES_PER_PAUSE: u64 = 100;
const PAUSE: Duration = Duration::from_millis(100);

impl ControlPlane for Stage {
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
            self.need(role, Right::new(request.permission(), api, namespace, named));
            if role == Role::Background {
                self.need(role, Right::new("get", &api.with_subresource(""), namespace, name));
            }
        }
        true
    }

    fn review(&self, spec: &Value) -> Result<Value, Error> {
        let mut spec = spec.clone();
        if let Some(role) = Role::named(spec["user"].text()) {
            spec.set(&["user"], self.account(role));
        }
        self.ground
            .ask(|world| world.authorize(&spec))
            .map_err(|error| status::plain(500, error.to_string()))
    }

    fn admit<'a>(&'a self, write: &'a Write) -> BoxFuture<'a, Result<Value, Error>> {
        let admitted = match is_policy_status(&write.api) {
            true => Ok(write.new.clone()),
            false => self.pass_webhooks(write).map(|(admitted, _)| admitted).map_err(refused),
        };
        std::future::ready(admitted).boxed()
    }

    fn stored(&self, _request: &Request, write: &Write, stored: &Value) {
        if !is_policy_status(&write.api) {
            let stored = self.finish(write, stored.clone());
            self.journal.lock().wrote(Id::of(write.subject()), &write.old, &stored);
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
            && (*verb == Verb::Get || labels.is_empty() && name.is_empty())
        {
            self.note_read(role, request.permission(), api, (namespace, name));
        }
    }

    fn trip(&self, request: &Request) -> Trip {
        // Discovery would read every CRD from the ground, only to learn when the types change.
        let is_for_discovery = request.user.is_empty() && request.api == types::definitions();
        let pauses = request.is_write()
            && self
                .writes
                .fetch_add(1, Ordering::Relaxed)
                .is_multiple_of(WRITES_PER_PAUSE);
        Trip {
            failure: is_for_discovery.then(status::not_served),
            back: if pauses { PAUSE } else { Duration::ZERO },
            ..Trip::default()
        }
    }
}

impl Stage {
    /// The roles make do without most of their own reads. They must get the triggers of generate rules, and list those
    /// of the rules that work on what exists.
    fn note_read(&self, role: Role, verb: &'static str, api: &ApiType, (namespace, name): (&str, &str)) {
        let policies = self.policies();
        let phases: &[Phase] = if role == Role::Cleanup {
            &[Phase::Delete]
        } else {
            &[Phase::MutateExisting, Phase::Generate]
        };
        let reads_it = |entry: &&Entry| {
            phases.contains(&entry.rule.action.phase()) && entry.coverage.iter().any(|it| it.types.matches(api))
        };
        let mut rules = policies.entries().iter().filter(reads_it).peekable();
        if rules.peek().is_none() || self.is_bookkeeping(&Id::new("", &api.kind, namespace, name)) {
            return;
        }
        let is_needed = rules.any(|entry| match (&entry.rule.action, verb) {
            (Action::Generate(generation), _) => verb == "get" || generation.existing,
            (Action::MutateExisting(retrofit), "list") => retrofit.on_policy_update,
            (action, _) => action.phase() == Phase::Delete && verb == "list",
        });
        if is_needed {
            self.need(role, Right::new(verb, api, namespace, name));
        }
    }
}

/// The roles' account of their own progress, which is no change to the cluster.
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
