//! What must be remembered about a policy that synchronizes, to find its copies after a restart and to clear them up
//! if it is deleted while no leader runs.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest::{SHA256, digest};
use pintle_policy::Kind;
use pintle_value::{Gvk, Str, Value, json};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::api::Api;
use crate::id::{Id, stub};
use crate::plan::{self, Rule};
use crate::store::{Call, Error, Query};

const LABEL: &str = "generate.kyverno.io/ledger";

/// A ConfigMap in our namespace. It is written before the first copy of each kind.
pub(crate) struct Ledger {
    api: Api,
    id: Id,
    policy: Id,
    /// `None` until it has been read, and after a write that failed.
    loaded: Mutex<Option<Loaded>>,
}

struct Loaded {
    stored: Option<Value>,
    page: Page,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Page {
    pub(super) kinds: BTreeSet<Gvk>,
    pub(super) rules: BTreeMap<Str, Upkeep>,
}

/// What becomes of a rule's copies when it is deleted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Upkeep {
    pub(super) definition: Str,
    orphan: Option<bool>,
}

impl Upkeep {
    pub(super) fn of(rule: &Rule) -> Self {
        Self { definition: rule.definition.clone(), orphan: rule.orphan() }
    }

    /// Clones stay unless the policy said otherwise in so many words.
    pub(super) fn deletes(&self, clone: bool) -> bool {
        !self.orphan.unwrap_or(clone)
    }
}

impl Ledger {
    /// How the name of every ledger begins.
    pub(crate) const PREFIX: &str = "pintle-ledger-";

    pub(super) fn new(api: Api, home: &str, policy: &pintle_policy::Id) -> Self {
        let hash = digest(&SHA256, policy.to_string().as_bytes());
        let name =
            format!("{}{}", Self::PREFIX, hash.as_ref().first_chunk::<12>().map(hex::encode).unwrap_or_default());
        Self {
            api,
            id: Id::new("v1", "ConfigMap", home, &name),
            policy: plan::locate(policy),
            loaded: Mutex::default(),
        }
    }

    /// The policies that have a ledger, whether or not they still exist.
    pub(crate) async fn policies(api: &Api, home: &str) -> Result<Vec<pintle_policy::Id>, Error> {
        let query = Query { labels: LABEL.into(), ..Query::new(Gvk::new("v1", "ConfigMap"), home) };
        let (mut pages, mut policies) = (api.pages(&query), Vec::new());
        while let Some(page) = pages.next().await? {
            policies.extend(page.iter().filter_map(|ledger| {
                let Id { kind, namespace, name, .. } = serde_json::from_str(ledger["data"]["policy"].text()).ok()?;
                Some(pintle_policy::Id { kind: Kind::named(&kind)?, namespace, name })
            }));
        }
        Ok(policies)
    }

    pub(super) async fn read(&self) -> Result<Page, Error> {
        let mut read = Page::default();
        self.edit(|page| read.clone_from(page)).await?;
        Ok(read)
    }

    /// Costs a call only if the ledger lacks the rule or the kind.
    pub(super) async fn note(&self, rule: &Rule, kind: &Gvk) -> Result<(), Error> {
        self.edit(|page| {
            page.kinds.insert(kind.clone());
            page.rules.insert(rule.name().clone(), Upkeep::of(rule));
        })
        .await
    }

    /// A ledger that is left without rules is deleted.
    pub(super) async fn edit(&self, edit: impl FnOnce(&mut Page)) -> Result<(), Error> {
        let mut loaded = self.loaded.lock().await;
        let Loaded { stored, page: before } = match loaded.take() {
            Some(loaded) => loaded,
            None => self.fetch().await?,
        };
        let mut page = before.clone();
        edit(&mut page);
        *loaded = Some(match stored {
            Some(stored) if page.rules.is_empty() => {
                self.api.delete(&stored, None).await?;
                Loaded { stored: None, page: Page::default() }
            }
            stored if page == before => Loaded { stored, page },
            stored => Loaded { stored: Some(stub(&self.store(stored, &page).await?)), page },
        });
        Ok(())
    }

    async fn fetch(&self) -> Result<Loaded, Error> {
        let stored = self.api.get(&self.id).await?;
        let page = stored.as_ref().and_then(|stored| serde_json::from_str(stored["data"]["copies"].text()).ok());
        Ok(Loaded { stored: stored.as_ref().map(stub), page: page.unwrap_or_default() })
    }

    async fn store(&self, stored: Option<Value>, page: &Page) -> Result<Value, Error> {
        let mut object = stored.clone().unwrap_or_else(|| self.id.object());
        object.set(&["metadata", "labels", LABEL], "true");
        object.set(&["data", "policy"], json!(self.policy).to_string());
        object.set(&["data", "copies"], json!(page).to_string());
        if stored.is_some() { self.api.replace(&object).await } else { self.api.call(Call::Create(&object)).await }
    }
}
