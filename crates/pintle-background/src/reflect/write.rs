//! Writes or deletes a copy, if direct reads lead to the same decision as the caches did.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pintle_engine::Secrecy;
use pintle_value::Value;
use tokio::sync::OnceCell;

use super::decision::CopyState;
use super::permissions::Permissions;
use super::{Reflector, copy};
use crate::annotated::{HashedObject, Reconciled};
use crate::delete::{self, Proof};
use crate::history::{Attribution, Verb};
use crate::id::slim;
use crate::status::{Problem, State};
use crate::sync::decide::{Action, Write};
use crate::{Error, Id};

/// A source with its data, or `None` if it does not exist.
type SourceRead = OnceCell<Option<(Value, HashedObject)>>;

/// The reads of sources that are in use, by the cached resourceVersion. The copies of one fan-out share a read, and the
/// data is dropped with the last of them.
#[derive(Default)]
pub(super) struct SharedReads(Mutex<BTreeMap<(Id, u64), Weak<SourceRead>>>);

impl SharedReads {
    fn get(&self, source: &Id, revision: u64) -> Arc<SourceRead> {
        let mut reads = self.0.lock();
        reads.retain(|_, read| read.strong_count() > 0);
        let slot = reads.entry((source.clone(), revision)).or_default();
        let read = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&read);
        read
    }
}

pub(super) async fn create_or_update(reflector: &Reflector<'_>, cached: CopyState<'_>) -> Result<Reconciled, Error> {
    let api = &reflector.cx.api;
    reflector.cx.pauses().check(&reflector.queue.actor)?;
    let cached_source = cached.source.ok_or_else(|| stale(cached.source_id))?;
    if let Some(delay) = reflector.synced.repair_delay(cached.copy, cached_source)
        && !delay.is_zero()
    {
        let cause = "something else keeps changing it, so its repairs are slowed down";
        let remedy = "stop the other writer, which its managedFields name";
        let problem = Problem::new(Arc::clone(cached.copy), State::Pending, cause, remedy);
        return Ok(Reconciled {
            requeue_after: Some(delay),
            ..Reconciled::with_problem(problem)
        });
    }

    let shared = reflector.reads.get(cached.source_id, cached_source.revision);
    let read_source = async || {
        let source = api.get(cached.source_id).await?;
        Ok::<_, Error>(source.map(|source| (source.clone(), HashedObject::of(&source))))
    };
    let Some((source, hashed_source)) = shared.get_or_try_init(read_source).await? else {
        return Err(stale(cached.source_id));
    };
    // The cache may lack a label that was set to keep this very data out of the namespace.
    let mut namespace = cached.namespace.clone();
    if Permissions::read(source.annotations()).is_some_and(|permissions| permissions.reads_labels()) {
        namespace = api.get(&namespace_of(cached.copy)).await?.unwrap_or_default();
    }
    let state = CopyState {
        source: Some(hashed_source),
        namespace: &namespace,
        ..cached
    };

    // A new copy needs no read, since its creation fails if the name is taken.
    if state.live.is_none() && !reflector.synced.contains(state.copy) {
        match write_if_wanted(reflector, state, source, None).await {
            Err(error) if error.is_race() => {}
            done => return done,
        }
    }
    let live = api.get(state.copy).await?.map(slim);
    let hashed_live = live.as_ref().map(HashedObject::of);
    write_if_wanted(
        reflector,
        CopyState {
            live: hashed_live.as_ref(),
            ..state
        },
        source,
        live,
    )
    .await
}

