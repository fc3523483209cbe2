//! The objects under evaluation, for the few policies that look them up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use pintle_files::Source;
use pintle_value::Str;

use crate::{Objects, Types};

/// Reads its files again for each kind that is asked for, so that a run holds in memory only what it looks up.
#[derive(Default)]
pub struct Inputs {
    sources: Vec<Source>,
    by_kind: Mutex<HashMap<Str, Arc<Objects>>>,
}

impl Inputs {
    pub fn new(sources: Vec<Source>) -> Self {
        Self {
            sources,
            by_kind: Mutex::default(),
        }
    }

    /// The first call for a kind costs a scan of all the files, which other threads wait for.
    pub(crate) fn of_kind(&self, kind: &Str, types: &Types) -> Arc<Objects> {
        let mut by_kind = self.by_kind.lock().unwrap_or_else(PoisonError::into_inner);
        let objects = by_kind.entry(kind.clone()).or_insert_with(|| {
            let found = self.sources.iter().flat_map(|source| source.objects_of_kind(kind));
            Arc::new(found.map(|object| types.with_default_namespace(object.value)).collect())
        });
        Arc::clone(objects)
    }
}
