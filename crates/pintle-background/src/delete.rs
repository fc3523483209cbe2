//! The one place that deletes users' objects.
//!
//! A user's object is deleted only with a [`Proof`]. A proof is made of [`Direct`] values, and only this module can
//! make those: by reading from the API server, or by evaluating such reads where no cache can be reached. The deletion
//! is conditional on the UID and the resourceVersion that were read, and is recorded with its reason. Nothing is
//! deleted during a pause.
//!
//! These are all the callers of [`delete`], and when each deletes:
//!
//! - `sync::apply`: a generated object that the policy provably owns and that nothing else claims, once its trigger or
//!   source is gone, its rule no longer wants it, or its rule was removed without asking to orphan it.
//! - `sync::write`: a synchronized Secret or ConfigMap that cannot be updated in place, to create it again.
//! - `reflect::write`: a reflected copy whose source is gone or no longer asks for it, or that cannot be updated in
//!   place and is created again.
//! - `cleanup::schedule`: an object that a cleanup policy selects when its schedule is due.
//! - `cleanup::ttl`: an object whose TTL label has run out.
//! - `reload::jobs`: a Job that follows a changed source, once the Job that replaces it has been stored as a plan.
//!
//! [`discard`] and [`discard_unchanged`] need no proof and ignore a pause, because they delete only
//! Pintle's own records:
//!
//! - `events::pending` and `events::request_watch`: an UpdateRequest that has no work left.
//! - `sync::ledger` and `table`: a ConfigMap of theirs that is no longer needed.
//!
//! Other crates delete what Pintle or Kyverno made for itself, also without a proof or a check of the pause:
//! `pintle-admission` in `leftovers` (webhook configurations) and `delegation` (native admission policies and their
//! bindings), and `pintle-reports` in `writer` and `scan::leftovers` (reports).

use std::ops::Deref;

use futures::TryStreamExt;
use futures::stream::Stream;
use pintle_cluster::client::Deletion;
use pintle_value::{Str, Value};

use crate::api::{Api, Selection};
use crate::evaluate::{self, Evaluator, ReadFrom};
use crate::history::{Attribution, Verb};
use crate::policy_version::PolicyVersion;
use crate::rehearsal::is_bookkeeping;
use crate::{Context, Error, Id};

/// Something that the API server has just said.
#[derive(Clone, Debug)]
pub(crate) struct Direct<T>(T);

impl<T> Deref for Direct<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Direct<Option<T>> {
    pub(crate) fn transpose(self) -> Option<Direct<T>> {
        self.0.map(Direct)
    }
}

pub(crate) async fn read(api: &Api, id: &Id) -> Result<Direct<Option<Value>>, Error> {
    api.get(id).await.map(Direct)
}

/// Reads one object by a list, which is the only permission to read that cleanup asks for.
pub(crate) async fn read_by_list(api: &Api, selection: &Selection) -> Result<Option<Direct<Value>>, Error> {
    Ok(api.list(selection).await?.pop().map(Direct))
}

pub(crate) async fn read_pages<'a>(
    api: &'a Api,
    selection: &Selection,
) -> Result<impl Stream<Item = Result<Vec<Direct<Value>>, Error>> + use<'a>, Error> {
    Ok(api
        .pages(selection)
        .await?
        .map_ok(|page| page.into_iter().map(Direct).collect()))
}

/// The result of evaluating the current version of a policy on direct reads.
pub(crate) struct Evaluation<T>(T);

impl<T> Deref for Evaluation<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Shows that the server has no other version of a policy than the one that is being run.
pub(crate) struct CurrentPolicy(());

impl CurrentPolicy {
    pub(crate) async fn read(api: &Api, policy_version: &PolicyVersion) -> Result<Self, Error> {
        let live = api.get(&policy_version.object()).await?;
        if live.as_ref().map(|live| (live.uid(), live.generation())) == policy_version.version() {
            Ok(Self(()))
        } else {
            Err(Error::Stale(policy_version.id.to_string()))
        }
    }

