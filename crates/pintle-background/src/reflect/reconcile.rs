//! Reconciles one Secret or ConfigMap, which may be a copy, a source, both, or a copy that does not exist yet.

use std::sync::Arc;

use pintle_value::Value;

use super::decision::{CopyState, is_credential, not_a_source_namespace};
use super::permissions::{Answer, Permissions};
use super::{Reflector, cached_namespace, copy, write};
use crate::annotated::{HashedObject, Reconciled};
use crate::queue::Key;
use crate::rehearsal::is_bookkeeping;
use crate::status::{Problem, State};
use crate::sync::decide::{Action, Write};
use crate::{Context, Error, Id};

/// How far a chain of copies is followed in search of a cycle.
const LONGEST_CHAIN: usize = 16;

pub(super) async fn reconcile(reflector: &Reflector<'_>, key: Key) -> Result<Reconciled, Error> {
    if !reflector.sources.watches.has_listed(&key) {
        return Ok(Reconciled::default());
    }
    let namespace = cached_namespace(reflector.cx, &key.namespace);
    if is_pintles_own(reflector.cx, &key) || reflector.options.excludes(&key.namespace) || namespace.is_terminating() {
        reflector.synced.forget(&key);
        return Ok(Reconciled::default());
    }
    let live = reflector.sources.get(&key);
    let mut reconciled = reconcile_copy(reflector, &key, live.as_deref(), &namespace).await?;
    if let Some(problem) = live.and_then(|live| source_problem(reflector, &key, &live)) {
        reconciled.is_managed = true;
        reconciled.problem = Some(problem);
    }
    Ok(reconciled)
}

async fn reconcile_copy(
    reflector: &Reflector<'_>,
    key: &Key,
    live: Option<&HashedObject>,
    namespace: &Value,
) -> Result<Reconciled, Error> {
    let named = match live {
        Some(live) => copy::source_of(key, &live.annotations)?,
        None => None,
    };
    if named.is_some() && is_in_cycle(reflector, key) {
        return Err(Error::Annotation("`reflects` leads back to this very object".into()));
    }
    let Some(source_id) = named.or_else(|| automatic_source(reflector, key, namespace)) else {
        reflector.synced.forget(key);
        return Ok(Reconciled::default());
    };
    let source = reflector.sources.get(&source_id);
    let state = CopyState {
        copy: key,
        source_id: &source_id,
        source: source.as_deref(),
        live,
        namespace,
    };
    match state.decide(reflector) {
        Action::Delete | Action::Write(Write::Replace) => write::delete(reflector, state).await,
        Action::Write(_) => write::create_or_update(reflector, state).await,
        action => Ok(state.finish_without_write(reflector, action)),
    }
}

/// Whether the name belongs to Pintle's stored state or its configuration, which no copy may replace.
fn is_pintles_own(cx: &Context, id: &Id) -> bool {
    let home = &cx.options.namespace;
    is_bookkeeping(id, home) || *id == Id::new("v1", "ConfigMap", home, &cx.api.cluster.options().config_map)
}

/// The source that asks for an automatic copy of this name. Of several, the one whose namespace sorts first wins.
fn automatic_source(reflector: &Reflector<'_>, copy: &Id, namespace: &Value) -> Option<Id> {
    if namespace.is_null() {
        return None;
    }
    let sources = reflector.automatic_sources.lock();
    let (source, _) = sources
        .iter()
        .filter(|(source, _)| {
            source.kind == copy.kind && source.name == copy.name && source.namespace != copy.namespace
        })
        .find(|(_, permissions)| permissions.pushes_to(&copy.namespace, namespace.labels()) == Answer::Yes)?;
    Some(Id::clone(source))
}

fn is_in_cycle(reflector: &Reflector<'_>, copy: &Id) -> bool {
    let source_of = |id: &Id| copy::source_of(id, &reflector.sources.get(id)?.annotations).ok()?;
    std::iter::successors(source_of(copy), source_of)
        .take(LONGEST_CHAIN)
        .any(|id| id == *copy)
}

/// Why an object that wants to be a source does not get the copies that it asks for.
fn source_problem(reflector: &Reflector<'_>, key: &Key, object: &HashedObject) -> Option<Problem> {
    let permissions = Permissions::read(&object.annotations)?;
    if let Some(error) = permissions.error() {
        return Some(Problem::of(Arc::clone(key), &Error::Annotation(error.into())));
    }
    if !permissions.is_automatic() {
        return None;
    }
    if !reflector.options.allows_sources_in(&key.namespace) {
        return Some(not_a_source_namespace(key, &key.namespace));
    }
    if is_credential(object) {
        let cause = "a Secret of its type is not copied automatically";
        return Some(Problem::new(
            Arc::clone(key),
            State::Failing,
            cause,
            "make a direct copy of another type",
        ));
    }
    None
}
