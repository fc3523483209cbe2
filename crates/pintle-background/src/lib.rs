//! Generate and sync, mutate-existing, cleanup, and restarts and copies by annotation.
//!
//! # Invariants
//!
//! 1. **Only `delete` deletes a user's object**, and only with a proof, which takes direct reads of the API server.
//! 2. **Sync is level-triggered.** The reconciler in `sync` is keyed by policy and trigger name, and is not told why it
//!    runs. One pure function decides about each object. Caches only save calls.
//! 3. **A policy deletes only what it owns**: an object whose UID is in its ledger, or whose signed origin shows that
//!    this very policy created this very object. In doubt the object is kept, and the user is told.
//! 4. **An event is stored before its request is answered**, as an UpdateRequest. `events` acts on it only once the API
//!    server shows the write, and deletes it only when its work is done. Work may be repeated; a receipt on the target
//!    keeps it from having a second effect.
//! 5. **Work on one trigger is serial**, and every write to an existing object is conditional on its resourceVersion.
//! 6. **Every write of a user's object** comes after a check of the [`pause`], and is recorded in the [`history`].
//!    Neither that nor the [`status`] is ever read to decide about an object.
//!
//! It is assumed that at most one [`run_background`] and one [`run_cleanup`] run in a cluster, though the writes of a
//! dead one may still land, and that the resourceVersions of one object are numbers that grow.
//!
//! # Flow
//!
//! 1. The webhook's [`Recorder`] stores the events that an admitted request calls for.
//! 2. [`run_background`] gives each policy a worker, and hands it that policy's events.
//! 3. For a confirmed event, mutate-existing rules and generate rules without sync run once. For a rule with sync, the
//!    trigger is handed to the reconciler.
//! 4. The reconciler also runs when a source or a generated object changes, and on every trigger now and then.
//! 5. Beside the workers, `reload` and `reflect` follow annotations. They use the same decision function, and every
//!    restart, theirs or a rule's, passes the scheduler in `restart`.
//!
//! Internal to Pintle: this crate is not a stable API.

mod actor;
mod annotated;
mod api;
mod cache;
mod cleanup;
mod context;
mod delete;
mod drain;
mod error;
mod evaluate;
mod events;
mod existing;
mod generated;
mod hash;
pub mod history;
mod id;
mod keys;
mod leader;
mod notice;
pub mod pause;
mod policy_version;
mod progress;
mod publish;
mod queue;
mod record;
mod reflect;
pub mod rehearsal;
mod reload;
mod restart;
mod retry;
pub mod status;
mod sync;
mod table;
mod worker;

pub use actor::{Actor, Controller};
pub use cleanup::{clean_up_now, run_cleanup, ttl};
pub use context::{Context, Options};
pub use drain::drained;
pub use error::Error;
pub use generated::gitops::is_tracking;
pub use generated::labels::labelled_objects;
pub use id::Id;
pub use leader::{Handover, run_background};
pub use notice::{Attempt, Notice, Observer};
pub use publish::{Report, publisher};
pub use record::{PendingRecords, Recorder};
pub use reflect::ReflectOptions;
pub use reload::{ReloadOptions, Strategy};
pub use restart::Hold;
