//! The ConfigMaps in our namespace that keep a policy's [`RuleHistory`] and [`Inventory`] across restarts.
//!
//! `pintle-ledger-HASH` holds the history, and is written before the first object of each kind.
//! `pintle-ledger-HASH-P-N` holds part `N` of page `P` of the inventory, with one row of JSON on each line. A row that
//! holds a name derived from a Secret is encrypted.
//!
//! Pages are written a moment after they change, and also before an UpdateRequest is finished and before an object is
//! deleted. Rows that are lost, in a crash or with the key, are found again from the origins and labels of the objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_policy::Kind;
use pintle_value::{Gvk, Str, Value, format_str, json};
use serde::{Deserialize, Serialize};

use super::inventory::{Claim, Inventory, Ownership, RuleMatch};
use super::rule_history::RuleHistory;
use crate::api::Selection;
use crate::delete::discard_unchanged;
use crate::hash::short_hash;
use crate::id::stub;
use crate::policy_version::PolicyVersion;
use crate::queue::Key;
use crate::{Context, Error, Id};

pub(crate) const PREFIX: &str = "pintle-ledger-";
const LABEL: &str = "generate.kyverno.io/ledger";
const POLICY_KEY: &str = "policy";
const HISTORY_KEY: &str = "copies";
const ROWS_KEY: &str = "triggers";
/// Begins the line of an encrypted row.
const SEALED: &str = "sealed:";
/// With these two limits, a part stays below the 1 MiB that a ConfigMap may hold.
const CLAIMS_IN_A_ROW: usize = 250;
const PART_BYTES: usize = 400 << 10;

/// A rule's match of a trigger, with some of its claims.
#[derive(Serialize, Deserialize)]
pub(super) struct Row {
    trigger: Key,
    #[serde(flatten)]
    rule_match: RuleMatch,
    /// One for each claim.
    owned: Vec<Option<Ownership>>,
}

/// What is stored for one policy.
#[derive(Default)]
pub(crate) struct LoadedLedger {
    pub(super) history: RuleHistory,
    pub(super) inventory: Inventory,
    /// The ConfigMaps by name, without their content.
    pub(super) config_maps: BTreeMap<Str, Value>,
}

/// Reads the ledgers of all policies, whether or not those still exist.
pub(crate) async fn load(cx: &Context) -> Result<BTreeMap<pintle_policy::Id, LoadedLedger>, Error> {
    let selection = Selection {
        labels: LABEL.into(),
        ..Selection::new(Gvk::new("v1", "ConfigMap"), &cx.options.namespace)
    };
    let mut ledgers: BTreeMap<_, LoadedLedger> = BTreeMap::new();
    for config_map in cx.api.list(&selection).await? {
        let Some(policy) = policy_of(&config_map) else { continue };
        let is_whole = ledgers.entry(policy).or_default().read(cx, &config_map).await?;
        if !is_whole {
            tracing::error!(
                ledger = config_map.name(),
                "cannot read all of a ledger; what it listed is kept"
            );
        }
    }
    Ok(ledgers)
}

impl LoadedLedger {
    /// Says whether all of the ConfigMap could be read.
    async fn read(&mut self, cx: &Context, config_map: &Value) -> Result<bool, Error> {
        self.config_maps.insert(config_map.name().into(), stub(config_map));
        let Some(page) = page_of(config_map.name()) else {
            let history = serde_json::from_str(config_map["data"][HISTORY_KEY].text());
            return Ok(history.map(|history| self.history = history).is_ok());
        };
        let mut is_whole = true;
        for line in config_map["data"][ROWS_KEY].text().lines() {
            match decode(cx, line).await? {
                Some(row) => self.add(page, row),
                None => is_whole = false,
            }
        }
        self.inventory.dirty.clear();
        Ok(is_whole)
    }

    fn add(&mut self, page: usize, row: Row) {
        let mut added = row.rule_match;
        let objects: Vec<_> = added.claims.iter().map(|claim| Arc::clone(&claim.object)).collect();
        let mut rule_matches = self.inventory.rule_matches(&row.trigger).to_vec();
        match rule_matches
            .iter_mut()
            .find(|it| it.rule == added.rule && it.cause == added.cause)
        {
            Some(continued) => continued.claims.append(&mut added.claims),
            None => rule_matches.push(added),
        }
        self.inventory.put_on(page, &row.trigger, rule_matches, 0);
        for (object, ownership) in objects.iter().zip(row.owned) {
            if let Some(ownership) = ownership {
                self.inventory.own(object, ownership);
            }
        }
    }
}

fn policy_of(config_map: &Value) -> Option<pintle_policy::Id> {
    let id: Id = serde_json::from_str(config_map["data"][POLICY_KEY].text()).ok()?;
    Some(pintle_policy::Id {
        kind: Kind::named(&id.kind)?,
        namespace: id.namespace,
        name: id.name,
    })
}

fn page_of(name: &str) -> Option<usize> {
    name.strip_prefix(PREFIX)?.split('-').nth(1)?.parse().ok()
}

