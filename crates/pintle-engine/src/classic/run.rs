//! One run of one rule: the variables that it starts with, and its budgets.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use pintle_jmespath::Budget;
use pintle_policy::Reads;
use pintle_policy::classic::{Body, Program};
use pintle_value::Value;

use super::error::Error;
use super::images;
use super::scope::Scope;
use crate::Origin;
use crate::context::Context;

pub(super) struct Run<'a> {
    pub(super) cx: Context<'a>,
    pub(super) program: &'a Program,
    /// The variables from the CLI's values file and `--set`. Null in a cluster.
    preset: Value,
    request: OnceCell<Result<Value, Error>>,
    images: OnceCell<Result<Option<Value>, Error>>,
    /// How many context entries are waiting for one another.
    pub(super) loading: Cell<usize>,
    /// How many elements its loops have visited.
    pub(super) elements: Cell<usize>,
    /// The size of what context entries have read from outside.
    pub(super) loaded_bytes: Cell<usize>,
    /// What its expressions, templates and conditions have spent together.
    pub(super) budget: Budget,
}

impl<'a> Run<'a> {
    pub(super) fn new(program: &'a Program, cx: Context<'a>) -> Self {
        Self {
            cx,
            program,
            preset: cx.policy_access.world().preset(cx.entry).unwrap_or_default(),
            request: OnceCell::new(),
            images: OnceCell::new(),
            loading: Cell::new(0),
            elements: Cell::new(0),
            loaded_bytes: Cell::new(0),
            budget: Budget::default(),
        }
    }

    pub(super) fn scope(&'a self) -> Scope<'a> {
        Scope::new(self)
    }

    pub(super) fn spend(&self, steps: usize) -> Result<(), Error> {
        self.budget.step(steps).map_err(Error::spent)
    }

    /// Resets the limits, so that each target of a rule has the same.
    pub(super) fn reset_limits(&self) {
        self.budget.reset();
        self.elements.set(0);
        self.loaded_bytes.set(0);
    }

    /// Whether the user has given a value for a variable, or for a part of it.
    pub(super) fn has_preset(&self, name: &str) -> bool {
        self.preset.get(name).is_some()
    }

    pub(super) fn predefined(&self, name: &str) -> Result<Option<Cow<'_, Value>>, Error> {
        let account = || {
            self.cx
                .request
                .username()
                .strip_prefix("system:serviceaccount:")?
                .split_once(':')
        };
        let own = match name {
            "request" => {
                return Ok(Some(Cow::Borrowed(
                    self.request
                        .get_or_init(|| self.request())
                        .as_ref()
                        .map_err(Error::clone)?,
                )));
            }
            "images" => self
                .images
                .get_or_init(|| images::variable(&self.program.extractors, self))
                .clone()?,
            _ if self.cx.request.username().is_empty() => None,
            "serviceAccountName" => Some(account().unwrap_or_default().1.into()),
            "serviceAccountNamespace" => Some(account().unwrap_or_default().0.into()),
            _ => None,
        };
        Ok(match (own, self.preset.get(name)) {
            (own, Some(preset)) => Some(Cow::Owned(overlaid(own.unwrap_or_default(), preset))),
            (own, None) => own.map(Cow::Owned),
        })
    }

    fn request(&self) -> Result<Value, Error> {
        let Context {
            entry,
            request,
            policy_access,
            ..
        } = self.cx;
        let mut review = request.review().clone();
        if entry.reads.contains(Reads::USER) && request.user().entries().len() == 0 {
            review.unset(&["userInfo"]);
        }
        if entry.reads.contains(Reads::ROLES) {
            let roles = policy_access.world().roles(request.user())?;
            for (field, names) in [("roles", roles.roles), ("clusterRoles", roles.cluster_roles)] {
                review.set(
                    &[field],
                    if names.is_empty() {
                        Value::Null
                    } else {
                        Value::array(names)
                    },
                );
            }
        }
        // Policies tell work on existing triggers by `request.operation || 'BACKGROUND'`.
        if request.origin == Origin::Existing
            && matches!(self.program.body, Body::Generate(_) | Body::MutateExisting(..))
        {
            review.set(&["operation"], "");
        }
        Ok(self.preset.get("request").into_iter().fold(review, overlaid))
    }
}

fn overlaid(mut base: Value, preset: &Value) -> Value {
    if base.as_object().is_none() || preset.as_object().is_none() {
        return preset.clone();
    }
    for (key, member) in preset.entries() {
        let merged = overlaid(base[key.as_str()].clone(), member);
        base.set(&[key], merged);
    }
    base
}
