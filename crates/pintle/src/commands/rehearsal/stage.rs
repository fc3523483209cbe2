//! The API server of a rehearsal: reads, and writes that pass through admission.

use std::collections::BTreeMap;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use pintle_admission::preview::{self, Decision, Right};
use pintle_background::Id;
use pintle_background::rehearsal::is_bookkeeping;
use pintle_cluster::{Config, types};
use pintle_engine::world::Error;
use pintle_engine::{Outcome, Request};
use pintle_policy::PolicySet;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{LAST_APPLIED, Str, Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::objects::{Objects, Scope};
use super::policies::{Policies, is_policy_or_exception};
use super::world::View;
use super::{Ground, Journal, Role, defaults, merge};

pub(crate) struct Stage {
    pub(crate) ground: Ground,
    pub(crate) policies: Policies,
    pub(super) objects: Objects,
    pub(super) config: Config,
    pub(super) journal: Mutex<Journal>,
    /// The time of day, which moves only between the user's steps.
    now: Mutex<Timestamp>,
    /// The manifest that each object was last given, where the rehearsal has seen it.
    pub(super) applied: Mutex<BTreeMap<Id, Value>>,
    /// Each state of a Secret that a rule may have read, by UID and resource version.
    secrets: Mutex<BTreeMap<(Str, Str), Value>>,
    admitted: UnboundedSender<Request>,
}

/// Why a write is not stored.
pub(crate) enum Refusal {
    Policies(Vec<Outcome>),
    NoNamespace,
    Terminating,
    Unreadable(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

impl Stage {
    /// Each write that policies may see is sent to `admitted`.
    pub(super) fn new(ground: Ground, admitted: UnboundedSender<Request>) -> anyhow::Result<Self> {
        let options = ground.settings.cluster.clone();
        let mut stage = Self {
            policies: Policies::new(options.exceptions.clone()),
            ground,
            objects: Objects::default(),
            config: Config::default(),
            journal: Mutex::default(),
            now: Mutex::new(Timestamp::now()),
            applied: Mutex::default(),
            secrets: Mutex::default(),
            admitted,
        };
        for manifest in &stage.ground.scene.stored {
            let api = stage.ground.type_of(&manifest.gvk())?;
            let mut object = defaults::complete(manifest.clone(), Value::NULL);
            if !api.namespaced {
                object.unset(&["metadata", "namespace"]);
            }
            stage.applied.lock().insert(Id::of(&object), object.clone());
            stage.objects.commit(&api, Value::NULL, stage.christen(object));
        }
        let kinds = options.kinds.iter().filter(|kind| !kind.is_native()).map(|kind| ApiType::from(*kind));
        for api in kinds.chain(types::exceptions().into_iter().filter(|_| options.exceptions.is_some())) {
            let documents = stage.list(&api).with_context(|| format!("cannot list {}", api.plural))?;
            documents.iter().for_each(|document| stage.policies.observe(Value::NULL, document));
        }
        stage.policies.publish();
        let stored = stage.get(&types::config_maps(), &options.namespace, &options.config_map);
        let stored = stored.context("cannot read the ConfigMap of settings")?;
        stage.config = Config::parse(&stored["data"], &options.engine, &Config::default()).0;
        Ok(stage)
    }

    pub(super) fn now(&self) -> Timestamp {
        *self.now.lock()
    }

    /// Lets a second pass, so that a rule that writes the time writes another one.
    pub(crate) fn tick(&self) {
        *self.now.lock() += SignedDuration::from_secs(1);
    }

    /// Null if there is no such object.
    pub(crate) fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Value, Error> {
        if name.is_empty() || api.namespaced == namespace.is_empty() {
            return Ok(Value::Null);
        }
        let scope = Scope { namespace: namespace.into(), name: name.into(), ..Scope::default() };
        Ok(self.objects.select(&self.ground, api, &scope)?.pop().into())
    }

    pub(crate) fn list(&self, api: &ApiType) -> Result<Vec<Value>, Error> {
        self.objects.select(&self.ground, api, &Scope::default())
    }

    /// Files need not declare the namespaces that they use.
    pub(super) fn namespace(&self, name: &str) -> Result<Value, Error> {
        let implied = || json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        Ok(match self.get(&types::namespaces(), "", name)? {
            Value::Null if !self.ground.is_live() => defaults::complete(implied(), Value::NULL),
            stored => stored,
        })
    }

    /// The objects of the files, as they are stored.
    pub(super) fn filed(&self) -> Vec<(ApiType, Value)> {
        let stored = |id: &Id| {
            let api = self.ground.type_of(&id.gvk()).ok()?;
            let object = self.get(&api, &id.namespace, &id.name).ok()?;
            (!self.is_bookkeeping(id) && !self.config.filters(&api, &id.namespace, &id.name)).then_some((api, object))
        };
        self.applied.lock().keys().filter_map(stored).collect()
    }

    pub(crate) fn is_bookkeeping(&self, id: &Id) -> bool {
        is_bookkeeping(id, &self.ground.settings.background.namespace)
    }

    /// What `kubectl apply` would make of a stored object, which may be null. A policy's spec is replaced whole.
    pub(crate) fn merged(&self, stored: &Value, manifest: &Value) -> Value {
        let known = self.applied.lock().get(&Id::of(manifest)).cloned();
        let last = known.or_else(|| json::parse(stored.annotations()[LAST_APPLIED].text()).ok()).unwrap_or_default();
        // kubectl always sends annotations, so it never drops them whole with those that others added.
        let mut given = manifest.clone();
        if given.annotations().is_null() && !stored.annotations().is_null() {
            given.set(&["metadata", "annotations"], json!({}));
        }
        let mut merged = merge::apply(stored, &last, &given);
        if is_policy_or_exception(manifest) {
            merged.set(&["spec"], &manifest["spec"]);
        }
        let schema = self.ground.is_live().then(|| self.ground.schema(&manifest.gvk()).ok()?).flatten();
        self.inherit(stored, defaults::complete(merged, &schema.unwrap_or_default()))
    }

    /// A request as the API server would send it for a role, or else for the user.
    pub(crate) fn request(&self, operation: Operation, api: &ApiType, object: &Value, role: Option<Role>) -> Request {
        let mut request = Request::new(operation, api.clone(), object.clone());
        if api.is_namespace() {
            let mut review = request.review().clone();
            review.set(&["namespace"], object.name());
            request = Request::from_review(review).unwrap_or(request);
        }
        let Some(role) = role else {
            let user = &self.ground.scene.user.user_info;
            return if user.is_null() { request } else { request.with_user(user.clone()) };
        };
        let home = format!("system:serviceaccounts:{}", self.ground.settings.background.namespace);
        let groups = Value::array(["system:serviceaccounts", &home, "system:authenticated"]);
        request.with_user(Value::object([("username", self.account(role).into()), ("groups", groups)]))
    }

    /// The user that a role acts as.
    pub(crate) fn account(&self, role: Role) -> &str {
        let settings = &self.ground.settings;
        match role {
            Role::Admission => &settings.account,
            Role::Background => &settings.background.username,
            Role::Cleanup => settings.admission.accounts.cleanup.as_deref().unwrap_or_default(),
        }
    }

    /// What the webhooks would answer under these policies. Their reads count as the `role`'s.
    pub(crate) fn decide(
        &self,
        policies: &PolicySet,
        request: Request,
        role: Option<Role>,
    ) -> Result<Option<Decision>, Error> {
        let world = View::new(self, policies, role);
        preview::decide(policies, request, &world, &self.config, &self.ground.settings.admission)
    }

    /// Writes as the user. Gives what is stored, and the outcomes of the rules that let it pass.
    pub(crate) fn write(&self, api: &ApiType, old: &Value, new: Value) -> Result<(Value, Vec<Outcome>), Refusal> {
        let (new, decision) = self.admit(api, old, new, None)?;
        let (request, outcomes) = decision.map(|it| (it.request, it.other_outcomes)).unzip();
        let stored = self.store(api, old, new, request);
        self.confide([old, &stored]);
        Ok((stored, outcomes.unwrap_or_default()))
    }

    /// Gives the object to store. `old` is null for a creation, and `new` for a deletion.
    pub(super) fn admit(
        &self,
        api: &ApiType,
        old: &Value,
        new: Value,
        role: Option<Role>,
    ) -> Result<(Value, Option<Decision>), Refusal> {
        let new = if new.is_null() { new } else { self.inherit(old, defaults::complete(new, Value::NULL)) };
        let subject = if new.is_null() { old } else { &new };
        if self.is_bookkeeping(&Id::of(subject)) {
            return Ok((new, None));
        }
        let request = match (old, &new) {
            (Value::Null, _) => self.request(Operation::Create, api, subject, role),
            (_, Value::Null) => self.request(Operation::Delete, api, subject, role),
            _ => self.request(Operation::Update, api, subject, role).with_old_object(old.clone()),
        };
        if old.is_null() && api.namespaced {
            match self.namespace(subject.namespace())? {
                Value::Null => return Err(Refusal::NoNamespace),
                namespace if namespace.is_terminating() => return Err(Refusal::Terminating),
                _ => {}
            }
        }
        match self.decide(&self.policies.current(), request, Some(Role::Admission))? {
            Some(decision) if !decision.refusals.is_empty() => Err(Refusal::Policies(decision.refusals)),
            Some(decision) => Ok((decision.request.object().clone(), Some(decision))),
            None => Ok((new, None)),
        }
    }

    /// Stores what was admitted, unless it changes nothing, and has its request recorded.
    pub(super) fn store(&self, api: &ApiType, old: &Value, mut new: Value, request: Option<Request>) -> Value {
        request.into_iter().for_each(|request| self.announce(request));
        if new == *old {
            return new;
        }
        if !old.is_null() && !new.is_null() && old["spec"] != new["spec"] {
            new.set(&["metadata", "generation"], old.generation() + 1);
        }
        let stored = self.objects.commit(api, old, new);
        self.policies.observe(old, &stored);
        stored
    }

    pub(super) fn announce(&self, request: Request) {
        _ = self.admitted.send(request);
    }

    /// Gives an object the metadata that the server keeps for it.
    fn inherit(&self, old: &Value, mut new: Value) -> Value {
        for key in ["uid", "resourceVersion", "generation", "creationTimestamp"] {
            match old["metadata"].get(key) {
                Some(value) => new.set(&["metadata", key], value),
                None => _ = new.unset(&["metadata", key]),
            }
        }
        if old.is_null() { self.christen(new) } else { new }
    }

    fn christen(&self, mut object: Value) -> Value {
        let uid = format!("00000000-0000-4000-8000-{:012x}", self.objects.revision() & 0xffff_ffff_ffff);
        let created = format!("{:.0}", self.now());
        for (key, value) in [("uid", Value::from(uid)), ("generation", 1.into()), ("creationTimestamp", created.into())]
        {
            if object["metadata"][key].is_null() {
                object.set(&["metadata", key], value);
            }
        }
        object
    }

    /// Notes that a role cannot do its work without a right.
    pub(crate) fn need(&self, role: Role, right: Right) {
        self.journal.lock().rights.insert((role, right));
    }

    /// Notes the Secrets among objects that rules get to see.
    pub(crate) fn confide<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) {
        let secrets = objects.into_iter().filter(|object| object.kind() == "Secret");
        self.secrets.lock().extend(secrets.map(|it| ((it.uid().into(), it.resource_version().into()), it.clone())));
    }

    /// The Secrets whose values may have found their way into other objects.
    pub(crate) fn secrets(&self) -> Vec<Value> {
        self.secrets.lock().values().cloned().collect()
    }
}
