//! One row for each object, kept across failovers in ConfigMaps of our namespace.
//!
//! `pintle-table-NAME-XX` holds the rows whose names hash to `XX`. Rows are encrypted, since they may hold the hash of
//! a Secret or a Job's manifest. Rows that cannot be decrypted are lost, so a missing row must mean "leave it alone".

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use pintle_value::{Gvk, Str, Value, format_str, json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::api::Selection;
use crate::delete::discard_unchanged;
use crate::hash::short_hash;
use crate::id::stub;
use crate::retry::{log, persist};
use crate::{Context, Error, Id};

pub(crate) const PREFIX: &str = "pintle-table-";
const LABEL: &str = "background.kyverno.io/table";
const ROWS: &str = "rows";
/// A ConfigMap holds 1 MiB, which is about 1,500 rows.
const SHARDS: u8 = 32;
/// How long changes are gathered before they are written.
const WRITE_BEHIND: Duration = Duration::from_secs(1);

pub(crate) struct Table<T> {
    cx: Context,
    name: &'static str,
    state: Mutex<TableState<T>>,
    /// The stored ConfigMaps by name, without their content. Whoever writes them holds the lock.
    config_maps: tokio::sync::Mutex<BTreeMap<Str, Value>>,
    changed: Notify,
}

struct TableState<T> {
    rows: BTreeMap<Id, (u8, T)>,
    /// The shards that differ from what is stored.
    dirty: BTreeSet<u8>,
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Table<T> {
    pub(crate) async fn load(cx: &Context, name: &'static str) -> Result<Self, Error> {
        let selection = Selection {
            labels: format_str!("{LABEL}={name}"),
            ..Selection::new(Gvk::new("v1", "ConfigMap"), &cx.options.namespace)
        };
        let mut rows = BTreeMap::new();
        let mut config_maps = BTreeMap::new();
        for config_map in cx.api.list(&selection).await? {
            let opened = cx.keyring.keys().await?.open(config_map["data"][ROWS].text());
            match opened.and_then(|opened| json::from_value::<Vec<(Id, T)>>(&opened).ok()) {
                Some(read) => rows.extend(read.into_iter().map(|(id, row)| (id.clone(), (shard_of(&id), row)))),
                None => tracing::warn!(
                    table = config_map.name(),
                    "cannot be read with the key; ignoring its rows"
                ),
            }
            config_maps.insert(config_map.name().into(), stub(&config_map));
        }
        let state = Mutex::new(TableState {
            rows,
            dirty: BTreeSet::new(),
        });
        Ok(Self {
            cx: cx.clone(),
            name,
            state,
            config_maps: config_maps.into(),
            changed: Notify::new(),
        })
    }

    pub(crate) fn get(&self, id: &Id) -> Option<T> {
        self.state.lock().rows.get(id).map(|(_, row)| row.clone())
    }

    pub(crate) fn ids(&self) -> Vec<Id> {
        self.state.lock().rows.keys().cloned().collect()
    }

    pub(crate) fn all(&self) -> Vec<(Id, T)> {
        self.state
            .lock()
            .rows
            .iter()
            .map(|(id, (_, row))| (id.clone(), row.clone()))
            .collect()
    }

    /// `None` removes the row. It is stored within a moment, or by the next [`Table::save`].
    pub(crate) fn set(&self, id: &Id, row: Option<T>) {
        let mut state = self.state.lock();
        if state.rows.get(id).map(|(_, row)| row) == row.as_ref() {
            return;
        }
        let shard = shard_of(id);
        match row {
            Some(row) => state.rows.insert(id.clone(), (shard, row)),
            None => state.rows.remove(id),
        };
        state.dirty.insert(shard);
        self.changed.notify_one();
    }

    /// Never returns.
    pub(crate) async fn write_behind(&self) {
        loop {
            self.changed.notified().await;
            tokio::time::sleep(WRITE_BEHIND).await;
            persist(|| self.save(), log).await;
        }
    }

    /// When it returns `Ok`, every earlier change is stored.
    pub(crate) async fn save(&self) -> Result<(), Error> {
        let mut config_maps = self.config_maps.lock().await;
        let dirty = self.state.lock().dirty.clone();
        let mut result = Ok(());
        for shard in dirty {
            let written = self.write(shard, &mut config_maps).await;
            if written.is_err() {
                self.state.lock().dirty.insert(shard);
            }
            result = result.and(written);
        }
        result
    }

    /// The write is conditional, so that a dead leader's cannot land on top of it.
    async fn write(&self, shard: u8, config_maps: &mut BTreeMap<Str, Value>) -> Result<(), Error> {
        let api = &self.cx.api;
        let name = format_str!("{PREFIX}{}-{shard:02}", self.name);
        let id = Id::new("v1", "ConfigMap", &self.cx.options.namespace, &name);
        let rows = {
            let mut state = self.state.lock();
            state.dirty.remove(&shard);
            let rows = state
                .rows
                .iter()
                .filter(|(_, (of, _))| *of == shard)
                .map(|(id, (_, row))| (id, row));
            json::to_value(&rows.collect::<Vec<_>>()).map_err(|error| Error::Invalid(error.to_string()))?
        };
        // After a failed write, which may have been stored all the same, the ConfigMap is noted as null.
        let known = match config_maps.insert(name.clone(), Value::Null) {
            Some(Value::Null) => api.get(&id).await?.as_ref().map(stub),
            known => known,
        };
        if rows.items().is_empty() {
            if let Some(known) = &known {
                discard_unchanged(&self.cx, known).await?;
            }
            config_maps.remove(&name);
            return Ok(());
        }
        let sealed = self.cx.keyring.keys().await?.seal(&rows);
        let mut object = known.unwrap_or_else(|| id.object());
        object.set(&["metadata", "labels", LABEL], self.name);
        object.set(
            &["data", ROWS],
            sealed.ok_or_else(|| Error::Unavailable(format!("cannot encrypt {id}")))?,
        );
        let stored = api.put(&object).await?;
        config_maps.insert(name, stub(&stored));
        Ok(())
    }
}

fn shard_of(id: &Id) -> u8 {
    u8::from_str_radix(&short_hash::<1>(&id.to_string()), 16).unwrap_or_default() % SHARDS
}
