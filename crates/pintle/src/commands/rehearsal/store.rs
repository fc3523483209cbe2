//! The stage, as the background and cleanup roles call it.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use pintle_admission::preview::Right;
use pintle_background::store::{Call, Changes, Error, Evaluation, Page, Query, Reason};
use pintle_background::{Id, Notice, Store};
use pintle_engine::world;
use pintle_policy::matcher::{ApiType, TypePattern};
use pintle_policy::{Action, Entry, Phase};
use pintle_value::{Gvk, Value, json};

use super::objects::Scope;
use super::{Failure, Refusal, Role, Stage, View, cause, merge};

/// Writes take a little time, or the clock would never end rules that set each other off for ever.
const WRITES_PER_PAUSE: u64 = 100;
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Access {
    stage: Arc<Stage>,
    role: Role,
}

impl Access {
    pub(super) fn shared(stage: &Arc<Stage>, role: Role) -> Arc<dyn Store> {
        Arc::new(Self { stage: Arc::clone(stage), role })
    }

    fn resolve(&self, kind: &Gvk) -> Result<ApiType, Error> {
        self.stage.ground.type_of(kind).map_err(failed)
    }

    fn perform(&self, call: Call<'_>) -> Result<Value, Error> {
        let (stage, id, (verb, subresource)) = (&*self.stage, call.id(), call.right());
        if let (Call::Create(review), "SelfSubjectAccessReview") = (call, id.kind.as_str()) {
            let mut spec = review["spec"].clone();
            spec.set(&["user"], stage.account(self.role));
            return Ok(json!({"status": stage.ground.ask(|world| world.authorize(&spec)).map_err(failed)?}));
        }
        let api = self.resolve(&id.gvk())?;
        if id.name.is_empty() || api.namespaced == id.namespace.is_empty() {
            let scope = if api.namespaced { "namespaced" } else { "cluster-scoped" };
            return Err(Error::new(Reason::Invalid, format!("{id} cannot exist: {api} is {scope}, and needs a name")));
        }
        let old = stage.get(&api, &id.namespace, &id.name).map_err(failed)?;
        let expect = |uid: Option<&str>, version: Option<&str>| match &old {
            Value::Null => Err(Error::new(Reason::NotFound, format!("{id} does not exist"))),
            old if uid.is_none_or(|it| it == old.uid()) && version.is_none_or(|it| it == old.resource_version()) => {
                Ok(())
            }
            _ => Err(Error::new(Reason::Conflict, format!("{id} has changed"))),
        };
        let (new, dry_run) = match call {
            Call::Get(_) | Call::PatchStatus { .. } => {
                self.note_read("get", &api, (&id.namespace, &id.name), std::slice::from_ref(&old));
                return expect(None, None).map(|()| old.clone());
            }
            Call::Create(_) if !old.is_null() => return Err(Error::new(Reason::AlreadyExists, format!("{id} exists"))),
            Call::Create(object) => (object.clone(), false),
            Call::Replace { object, dry_run, .. } => {
                expect(object["metadata"]["uid"].as_str(), object["metadata"]["resourceVersion"].as_str())?;
                (replaced(&old, object, subresource), dry_run)
            }
            Call::Apply { object, dry_run } => {
                // A copy that was never applied here is as its rule last asked, so all of its body is the rule's.
                let mut body = old.clone();
                ["metadata", "status"].iter().for_each(|key| _ = body.unset(&[key]));
                let last = stage.applied.lock().get(&id).cloned().unwrap_or(body);
                (merge::apply(&old, &last, object), dry_run)
            }
            Call::Delete { uid, version, .. } => expect(uid, version).map(|()| (Value::Null, false))?,
        };
        let written = api.with_subresource(subresource);
        if !stage.is_bookkeeping(&id) {
            let name = if verb == "create" { "" } else { id.name.as_str() };
            stage.need(self.role, Right::new(verb, &written, &id.namespace, name));
            if self.role == Role::Background {
                stage.need(self.role, Right::new("get", &api, &id.namespace, &id.name));
            }
        }
        let (new, decision) = stage.admit(&written, &old, new, Some(self.role)).map_err(|it| refused(it, &id))?;
        if let Call::Apply { object, .. } = call
            && (!dry_run || new == old)
        {
            stage.applied.lock().insert(id.clone(), object.clone());
        }
        if dry_run {
            return Ok(new);
        }
        let stored = stage.store(&api, &old, new, decision.map(|decision| decision.request));
        stage.journal.lock().wrote(id, &old, &stored);
        Ok(stored)
    }

    /// The roles make do without most of their own reads. They must get the triggers of generate rules, and list those
    /// of the rules that work on what exists.
    fn note_read(&self, verb: &'static str, api: &ApiType, (namespace, name): (&str, &str), found: &[Value]) {
        let policies = self.stage.policies.current();
        let phases: &[Phase] =
            if self.role == Role::Cleanup { &[Phase::Delete] } else { &[Phase::MutateExisting, Phase::Generate] };
        let reads_it = |entry: &&Entry| {
            phases.contains(&entry.rule.action.phase()) && entry.coverage.iter().any(|it| it.types.matches(api))
        };
        let mut rules = policies.entries().iter().filter(reads_it).peekable();
        if rules.peek().is_none() || self.stage.is_bookkeeping(&Id::new("", &api.kind, namespace, name)) {
            return;
        }
        self.stage.confide(found);
        let is_needed = rules.any(|entry| match (&entry.rule.action, verb) {
            (Action::Generate(generation), _) => verb == "get" || generation.existing,
            (Action::MutateExisting(retrofit), "list") => retrofit.on_policy_update,
            (action, _) => action.phase() == Phase::Delete && verb == "list",
        });
        if is_needed {
            self.stage.need(self.role, Right::new(verb, api, namespace, name));
        }
    }

