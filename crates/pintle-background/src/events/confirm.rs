//! Finds out whether a recorded write was stored. After our webhook has admitted it, another webhook, a quota or a
//! conflict may still refuse it.

use std::time::Duration;

use futures::StreamExt;
use jiff::SignedDuration;
use pintle_cluster::Query;
use pintle_cluster::client::Change;
use pintle_engine::Request;
use pintle_policy::Reads;
use pintle_policy::matcher::Operation;
use pintle_value::Value;

use crate::Error;
use crate::api::Api;
use crate::id::last_write_time;
use crate::record::{Record, RequestKind, is_withheld};

/// The API server gives up on a write after 34 s.
pub(super) const CONFIRM_WITHIN: SignedDuration = SignedDuration::from_secs(35);
const HISTORY_TIMEOUT: Duration = Duration::from_secs(5);

/// The trigger, as far as the role can read it.
#[derive(Clone, Debug)]
pub(super) enum LiveTrigger {
    Present(Value),
    Absent,
    Forbidden,
}

impl LiveTrigger {
    pub(super) fn object(&self) -> Option<&Value> {
        match self {
            Self::Present(object) => Some(object),
            _ => None,
        }
    }

    /// The object that the record is about, and not another of its name.
    pub(super) fn of(&self, record: &Record) -> Option<&Value> {
        self.object()
            .filter(|object| record.uid.is_empty() || object.uid() == record.uid)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Confirmation {
    /// The write was stored, or that cannot be checked and it is trusted.
    Stored,
    NotYet,
    /// Another write took its place.
    Refused,
    /// The trigger has gone, or a later event does the same work.
    Obsolete,
    /// The object has changed in some other way, either instead or since. Only its history can tell.
    Overwritten,
}

/// The trigger's other writes of the same phase that are known to have been stored.
pub(super) struct StoredWrites<'a> {
    pub(super) waiting: Vec<&'a Record>,
    pub(super) finished: Vec<&'a Record>,
}

/// Judges a write by the stored object and by the trigger's other writes. `reads` is what the rules read: if that is
/// the user or the old object, two writes may ask for different work.
pub(super) fn confirm(
    record: &Record,
    request: Option<&Request>,
    live: &LiveTrigger,
    others: &StoredWrites<'_>,
    reads: Reads,
) -> Confirmation {
    let Some(request) = request else {
        // Kyverno has asked for a run on an existing object.
        return if live.of(record).is_some() {
            Confirmation::Stored
        } else {
            Confirmation::Obsolete
        };
    };
    let is_trusted = matches!(live, LiveTrigger::Forbidden);
    let all_writes = others.waiting.iter().chain(&others.finished).copied();
    let mut of_object: Vec<_> = all_writes.collect();
    of_object.retain(|other| other.uid == record.uid);

    // Only one write can replace a state. Where none can be checked, any may have been the one.
    let replaces_same_state = |other: &&Record| match record.operation() {
        Some(Operation::Delete) => other.operation() == Some(Operation::Delete),
        Some(Operation::Update) => {
            other.operation() == Some(Operation::Update) && other.replaces() == record.replaces()
        }
        _ => false,
    };
    if record.request_kind == RequestKind::Trigger && !is_trusted && of_object.iter().any(replaces_same_state) {
        return Confirmation::Refused;
    }
    let is_later = |other: &Record| {
        matches!(record.operation(), Some(Operation::Create | Operation::Update))
            && other.subresource() == record.subresource()
            && other.replaces() > record.replaces()
    };
    let supersedes = |other: &Record| {
        let is_same_user = other.username() == record.username();
        is_later(other) && other.rules == record.rules && (is_same_user || !reads.contains(Reads::USER))
    };
    // This write would run on an older state of the trigger than a finished one did.
    if is_trusted && others.finished.iter().any(|other| supersedes(other)) {
        return Confirmation::Obsolete;
    }
    let by_object = if is_trusted {
        Confirmation::Stored
    } else {
        confirm_by_object(record, request, live.of(record))
    };
    let overwrites = |other: &Record| other.changes.overwrite(&record.changes);
    let is_overwritten =
        by_object == Confirmation::Overwritten || of_object.iter().any(|other| is_later(other) && overwrites(other));
    let does_same_work =
        |other: &&Record| supersedes(other) && (overwrites(other) || !reads.contains(Reads::OLD_OBJECT));
    if is_overwritten && of_object.iter().any(does_same_work) {
        Confirmation::Obsolete
    } else if is_overwritten && !is_trusted {
        Confirmation::Overwritten
    } else {
        by_object
    }
}

/// Judges a write by the stored object alone.
pub(super) fn confirm_by_object(record: &Record, request: &Request, live: Option<&Value>) -> Confirmation {
    let stored_if = |holds: bool| {
        if holds {
            Confirmation::Stored
        } else {
            Confirmation::NotYet
        }
    };
    let sent = request.object();
    let old = request.old_object();
    match (request.operation(), record.subresource(), live) {
        (Operation::Delete, ..) | (Operation::Create, "eviction", _) => {
            stored_if(live.is_none_or(Value::is_terminating))
        }
        (Operation::Create, "", _) => stored_if(live.is_some()),
        (Operation::Create, "binding", Some(pod)) => stored_if(pod["spec"]["nodeName"] == sent["target"]["name"]),
        (Operation::Create | Operation::Connect, ..) => Confirmation::Stored,
        // The update that removes the last finalizer leaves nothing to look at.
        (Operation::Update, _, None) if old.is_terminating() && sent["metadata"]["finalizers"].items().is_empty() => {
            Confirmation::Stored
        }
        (Operation::Update, _, None) => Confirmation::Obsolete,
        (Operation::Update, ..) if record.request_kind == RequestKind::Unchanged => Confirmation::Stored,
        (Operation::Update, _, Some(live)) if live.resource_version() == old.resource_version() => Confirmation::NotYet,
        (Operation::Update, _, Some(live)) if is_withheld(sent) || record.changes.are_in(live, sent) => {
            Confirmation::Stored
        }
        (Operation::Update, ..) => Confirmation::Overwritten,
    }
}

/// Compares an update with the state that followed the one it was to replace. `None` if the role may not watch, or the
/// server no longer has that state.
pub(super) async fn confirm_by_history(
    api: &Api,
    record: &Record,
    request: &Request,
) -> Result<Option<Confirmation>, Error> {
    let id = &record.subject;
    let served = api.type_of(id).await?;
    let first = async {
        let query = Query::named(&id.name);
        let version = request.old_object().resource_version();
        let mut changes = api
            .cluster
            .client()
            .changes(&served, &id.namespace, &query, version)
            .await?;
        changes.next().await.transpose()
    };
    let next = match tokio::time::timeout(HISTORY_TIMEOUT, first).await {
        Ok(Ok(Some(Change::Applied(next)))) => next,
        Ok(Err(error)) if !error.is_transient() => return Ok(None),
        _ => {
            return Err(Error::Unavailable(format!(
                "the history of {id} cannot be read just now"
            )));
        }
    };
    let is_in_time = last_write_time(&next).is_none_or(|written| written.duration_since(record.time) <= CONFIRM_WITHIN);
    let has_changes = is_withheld(request.object()) || record.changes.are_in(&next, request.object());
    Ok(Some(if is_in_time && has_changes {
        Confirmation::Stored
    } else {
        Confirmation::Refused
    }))
}
