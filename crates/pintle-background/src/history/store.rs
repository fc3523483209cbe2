//! The ring of ConfigMaps in our namespace that holds one role's history.
//!
//! `pintle-history-ROLE-N` has a `sequence` number and `entries`, a line of JSON for each. When the page with the highest
//! number is full, the next takes the place of the oldest.

use std::collections::BTreeSet;

use pintle_value::{Gvk, Value};

use super::Action;
use crate::api::Selection;
use crate::{Context, Error, Id};

pub const PREFIX: &str = "pintle-history-";
/// Its value is the role.
pub const LABEL: &str = "background.kyverno.io/history";
/// The chart grants the cleanup role exactly this many names.
const PAGES: u64 = 32;
/// Each write sends a whole page.
const PAGE_BYTES: usize = 64 << 10;
/// How many lines to offer to [`Store::append`]. It is more than a page holds.
pub(super) const MAX_LINES: usize = 512;

/// The actions on a page. A line that cannot be read is left out.
pub fn entries(page: &Value) -> impl Iterator<Item = Action> {
    page["data"]["entries"]
        .text()
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
}

fn sequence(page: &Value) -> u64 {
    page["data"]["sequence"].text().parse().unwrap_or_default()
}

#[derive(Default)]
pub(super) struct Store {
    /// The newest page. It is `None` until it has been read, and null if there is no page.
    newest: Option<Value>,
}

impl Store {
    /// Makes at most one write, and gives those of the lines that are stored now.
    pub(super) async fn append<'a>(&mut self, cx: &Context, lines: &'a [String]) -> Result<BTreeSet<&'a str>, Error> {
        let newest = match self.newest.take() {
            Some(newest) => newest,
            None => read_newest(cx).await?,
        };
        // The answer to our last write may have been lost.
        let before: BTreeSet<_> = newest["data"]["entries"].text().lines().collect();
        let mut stored: BTreeSet<_> = lines
            .iter()
            .map(String::as_str)
            .filter(|line| before.contains(line))
            .collect();
        if !stored.is_empty() {
            self.newest = Some(newest.clone());
            return Ok(stored);
        }

        let mut text = newest["data"]["entries"].text().to_owned();
        let has_room = |text: &str, line: &str| text.is_empty() || text.len() + line.len() < PAGE_BYTES;
        let mut page = newest.clone();
        if newest.is_null() || lines.first().is_some_and(|line| !has_room(&text, line)) {
            page = next_page(cx, sequence(&newest) + 1).await?;
            text.clear();
        }
        for line in lines {
            if !has_room(&text, line) {
                break;
            }
            text.extend([line, "\n"]);
            stored.insert(line);
        }
        page.set(&["data", "entries"], text);
        self.newest = Some(cx.api.put(&page).await?);
        Ok(stored)
    }
}

async fn read_newest(cx: &Context) -> Result<Value, Error> {
    let selection = Selection {
        labels: format!("{LABEL}={}", cx.api.role).into(),
        ..Selection::new(Gvk::new("v1", "ConfigMap"), &cx.options.namespace)
    };
    Ok(cx
        .api
        .list(&selection)
        .await?
        .into_iter()
        .max_by_key(sequence)
        .unwrap_or_default())
}

async fn next_page(cx: &Context, sequence: u64) -> Result<Value, Error> {
    let name = format!("{PREFIX}{}-{}", cx.api.role, sequence % PAGES);
    let id = Id::new("v1", "ConfigMap", &cx.options.namespace, &name);
    let mut page = cx.api.get(&id).await?.unwrap_or_else(|| id.object());
    page.set(&["metadata", "labels", LABEL], cx.api.role);
    page.set(&["data", "sequence"], sequence.to_string());
    Ok(page)
}
