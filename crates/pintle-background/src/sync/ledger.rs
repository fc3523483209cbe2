//! The ConfigMaps in our namespace that keep a policy's [`Rules`] and [`Inventory`] across restarts.
//!
//! `pintle-ledger-HASH` holds the rules, and is written before the first object of each kind. `pintle-ledger-HASH-P-N`
//! holds part `N` of page `P` of the inventory. Pages are written behind the work, except that they are brought up to
//! date before an event is finished and before an object is deleted. What a crash loses of them is found again in the
//! origins of the objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use pintle_policy::Kind;
use pintle_value::{Gvk, Str, Value, format_str, json};
use serde::{Deserialize, Serialize};

use super::inventory::{Enrollment, Inventory, Ownership};
use super::rules::Rules;
use crate::api::Selection;
use crate::delete::discard;
use crate::id::stub;
use crate::plan::{Plan, short_hash};
use crate::queue::Key;
use crate::{Context, Error, Id};

pub(crate) const PREFIX: &str = "pintle-ledger-";
const LABEL: &str = "generate.kyverno.io/ledger";
const RULES: &str = "copies";
const ROWS: &str = "triggers";
/// With these, a part stays below the 1 MiB that a ConfigMap may hold.
const CLAIMS_IN_A_ROW: usize = 250;
const PART_BYTES: usize = 400 << 10;

/// One line of a part: an enrollment, with some of its claims.
#[derive(Serialize, Deserialize)]
struct Row {
    trigger: Key,
    #[serde(flatten)]
    enrollment: Enrollment,
    /// One for each claim.
    owned: Vec<Option<Ownership>>,
}

/// What is stored for one policy.
#[derive(Default)]
pub(crate) struct Stored {
    pub(super) rules: Rules,
    pub(super) inventory: Inventory,
    /// The ConfigMaps by name, without their content.
    pub(super) config_maps: BTreeMap<Str, Value>,
}

/// Reads the ledgers of all policies, whether or not those still exist.
pub(crate) async fn load(cx: &Context) -> Result<BTreeMap<pintle_policy::Id, Stored>, Error> {
    let selection = Selection {
        labels: LABEL.into(),
        ..Selection::new(Gvk::new("v1", "ConfigMap"), &cx.options.namespace)
    };
    let mut ledgers: BTreeMap<_, Stored> = BTreeMap::new();
    for config_map in cx.api.list(&selection).await? {
        let owner = serde_json::from_str(config_map["data"]["policy"].text()).ok();
        let Some(Id {
            kind, namespace, name, ..
        }) = owner
        else {
            continue;
        };
        let Some(kind) = Kind::named(&kind) else { continue };
        if let Err(error) = ledgers
            .entry(pintle_policy::Id { kind, namespace, name })
            .or_default()
            .read(&config_map)
        {
            tracing::error!(ledger = config_map.name(), %error, "cannot read a ledger; what it listed is kept");
        }
    }
    Ok(ledgers)
}

impl Stored {
    fn read(&mut self, config_map: &Value) -> Result<(), serde_json::Error> {
        self.config_maps.insert(config_map.name().into(), stub(config_map));
        let Some(page) = page_of(config_map.name()) else {
            self.rules = serde_json::from_str(config_map["data"][RULES].text())?;
            return Ok(());
        };
        for line in config_map["data"][ROWS].text().lines() {
            let Row {
                trigger,
                mut enrollment,
                owned,
            } = serde_json::from_str(line)?;
            let objects: Vec<_> = enrollment
                .claims
                .iter()
                .map(|claim| Arc::clone(&claim.object))
                .collect();
            let mut enrollments = self.inventory.enrollments(&trigger).to_vec();
            let begun = enrollments
                .iter_mut()
                .find(|it| (&it.rule, &it.cause) == (&enrollment.rule, &enrollment.cause));
            match begun {
                Some(begun) => begun.claims.append(&mut enrollment.claims),
                None => enrollments.push(enrollment),
            }
            self.inventory.put_on(page, &trigger, enrollments, 0);
            for (object, ownership) in objects.iter().zip(owned) {
                ownership
                    .into_iter()
                    .for_each(|ownership| self.inventory.own(object, ownership));
            }
        }
        self.inventory.dirty.clear();
        Ok(())
    }
}