    /// Evaluates the policy, with every look-up made on the server. `object` is the trigger, or the object to clean up.
    /// A policy that is gone needs none.
    pub(crate) async fn evaluate<S: Send + 'static, T: Send + 'static>(
        &self,
        api: &Api,
        object: Option<Direct<S>>,
        evaluation: impl FnOnce(Option<S>, &Evaluator<'_>) -> T + Send + 'static,
    ) -> Result<Evaluation<T>, Error> {
        let object = object.map(|object| object.0);
        evaluate::with_evaluator(api, ReadFrom::Server, move |evaluator| evaluation(object, evaluator))
            .await
            .map(Evaluation)
    }
}

/// Allows one object to be deleted, in the state in which it was read.
pub(crate) struct Proof<'a> {
    object: &'a Value,
    attribution: Attribution,
}

impl<'a> Proof<'a> {
    /// The evaluation is not used. Asking for it makes the compiler check that there was one.
    pub(crate) fn by_policy<T>(object: &'a Direct<Value>, _: &Evaluation<T>, attribution: Attribution) -> Self {
        Self { object, attribution }
    }

    /// For a reflected copy, whose source says by its annotations or its absence that the copy is to go.
    pub(crate) fn by_source(object: &'a Direct<Value>, _: &Direct<Option<Value>>, attribution: Attribution) -> Self {
        Self { object, attribution }
    }

    /// For an object that itself says when it is to go.
    pub(crate) fn by_label(object: &'a Direct<Value>, attribution: Attribution) -> Self {
        Self { object, attribution }
    }

    /// For a Job that is run again under its name. The caller must have stored the plan of the Job that replaces it.
    pub(crate) fn by_planned_job(object: &'a Direct<Value>, attribution: Attribution) -> Self {
        Self { object, attribution }
    }
}

/// Says whether the object was still there. One that has changed since it was read gives a conflict.
pub(crate) async fn delete(cx: &Context, proof: Proof<'_>, propagation: Option<&str>) -> Result<bool, Error> {
    let Proof { object, attribution } = proof;
    cx.pauses().check(&attribution.actor)?;
    let deletion = Deletion {
        propagation: propagation.map(Str::new),
        ..unchanged(object)
    };
    let deleted = send(&cx.api, &Id::of(object), &deletion).await?;
    if deleted {
        cx.history_writer().record(Verb::Deleted, object, attribution);
    }
    Ok(deleted)
}

/// Deletes an UpdateRequest of our own, unless another has taken its name.
pub(crate) async fn discard(cx: &Context, object: &Value) -> Result<(), Error> {
    match send_for_own_record(cx, object, &Deletion::of(object)).await {
        Err(error) if !error.is_race() => Err(error),
        _ => Ok(()),
    }
}

/// Deletes a ledger of our own. One that has changed gives a conflict, so that a dead leader's call cannot land on what
/// the next leader has written.
pub(crate) async fn discard_unchanged(cx: &Context, object: &Value) -> Result<(), Error> {
    send_for_own_record(cx, object, &unchanged(object)).await
}

async fn send_for_own_record(cx: &Context, object: &Value, deletion: &Deletion) -> Result<(), Error> {
    let id = Id::of(object);
    if !is_bookkeeping(&id, &cx.options.namespace) {
        return Err(Error::Invalid(format!("{id} is not Pintle's own")));
    }
    send(&cx.api, &id, deletion).await.map(drop)
}

fn unchanged(object: &Value) -> Deletion {
    Deletion {
        resource_version: Some(object.resource_version().into()),
        ..Deletion::of(object)
    }
}

async fn send(api: &Api, id: &Id, deletion: &Deletion) -> Result<bool, Error> {
    let served = api.type_of(id).await?;
    let answer = api
        .cluster
        .client()
        .delete(&served, &id.namespace, &id.name, deletion)
        .await;
    api.explain("delete", &served, id, answer).await
}