async fn encode(cx: &Context, row: &Row) -> Result<String, Error> {
    let text = serde_json::to_string(row).map_err(|error| Error::Invalid(error.to_string()))?;
    if !row.rule_match.claims.iter().any(|claim| claim.has_secret_name) {
        return Ok(text);
    }
    let sealed = cx.keyring.keys().await?.seal(&Value::from(text));
    let sealed = sealed.ok_or_else(|| Error::Unavailable("cannot encrypt a row of the ledger".into()))?;
    Ok(format!("{SEALED}{sealed}"))
}

/// `None` if the line is damaged, or was encrypted with a key that has been lost.
async fn decode(cx: &Context, line: &str) -> Result<Option<Row>, Error> {
    let Some(sealed) = line.strip_prefix(SEALED) else {
        return Ok(serde_json::from_str(line).ok());
    };
    let opened = cx.keyring.keys().await?.open(sealed);
    Ok(opened.and_then(|text| serde_json::from_str(text.text()).ok()))
}

/// The rows that store one page of the inventory.
pub(super) fn rows(inventory: &Inventory, page: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for (trigger, rule_match) in inventory.page(page) {
        let row = |claims: &[Claim]| Row {
            trigger: Arc::clone(trigger),
            rule_match: rule_match.with_claims(claims.to_vec()),
            owned: claims
                .iter()
                .map(|claim| inventory.ownership(&claim.object).cloned())
                .collect(),
        };
        if rule_match.claims.is_empty() {
            rows.push(row(&[]));
        }
        rows.extend(rule_match.claims.chunks(CLAIMS_IN_A_ROW).map(row));
    }
    rows
}

/// Writes one policy's ledger.
pub(super) struct Ledger {
    cx: Context,
    name: Str,
    policy: Id,
    /// The ConfigMaps by name, without their content. One without a UID is not known to exist.
    config_maps: BTreeMap<Str, Value>,
    /// The history that is stored. It is empty if that is not known.
    history: RuleHistory,
}

impl Ledger {
    pub(super) fn new(
        cx: &Context,
        policy_version: &PolicyVersion,
        history: &RuleHistory,
        config_maps: BTreeMap<Str, Value>,
    ) -> Self {
        Self {
            cx: cx.clone(),
            name: format_str!("{PREFIX}{}", short_hash::<12>(&policy_version.id.to_string())),
            policy: policy_version.object(),
            config_maps,
            history: history.clone(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.config_maps.is_empty()
    }

    /// Costs a call only if the history has changed.
    pub(super) async fn store_history(&mut self, history: &RuleHistory) -> Result<(), Error> {
        let name = self.name.clone();
        if *history != self.history || !self.config_maps.contains_key(&name) {
            self.write(&name, HISTORY_KEY, json!(history).to_string()).await?;
            self.history.clone_from(history);
        }
        Ok(())
    }

    pub(super) async fn remove_history(&mut self) -> Result<(), Error> {
        let name = self.name.clone();
        self.remove(&name).await
    }

    pub(super) async fn store_page(&mut self, page: usize, rows: Vec<Row>) -> Result<(), Error> {
        let mut parts: Vec<String> = Vec::new();
        for row in rows {
            let line = encode(&self.cx, &row).await?;
            match parts.last_mut() {
                Some(part) if part.len() + line.len() < PART_BYTES => part.extend(["\n", &line]),
                _ => parts.push(line),
            }
        }
        let mut surplus: Vec<_> = self.config_maps.keys().cloned().collect();
        surplus.retain(|name| page_of(name) == Some(page));
        for (part, text) in parts.into_iter().enumerate() {
            let name = format_str!("{}-{page}-{part}", self.name);
            self.write(&name, ROWS_KEY, text).await?;
            surplus.retain(|other| *other != name);
        }
        for name in surplus {
            self.remove(&name).await?;
        }
        Ok(())
    }

    /// The write is conditional, so that a dead leader's write cannot land on top of it.
    async fn write(&mut self, name: &Str, key: &str, text: String) -> Result<(), Error> {
        let api = &self.cx.api;
        let id = Id::new("v1", "ConfigMap", &self.cx.options.namespace, name);
        let mut object = self
            .config_maps
            .entry(name.clone())
            .or_insert_with(|| id.object())
            .clone();
        object.set(&["metadata", "labels", LABEL], "true");
        object.set(&["data", POLICY_KEY], json!(self.policy).to_string());
        object.set(&["data", key], text);
        let written = api.put(&object).await;
        let stored = match &written {
            Ok(stored) => stub(stored),
            // The write may have been stored all the same, so the next one needs the current resourceVersion.
            Err(_) => {
                self.history = RuleHistory::default();
                api.get(&id).await?.as_ref().map_or_else(|| id.object(), stub)
            }
        };
        self.config_maps.insert(name.clone(), stored);
        written.map(drop)
    }

    async fn remove(&mut self, name: &Str) -> Result<(), Error> {
        let Some(known) = self.config_maps.get_mut(name) else {
            return Ok(());
        };
        let id = Id::of(known);
        // If this attempt fails, the next one must read the ConfigMap.
        let known = std::mem::replace(known, id.object());
        let stored = if known.uid().is_empty() {
            self.cx.api.get(&id).await?
        } else {
            Some(known)
        };
        if let Some(stored) = stored {
            discard_unchanged(&self.cx, &stored).await?;
        }
        self.config_maps.remove(name);
        Ok(())
    }
}
