//! Writes on their way through admission.

use pintle_admission::preview::{self, Decision};
use pintle_background::Id;
use pintle_engine::{Outcome, Request, world};
use pintle_memory_server::{Write, write};
use pintle_policy::PolicySet;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::Value;

use crate::world::OverlayWorld;
use crate::{Overlay, Role};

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

/// Makes requests to the admission webhooks of an [`Overlay`].
pub struct Admission<'a> {
    pub(crate) overlay: &'a Overlay,
}

impl Admission<'_> {
    /// A request as the API server would send it for a role, or else for the user.
    pub fn request(&self, operation: Operation, api: &ApiType, object: &Value, role: Option<Role>) -> Request {
        let mut request = Request::new(operation, api.clone(), object.clone());
        if api.is_namespace() {
            let mut review = request.review().clone();
            review.set(&["namespace"], object.name());
            request = Request::from_review(review).unwrap_or(request);
        }
        let Some(role) = role else {
            let user = &self.overlay.base.offline.user.user_info;
            return if user.is_null() {
                request
            } else {
                request.with_user(user.clone())
            };
        };
        let install_namespace = format!(
            "system:serviceaccounts:{}",
            self.overlay.base.settings.background.namespace
        );
        let groups = Value::array(["system:serviceaccounts", &install_namespace, "system:authenticated"]);
        request.with_user(Value::object([
            ("username", self.overlay.account(role).into()),
            ("groups", groups),
        ]))
    }

    /// What the webhooks would answer under these policies. Their reads count as the `role`'s.
    pub fn decide(
        &self,
        policies: &PolicySet,
        request: Request,
        role: Option<Role>,
    ) -> Result<Option<Decision>, world::Error> {
        let world = OverlayWorld::new(self.overlay, policies, role);
        let decision = preview::decide(
            policies,
            request,
            &world,
            &self.overlay.config(),
            &self.overlay.base.settings.admission,
        )?;
        if let Some(Decision { request, .. }) = &decision {
            self.overlay.add_secrecy(request.subject(), &request.secrecy);
        }
        Ok(decision)
    }

    /// Writes as the user: `new` is what [`Overlay::merged`] gave, or null for a deletion. Gives what is stored, and the
    /// outcomes of the rules that let it pass.
    pub fn write(&self, api: &ApiType, old: &Value, new: Value) -> Result<(Value, Vec<Outcome>), Refusal> {
        let mut write = Write {
            user: "".into(),
            api: api.clone(),
            old: old.clone(),
            new,
            dry_run: false,
        };
        write::check(&self.overlay.server, &write)?;
        self.overlay.register(write.subject());
        let (admitted, outcomes) = self.call_webhooks(&write)?;
        write.new = admitted;
        let stored = self
            .overlay
            .finish_deletion(&write, write::commit(&self.overlay.server, &write)?);
        Ok((stored, outcomes))
    }

    /// Gives the object to store and the outcomes of the rules that let it pass, and has the request recorded.
    pub(crate) fn call_webhooks(&self, write: &Write) -> Result<(Value, Vec<Outcome>), Refusal> {
        let Write { api, old, new, .. } = write;
        let subject = write.subject();
        let role = Role::named(&write.user);
        if self.overlay.is_bookkeeping(&Id::of(subject)) {
            return Ok((new.clone(), Vec::new()));
        }
        let request = match (old, new) {
            (Value::Null, _) => self.request(Operation::Create, api, subject, role),
            (_, Value::Null) => self.request(Operation::Delete, api, subject, role),
            _ => self
                .request(Operation::Update, api, subject, role)
                .with_old_object(old.clone()),
        };
        let decision = self.decide(&self.overlay.policies(), request, Some(Role::Admission));
        let unreadable = |error: world::Error| pintle_memory_server::status::plain(500, error.to_string());
        match decision.map_err(unreadable)? {
            Some(decision) if !decision.refusals.is_empty() => Err(Refusal::Policies(decision.refusals)),
            Some(decision) => {
                let admitted = decision.request.object().clone();
                if !write.dry_run {
                    self.overlay.send_to_recorder(decision.request);
                }
                Ok((admitted, decision.other_outcomes))
            }
            None => Ok((new.clone(), Vec::new())),
        }
    }
}