fn page_of(name: &str) -> Option<usize> {
    name.strip_prefix(PREFIX)?.split('-').nth(1)?.parse().ok()
}

/// The text of each part of a page.
pub(super) fn parts(inventory: &Inventory, page: usize) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for (trigger, enrollment) in inventory.page(page) {
        let bare = enrollment.claims.is_empty().then_some(&[][..]);
        for claims in enrollment.claims.chunks(CLAIMS_IN_A_ROW).chain(bare) {
            let owned = claims
                .iter()
                .map(|claim| inventory.ownership(&claim.object).cloned())
                .collect();
            let enrollment = Enrollment {
                claims: claims.to_vec(),
                ..enrollment.clone()
            };
            let row = serde_json::to_string(&Row {
                trigger: Arc::clone(trigger),
                enrollment,
                owned,
            })
            .unwrap_or_default();
            match parts.last_mut().filter(|part| part.len() + row.len() < PART_BYTES) {
                Some(part) => part.extend(["\n", &row]),
                None => parts.push(row),
            }
        }
    }
    parts
}

/// Writes one policy's ledger.
pub(super) struct Ledger {
    cx: Context,
    name: Str,
    policy: Id,
    config_maps: BTreeMap<Str, Value>,
    /// As they are stored.
    rules: Rules,
}

impl Ledger {
    pub(super) fn new(cx: &Context, plan: &Plan, rules: &Rules, config_maps: BTreeMap<Str, Value>) -> Self {
        let name = format_str!("{PREFIX}{}", short_hash::<12>(&plan.id.to_string()));
        Self {
            cx: cx.clone(),
            name,
            policy: plan.object(),
            config_maps,
            rules: rules.clone(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.config_maps.is_empty()
    }

    /// Costs a call only if they have changed. With `None`, the ConfigMap is deleted.
    pub(super) async fn store_rules(&mut self, rules: Option<&Rules>) -> Result<(), Error> {
        let name = self.name.clone();
        match rules {
            Some(rules) if *rules == self.rules && self.config_maps.contains_key(&name) => {}
            Some(rules) => {
                self.write(&name, RULES, json!(rules).to_string()).await?;
                self.rules.clone_from(rules);
            }
            None => self.remove(&name).await?,
        }
        Ok(())
    }

    pub(super) async fn store_page(&mut self, page: usize, parts: Vec<String>) -> Result<(), Error> {
        let mut surplus: Vec<_> = self
            .config_maps
            .keys()
            .filter(|name| page_of(name) == Some(page))
            .cloned()
            .collect();
        for (part, text) in parts.into_iter().enumerate() {
            let name = format_str!("{}-{page}-{part}", self.name);
            self.write(&name, ROWS, text).await?;
            surplus.retain(|other| *other != name);
        }
        for name in surplus {
            self.remove(&name).await?;
        }
        Ok(())
    }

    /// The write is conditional, so that a dead leader's cannot land on top of it.
    async fn write(&mut self, name: &Str, key: &str, text: String) -> Result<(), Error> {
        let (api, id) = (
            &self.cx.api,
            Id::new("v1", "ConfigMap", &self.cx.options.namespace, name),
        );
        let mut object = self
            .config_maps
            .entry(name.clone())
            .or_insert_with(|| id.object())
            .clone();
        object.set(&["metadata", "labels", LABEL], "true");
        object.set(&["data", "policy"], json!(self.policy).to_string());
        object.set(&["data", key], text);
        let written = api.put(&object).await;
        let stored = match &written {
            Ok(stored) => stub(stored),
            Err(_) => {
                self.rules = Rules::default();
                api.get(&id).await?.as_ref().map_or_else(|| id.object(), stub)
            }
        };
        self.config_maps.insert(name.clone(), stored);
        written.map(drop)
    }

    async fn remove(&mut self, name: &Str) -> Result<(), Error> {
        if let Some(known) = self.config_maps.get(name) {
            // The answer to its creation may have been lost.
            let stored = if known.uid().is_empty() {
                self.cx.api.get(&Id::of(known)).await?
            } else {
                Some(known.clone())
            };
            if let Some(stored) = stored {
                discard(&self.cx, &stored).await?;
            }
            self.config_maps.remove(name);
        }
        Ok(())
    }
}
