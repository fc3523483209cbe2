//! Writes on their way through admission.

use pintle_admission::preview::{self, Decision};
use pintle_background::Id;
use pintle_engine::{Outcome, Request, world};
use pintle_memory_server::{Write, defaults, merge};
use pintle_policy::PolicySet;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{LAST_APPLIED, Value, json};

use crate::world::View;
use crate::{Role, Stage, is_policy_or_exception};

/// Why a write is not stored.
pub enum Refusal {
    Policies(Vec<Outcome>),
    /// The API server refuses it, or something could not be read.
    Server(pintle_cluster::Error),
}

impl From<pintle_cluster::Error> for Refusal {
    fn from(error: pintle_cluster::Error) -> Self {
        Self::Server(error)
    }
}

impl Stage {
    /// What `kubectl apply` would make of a stored object, which may be null. A policy's spec is replaced whole.
    pub fn merged(&self, api: &ApiType, stored: &Value, manifest: &Value) -> Value {
        let known = self.filed.get(&Id::of(manifest)).cloned();
        let last = known
            .or_else(|| json::parse(stored.annotations()[LAST_APPLIED].text()).ok())
            .unwrap_or_default();
        // kubectl always sends annotations, so it never drops them whole with those that others added.
        let mut given = manifest.clone();
        if given.annotations().is_null() && !stored.annotations().is_null() {
            given.set(&["metadata", "annotations"], json!({}));
        }
        let mut merged = merge::apply(stored, &last, &given);
        if is_policy_or_exception(manifest) {
            merged.set(&["spec"], &manifest["spec"]);
        }
        let schema = self
            .ground
            .is_live()
            .then(|| self.ground.schema(&manifest.gvk()).ok()?)
            .flatten();
        self.server
            .inherit(api, stored, defaults::complete(merged, &schema.unwrap_or_default()))
    }

    /// A request as the API server would send it for a role, or else for the user.
    pub fn request(&self, operation: Operation, api: &ApiType, object: &Value, role: Option<Role>) -> Request {
        let mut request = Request::new(operation, api.clone(), object.clone());
        if api.is_namespace() {
            let mut review = request.review().clone();
            review.set(&["namespace"], object.name());
            request = Request::from_review(review).unwrap_or(request);
        }
        let Some(role) = role else {
            let user = &self.ground.scene.user.user_info;
            return if user.is_null() {
                request
            } else {
                request.with_user(user.clone())
            };
        };
        let home = format!("system:serviceaccounts:{}", self.ground.settings.background.namespace);
        let groups = Value::array(["system:serviceaccounts", &home, "system:authenticated"]);
        request.with_user(Value::object([
            ("username", self.account(role).into()),
            ("groups", groups),
        ]))
    }

    /// The user that a role acts as.
    pub fn account(&self, role: Role) -> &str {
        let settings = &self.ground.settings;
        match role {
            Role::Admission => &settings.account,
            Role::Background => &settings.background.username,
            Role::Cleanup => settings.admission.accounts.cleanup.as_deref().unwrap_or_default(),
        }
    }

    /// What the webhooks would answer under these policies. Their reads count as the `role`'s.
    pub fn decide(
        &self,
        policies: &PolicySet,
        request: Request,
        role: Option<Role>,
    ) -> Result<Option<Decision>, world::Error> {
        let world = View::new(self, policies, role);
        let decision = preview::decide(
            policies,
            request,
            &world,
            &self.config(),
            &self.ground.settings.admission,
        )?;
        if let Some(Decision { request, .. }) = &decision {
            self.note_secrecy(request.subject(), &request.secrecy);
        }
        Ok(decision)
    }

    /// Writes as the user: `new` is what [`Stage::merged`] gave, or null for a deletion. Gives what is stored, and the
    /// outcomes of the rules that let it pass.
    pub fn write(&self, api: &ApiType, old: &Value, new: Value) -> Result<(Value, Vec<Outcome>), Refusal> {
        let mut write = Write {
            user: "".into(),
            api: api.clone(),
            old: old.clone(),
            new,
            dry_run: false,
        };
        self.server.check(&write)?;
        self.learn(write.subject());
        let (admitted, outcomes) = self.pass_webhooks(&write)?;
        write.new = admitted;
        let stored = self.finish(&write, self.server.commit(&write)?);
        Ok((stored, outcomes))
    }

    /// Gives the object to store and the outcomes of the rules that let it pass, and has the request recorded.
    pub(crate) fn pass_webhooks(&self, write: &Write) -> Result<(Value, Vec<Outcome>), Refusal> {
        let (Write { api, old, new, .. }, subject, role) = (write, write.subject(), Role::named(&write.user));
        if self.is_bookkeeping(&Id::of(subject)) {
            return Ok((new.clone(), Vec::new()));
        }
        let request = match (old, new) {
            (Value::Null, _) => self.request(Operation::Create, api, subject, role),
            (_, Value::Null) => self.request(Operation::Delete, api, subject, role),
            _ => self
                .request(Operation::Update, api, subject, role)
                .with_old_object(old.clone()),
        };
        let decision = self.decide(&self.policies(), request, Some(Role::Admission));
        let unreadable = |error: world::Error| pintle_memory_server::status::plain(500, error.to_string());
        match decision.map_err(unreadable)? {
            Some(decision) if !decision.refusals.is_empty() => Err(Refusal::Policies(decision.refusals)),
            Some(decision) => {
                let admitted = decision.request.object().clone();
                if !write.dry_run {
                    self.announce(decision.request);
                }
                Ok((admitted, decision.other_outcomes))
            }
            None => Ok((new.clone(), Vec::new())),
        }
    }

    /// No controller runs here, so a deletion is taken to end at once, whatever finalizers it waits for.
    pub(crate) fn finish(&self, write: &Write, stored: Value) -> Value {
        if !write.new.is_null() || stored.is_null() {
            return stored;
        }
        self.server.finalize(&write.api, &stored);
        Value::Null
    }
}