    fn page(&self, query: &Query) -> Result<Page, Error> {
        let (api, objects) = (self.resolve(&query.kind)?, &self.stage.objects);
        let items = objects.select(&self.stage.ground, &api, &scope(query)).map_err(failed)?;
        if query.labels.is_empty() && query.name.is_empty() {
            self.note_read("list", &api, (&query.namespace, ""), &items);
        }
        Ok(Page { items, resource_version: objects.revision().to_string().into(), ..Page::default() })
    }

    fn changes(&self, query: &Query, version: &str) -> Result<Changes, Error> {
        let (api, since) = (self.resolve(&query.kind)?, version.parse().unwrap_or_default());
        let mut changes = self.stage.objects.watch(&api, &scope(query), since).map_err(failed)?;
        Ok(stream::poll_fn(move |cx| changes.poll_recv(cx)).map(Ok).boxed())
    }
}

impl Store for Access {
    fn now(&self) -> Timestamp {
        self.stage.now()
    }

    fn types<'a>(&'a self, pattern: &'a TypePattern) -> BoxFuture<'a, Result<Vec<ApiType>, Error>> {
        ready(Ok(self.stage.ground.types(pattern))).boxed()
    }

    fn call<'a>(&'a self, call: Call<'a>) -> BoxFuture<'a, Result<Value, Error>> {
        Box::pin(async move {
            let (before, answer) = (self.stage.objects.revision(), self.perform(call));
            if self.stage.objects.revision() != before && before.is_multiple_of(WRITES_PER_PAUSE) {
                tokio::time::sleep(PAUSE).await;
            }
            answer
        })
    }

    fn list<'a>(&'a self, query: &'a Query, _after: &'a str) -> BoxFuture<'a, Result<Page, Error>> {
        async move { self.page(query) }.boxed()
    }

    fn watch<'a>(&'a self, query: &'a Query, version: &'a str) -> BoxFuture<'a, Result<Changes, Error>> {
        async move { self.changes(query, version) }.boxed()
    }

    fn cached(&self, _id: &Id) -> Option<Value> {
        None
    }

    fn evaluate(&self, evaluation: Evaluation) -> BoxFuture<'_, ()> {
        async move { evaluation(&View::new(&self.stage, &self.stage.policies.current(), Some(self.role))) }.boxed()
    }

    fn is_filtered(&self, api: &ApiType, object: &Value) -> bool {
        self.stage.config.filters(api, object.namespace(), object.name())
    }

    fn tell(&self, notice: Notice<'_>) {
        let mut journal = self.stage.journal.lock();
        match notice {
            Notice::Wrote { entry, object } => journal.blame(&Id::of(object), cause(&entry.policy, &entry.rule.name)),
            Notice::Deleted { policy: Some(policy), object, .. } => journal.blame(&Id::of(object), cause(policy, "")),
            Notice::Failed { policy, trigger, error, .. } => {
                let (policy, trigger) = (policy.id.to_string(), trigger.map(Id::of));
                journal.failures.insert(Failure { policy, trigger, message: error.message.clone() });
            }
            _ => {}
        }
    }
}

fn scope(query: &Query) -> Scope {
    Scope { namespace: query.namespace.clone(), name: query.name.clone(), labels: query.labels.clone() }
}

/// What a PUT of `object`, to a subresource or to none, makes of the stored one.
fn replaced(old: &Value, object: &Value, subresource: &str) -> Value {
    let (mut new, keys, from): (_, &[&str], _) = match subresource {
        "status" => (old.clone(), &["status"], object),
        "scale" => (old.clone(), &["spec", "replicas"], object),
        _ => (object.clone(), &["status"], old),
    };
    if let Some(value) = from.at(keys) {
        new.set(keys, value);
    }
    new
}

fn failed(error: world::Error) -> Error {
    let reason = match error {
        world::Error::Forbidden(_) => Reason::Forbidden,
        world::Error::UnknownType(_) => Reason::UnknownType,
        _ => Reason::Unavailable,
    };
    Error::new(reason, error.to_string())
}

fn refused(refusal: Refusal, id: &Id) -> Error {
    let namespace = &id.namespace;
    match refusal {
        Refusal::Policies(outcomes) => {
            let reasons =
                outcomes.iter().map(|it| format!("{}: {}", cause(&it.policy, &it.rule.name), it.verdict.message));
            Error::new(Reason::Invalid, format!("refused by {}", reasons.collect::<Vec<_>>().join("; ")))
        }
        Refusal::NoNamespace => Error::new(Reason::NotFound, format!("namespace {namespace} does not exist")),
        Refusal::Terminating => Error::new(Reason::Terminating, format!("namespace {namespace} is being deleted")),
        Refusal::Unreadable(error) => failed(error),
    }
}
