//! Whether an admitted write was stored. Another webhook, or the API server itself, may have refused it after us.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pintle_engine::Request;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{Str, Value};
use tokio::time::{Instant, sleep, sleep_until};

use crate::report::Scope;
use crate::writer::Writer;

/// The API server gives up on a write after 34 s, so one that is not stored by then never will be.
const TIMEOUT: Duration = Duration::from_secs(35);
const FIRST_DELAY: Duration = Duration::from_millis(50);
const DELAY_AFTER_ERROR: Duration = Duration::from_secs(5);
/// A `creationTimestamp` is rounded down to the second, and we know the API server's clock to about a second.
const CLOCK_ERROR: SignedDuration = SignedDuration::from_secs(2);

/// What the live object looks like once a write has been stored.
pub(crate) enum Expected {
    /// The object was read from the API server, so there is nothing to wait for.
    AlreadyStored,
    /// For a create in the mutating phase, when the object has a name and no UID yet.
    CreatedSince(Timestamp),
    /// It has the request's UID.
    Created,
    /// It has the old object's UID, and another resourceVersion.
    UpdatedFrom { uid: Str, version: Str },
}

impl Expected {
    /// `now` is by the API server's clock.
    pub(crate) fn of(request: &Request, now: Timestamp) -> Self {
        match request.operation() {
            Operation::Update => Self::UpdatedFrom {
                uid: request.old_object().uid().into(),
                version: request.old_object().resource_version().into(),
            },
            _ if request.object().uid().is_empty() => Self::CreatedSince(now - CLOCK_ERROR),
            _ => Self::Created,
        }
    }

    /// Gives the object as it is stored, or `None` if the write was not stored or the role may not read the object.
    pub(crate) async fn confirm(
        &self,
        writer: &Writer,
        api: &ApiType,
        scope: Scope,
        submitted: Instant,
    ) -> Option<Scope> {
        if matches!(self, Self::AlreadyStored) {
            return Some(scope);
        }
        let deadline = submitted + TIMEOUT;
        let mut delay = FIRST_DELAY;
        loop {
            sleep_until(deadline.min(Instant::now() + delay)).await;
            let read = writer.client.get_metadata(api, &scope.namespace, &scope.name);
            match writer.paced(read).await {
                Ok(Some(live)) if self.matches(&live, &scope.uid) => return Some(Scope::of(api, &live)),
                Ok(_) if Instant::now() < deadline => delay *= 5,
                Ok(_) => return None,
                Err(error) if error.is_transient() => sleep(DELAY_AFTER_ERROR).await,
                Err(error) => {
                    tracing::debug!(%api, %error, "no report for an object that the reports controller cannot read");
                    return None;
                }
            }
        }
    }

    fn matches(&self, live: &Value, uid: &str) -> bool {
        match self {
            Self::AlreadyStored | Self::Created => live.uid() == uid,
            Self::UpdatedFrom { uid, version } => live.uid() == uid && live.resource_version() != version,
            Self::CreatedSince(time) => {
                let created = live["metadata"]["creationTimestamp"].text().parse::<Timestamp>();
                created.is_ok_and(|created| created >= *time)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn another_object_of_the_same_name_confirms_nothing() {
        let live =
            json!({"metadata": {"uid": "1", "resourceVersion": "7", "creationTimestamp": "2026-01-01T00:00:00Z"}});
        let since = |time: &str| Expected::CreatedSince(time.parse().unwrap());
        let updated_from = |uid: &str, version: &str| Expected::UpdatedFrom {
            uid: uid.into(),
            version: version.into(),
        };
        assert!(Expected::Created.matches(&live, "1"));
        assert!(!Expected::Created.matches(&live, "2"));
        assert!(since("2025-12-31T23:59:59Z").matches(&live, ""));
        assert!(!since("2026-01-02T00:00:00Z").matches(&live, ""));
        assert!(updated_from("1", "6").matches(&live, "1"));
        assert!(!updated_from("1", "7").matches(&live, "1"));
        assert!(!updated_from("deleted", "6").matches(&live, "deleted"));
    }
}
