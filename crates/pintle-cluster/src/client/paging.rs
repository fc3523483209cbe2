//! Pages that are bounded in bytes, from a server that counts objects.
//!
//! 1. A page reserves its bytes before it is asked for. It never waits for them: with little left in the pool it is
//!    smaller, so whoever holds one page can always get another.
//! 2. The number of objects to ask for follows from the size that this type's objects had last.
//! 3. The answer is parsed as it arrives. If it outgrows its bytes it is abandoned, and as many objects as did fit are
//!    asked for. Only an answer that has ended gives the token for the next page.
//!
//! A page therefore holds at most its bytes and one more object, unless the server ignores `limit`.

use std::sync::Arc;

use foldhash::HashMap;
use futures::TryStreamExt;
use parking_lot::Mutex;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;

use super::lists::typed;
use super::{Call, Client, Error, Listing, Page, Part, Query, Verb};
use crate::budget::Pool;

const MAX_OBJECTS: u32 = 250;
const MAX_BYTES: usize = 4 << 20;
/// What a page may take when the pool is used up.
const MIN_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub(super) struct Paging {
    pub(super) pool: Pool,
    /// The bytes to expect of one object, by its type and by whether only its metadata is read.
    object_sizes: Arc<Mutex<HashMap<(ApiType, bool), usize>>>,
}

/// What was read of one answer.
#[derive(Default)]
struct Received {
    items: Vec<Value>,
    bytes: usize,
    /// `None` if the answer was abandoned.
    metadata: Option<Value>,
}

/// Reads one page, with as many objects as should fit in the memory that it can reserve.
pub(super) async fn read_page(
    client: &Client,
    api: &ApiType,
    namespace: &str,
    query: &Query,
    token: &str,
) -> Result<Page, Error> {
    let Paging { pool, object_sizes } = &client.paging;
    let mut memory = [MAX_BYTES, MAX_BYTES / 4]
        .into_iter()
        .find_map(|bytes| pool.reserve(bytes));
    let allowed = memory.as_ref().map_or(MIN_BYTES, |memory| memory.bytes());
    let key = (api.clone(), query.metadata_only);
    let expected = object_sizes.lock().get(&key).copied().unwrap_or_default();
    // A quarter is left for objects that are larger than the last ones.
    let fitting = (allowed * 3 / 4).checked_div(expected).unwrap_or(usize::MAX);
    let mut limit = fitting.min(query.page_size.unwrap_or(MAX_OBJECTS) as usize).max(1);
    loop {
        client.count("list", api, namespace);
        let path = query
            .path(api, namespace)?
            .with("limit", &limit.to_string())
            .with("continue", token);
        let call = Call::read(Verb::List, path, query.form());
        let listing = client.with_retries(|| client.transport.list(&call)).await?;
        let Received { items, bytes, metadata } = receive(listing, api, limit, allowed).await?;
        if let Some(average) = bytes.checked_div(items.len()) {
            // Large objects come in runs, so a few small ones only halve what is expected.
            object_sizes.lock().insert(key.clone(), average.max(expected / 2));
        }
        let Some(metadata) = metadata else {
            limit = items.len();
            continue;
        };
        if let Some(memory) = &mut memory {
            memory.resize(bytes);
        }
        let [resource_version, next] = ["resourceVersion", "continue"].map(|key| metadata[key].text().into());
        return Ok(Page {
            items,
            resource_version,
            next,
            memory: memory.map(Arc::new),
        });
    }
}

async fn receive(mut listing: Listing, api: &ApiType, limit: usize, allowed: usize) -> Result<Received, Error> {
    let mut received = Received::default();
    while let Some(part) = listing.try_next().await? {
        match part {
            // A server that sends more than `limit` objects ignores it, so asking for fewer would not help.
            Part::Item(_) if received.bytes > allowed && received.items.len() < limit => return Ok(received),
            Part::Item(item) => {
                received.bytes += item.footprint();
                received.items.push(typed(item, api));
            }
            Part::End(metadata) => received.metadata = Some(metadata),
        }
    }
    match received.metadata {
        Some(_) => Ok(received),
        None => Err(Error::Transport("the list was cut short".into())),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::BoxFuture;
    use jiff::Timestamp;
    use pintle_value::json;

    use super::*;
    use crate::client::{Changes, Transport};
    use crate::types;

    /// Serves objects of these sizes, and notes each `limit`.
    struct Server {
        items: Vec<Value>,
        pages: bool,
        limits: Mutex<Vec<usize>>,
    }

    impl Transport for Server {
        fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Value, Error>> {
            let number = |name| {
                call.path
                    .parameter(name)
                    .map_or(0, |text| text.parse::<usize>().unwrap())
            };
            let start = number("continue");
            let limit = number("limit");
            let count = self.items.len();
            self.limits.lock().push(limit);
            let end = if self.pages { count.min(start + limit) } else { count };
            let metadata = json!({"continue": (end < count).then(|| end.to_string())});
            let list = Value::object([
                ("metadata", metadata),
                ("items", self.items[start..end].to_vec().into()),
            ]);
            std::future::ready(Ok(list)).boxed()
        }

        fn watch<'a>(&'a self, _: &'a Call) -> BoxFuture<'a, Result<Changes, Error>> {
            std::future::pending().boxed()
        }

        fn now(&self) -> Timestamp {
            Timestamp::UNIX_EPOCH
        }
    }

    /// The bytes of each page, and the limits that were asked for.
    async fn list(sizes: &[usize], pages: bool, pool: &Pool) -> (Vec<usize>, Vec<usize>) {
        let item = |(index, size): (usize, &usize)| json!({"index": index, "data": "x".repeat(*size)});
        let items = sizes.iter().enumerate().map(item).collect();
        let server = Arc::new(Server {
            items,
            pages,
            limits: Mutex::default(),
        });
        let client = Client::over(server.clone()).paging_within(pool);
        let mut pages = client.pages(&types::config_maps(), "", &Query::default());
        let mut bytes = Vec::new();
        let mut seen = Vec::new();
        while let Some(page) = pages.try_next().await.unwrap() {
            bytes.push(page.items.iter().map(Value::footprint).sum());
            seen.extend(page.items.iter().map(|item| item["index"].as_i64().unwrap() as usize));
        }
        assert_eq!(seen, Vec::from_iter(0..sizes.len()));
        (bytes, server.limits.lock().clone())
    }

    #[tokio::test]
    async fn pages_shrink_for_large_objects_and_grow_again() {
        let sizes = [vec![10; 300], vec![700_000; 40], vec![10; 1500]].concat();
        let (bytes, limits) = list(&sizes, true, &Pool::default()).await;
        assert!(bytes.iter().all(|bytes| *bytes < MAX_BYTES + 710_000), "{bytes:?}");
        assert!(limits.len() <= bytes.len() + 2, "few answers are abandoned: {limits:?}");
        assert_eq!((limits[0], limits[limits.len() - 1]), (250, 250));
    }

    #[tokio::test]
    async fn without_memory_a_list_goes_on_in_small_pages() {
        let (bytes, _) = list(&[50_000; 100], true, &Pool::new(0)).await;
        assert!(bytes.iter().all(|bytes| *bytes < MIN_BYTES + 51_000), "{bytes:?}");
    }

    #[tokio::test]
    async fn a_server_that_does_not_page_is_read_whole() {
        assert_eq!(list(&[700_000; 10], false, &Pool::default()).await.1, [250, 6]);
    }
}
