//! Notices when the files that a run has read change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

/// Polling also works on network mounts and in containers' volumes, where change notifications do not arrive.
const INTERVAL: Duration = Duration::from_millis(200);

/// When a file was last changed, and its size. `None` if it is not there.
type ModifiedAndSize = Option<(SystemTime, u64)>;

/// Files and folders, each as it was just before it was first read. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Watched(Arc<Mutex<BTreeMap<PathBuf, ModifiedAndSize>>>);

impl Watched {
    pub(crate) fn add(&self, path: &Path) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(path.to_owned())
            .or_insert_with(|| stamp(path));
    }

    /// Blocks until one of them has been written, made or removed.
    pub fn wait_for_change(&self) {
        let files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while files.iter().all(|(path, before)| stamp(path) == *before) {
            std::thread::sleep(INTERVAL);
        }
    }
}

fn stamp(path: &Path) -> ModifiedAndSize {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}