/// `source` and `live` are the objects whose hashes `state` holds.
async fn write_if_wanted(
    reflector: &Reflector<'_>,
    state: CopyState<'_>,
    source: &Value,
    live: Option<Value>,
) -> Result<Reconciled, Error> {
    let cx = reflector.cx;
    let hashed_source = state.source.ok_or_else(|| stale(state.source_id))?;
    let (verb, base) = match (state.decide(reflector), live) {
        (Action::Write(Write::Create), _) => (Verb::Created, copy::empty(state.copy, source)),
        (Action::Write(Write::Update), Some(live)) => (Verb::Updated, live),
        (Action::Write(_) | Action::Delete, _) => return Err(stale(state.copy)),
        (action, _) => return Ok(state.finish_without_write(reflector, action)),
    };
    let desired = copy::desired(base, source, hashed_source, state.is_automatic(), cx.api.now());
    cx.pauses().check(&reflector.queue.actor)?;
    let stored = match cx.api.put(&desired).await {
        Ok(stored) => stored,
        Err(error) if error.is(pintle_cluster::Error::is_namespace_terminating) => return Ok(Reconciled::default()),
        Err(error) => return Err(without_data(error, &desired)),
    };

    let is_repair = reflector.synced.repair_delay(state.copy, hashed_source).is_some();
    let (verb, reason) = match state.live {
        None if is_repair => (Verb::Repaired, "it had been deleted"),
        Some(_) if is_repair => (Verb::Repaired, "it had been edited"),
        _ => (verb, ""),
    };
    let keys = state
        .live
        .map(|live| hashed_source.changed_keys(live))
        .unwrap_or_default();
    cx.history_writer().record(
        verb,
        &stored,
        Attribution {
            keys,
            ..attribution(reflector, state.source_id, reason)
        },
    );
    reflector
        .synced
        .record(&state, &HashedObject::of(&stored), hashed_source, is_repair);
    Ok(Reconciled::managed())
}

/// Also deletes a copy that cannot be updated in place. The watch event of the deletion has it created again.
pub(super) async fn delete(reflector: &Reflector<'_>, cached: CopyState<'_>) -> Result<Reconciled, Error> {
    let cx = reflector.cx;
    cx.pauses().check(&reflector.queue.actor)?;
    // The source is read last, so that it is at least as new as the copy.
    let live = delete::read(&cx.api, cached.copy)
        .await?
        .transpose()
        .ok_or_else(|| stale(cached.copy))?;
    let namespace = delete::read(&cx.api, &namespace_of(cached.copy)).await?;
    let source = delete::read(&cx.api, cached.source_id).await?;
    let hashed_live = HashedObject::of(&live);
    let hashed_source = source.as_ref().map(HashedObject::of);
    let state = CopyState {
        source: hashed_source.as_ref(),
        live: Some(&hashed_live),
        namespace: namespace.as_ref().unwrap_or(Value::NULL),
        ..cached
    };
    let reason = match (state.decide(reflector), source.as_ref().zip(state.source)) {
        (Action::Delete, None) => "its source was deleted",
        (Action::Delete, Some(_)) => "its source no longer asks for it",
        (Action::Write(Write::Replace), Some((source, hashed))) => {
            let desired = copy::desired(copy::empty(state.copy, source), source, hashed, true, cx.api.now());
            cx.api
                .check_recreation(&desired)
                .await
                .map_err(|error| without_data(error, &desired))?;
            "it cannot be updated in place, and is created again"
        }
        // The caches are behind, and the watch event that they lack will bring another reconcile.
        _ => return Err(stale(state.copy)),
    };
    let proof = Proof::by_source(&live, &source, attribution(reflector, state.source_id, reason));
    delete::delete(cx, proof, None).await?;
    Ok(Reconciled::default())
}

/// A webhook or an admission policy may quote the Secret that it refuses. The error is kept until the next retry, so it
/// is not given the [`Secrecy`] itself, which holds the data.
fn without_data(mut error: Error, written: &Value) -> Error {
    if let Error::Call(call) = &mut error {
        call.answer = Secrecy::of_object(written).mask_refusal(&call.answer);
    }
    error
}

fn attribution(reflector: &Reflector<'_>, source: &Id, reason: &str) -> Attribution {
    Attribution {
        source: Some(source.clone()),
        reason: reason.into(),
        ..Attribution::new(reflector.queue.actor.clone())
    }
}

fn namespace_of(copy: &Id) -> Id {
    Id::new("v1", "Namespace", "", &copy.namespace)
}

fn stale(id: &Id) -> Error {
    Error::Stale(id.to_string())
}
