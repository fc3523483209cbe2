//! The state machine behind a watch: when to list, when to watch, and how long to wait after a failure.
//!
//! It guarantees that no change is skipped: a watch starts only from the version of one consistent list, or of the last
//! event. It assumes that the consumer has handled one step's events before it asks for the next.
//!
//! 1. `Listing` reads the pages. If the continue token expires, it finishes the list and then lists again.
//! 2. `Connecting` opens a watch from the last version, and `Watching` reads it. When it ends, step 2 repeats.
//! 3. If the server no longer has that version, step 1 repeats.
//! 4. If the role may not watch, `Polling` waits between lists, and a watch is tried again now and then.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use pintle_policy::matcher::ApiType;
use pintle_value::Str;
use tokio::time::{Instant, sleep};

use super::known::KnownObjects;
use super::{Event, Polling};
use crate::backoff::Backoff;
use crate::budget::Reservation;
use crate::client::{Change, Changes, Page};
use crate::{Client, Error, Query};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
/// While a type is not served or we may not read it, which is unlikely to change soon.
const REFUSED_RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
/// How long a refused watch is not tried again. Users often grant a permission just after the policy that needs it.
const WATCH_RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
/// A watch that ends sooner counts as a failure, so that a server which ends them all is not asked in a tight loop.
const SHORTEST_WATCH: Duration = Duration::from_secs(5);
const FAST_POLLING: Duration = Duration::from_millis(20);

enum WatchState {
    /// `token` is empty for the first page. A list whose token has expired is inconsistent: its pages are from different
    /// versions, so no watch can start from it.
    Listing {
        token: Str,
        is_inconsistent: bool,
    },
    /// Between two lists, since the role may not watch.
    Polling,
    Connecting,
    Watching(Changes, Instant),
}

impl WatchState {
    fn first_page() -> Self {
        Self::Listing {
            token: Str::default(),
            is_inconsistent: false,
        }
    }
}

pub(super) struct Watcher {
    client: Client,
    api: ApiType,
    namespace: Str,
    query: Query,
    polling: Polling,
    pub(super) only_polls: bool,
    known: KnownObjects,
    state: WatchState,
    /// The resourceVersion from which the next watch starts.
    version: Str,
    /// The wait before the next call, which is zero while all is well.
    delay: Duration,
    retry: Backoff,
    refused_retry: Backoff,
    watch_retry: Backoff,
    no_watch_before: Instant,
    /// The shorter polling interval, which grows again after each notification of [`Polling::poll_now`].
    fast_polling: Option<Backoff>,
    /// For the page whose events the consumer is working on.
    page_memory: Option<Arc<Reservation>>,
}

impl Watcher {
    pub(super) fn new(client: &Client, api: &ApiType, namespace: &str, query: Query, polling: Polling) -> Self {
        Self {
            client: client.clone(),
            api: api.clone(),
            namespace: namespace.into(),
            query,
            polling,
            only_polls: false,
            known: KnownObjects::new(api),
            state: WatchState::first_page(),
            version: Str::default(),
            delay: Duration::ZERO,
            retry: RETRY,
            refused_retry: REFUSED_RETRY,
            watch_retry: WATCH_RETRY,
            no_watch_before: Instant::now(),
            fast_polling: None,
            page_memory: None,
        }
    }

    /// Takes one step, which may give no event.
    pub(super) async fn next(&mut self) -> Vec<Event> {
        self.page_memory = None;
        if !self.delay.is_zero() {
            sleep(std::mem::take(&mut self.delay)).await;
        }
        let mut events = Vec::new();
        if let Err(error) = self.advance(&mut events).await {
            self.recover(error, &mut events);
        }
        events
    }

    async fn advance(&mut self, events: &mut Vec<Event>) -> Result<(), Error> {
        match &mut self.state {
            WatchState::Listing { token, is_inconsistent } => {
                let token = token.clone();
                let is_inconsistent = *is_inconsistent;
                self.list(&token, is_inconsistent, events).await?;
            }
            WatchState::Polling => {
                self.wait_for_next_poll().await;
                self.state = WatchState::first_page();
            }
            WatchState::Connecting => {
                let changes = self
                    .client
                    .changes(&self.api, &self.namespace, &self.query, &self.version)
                    .await?;
                self.state = WatchState::Watching(changes, Instant::now());
                events.push(self.current());
            }
            WatchState::Watching(changes, since) => match changes.next().await {
                Some(change) => self.apply_change(change?, events),
                None => {
                    if since.elapsed() < SHORTEST_WATCH {
                        self.delay = self.retry.delay();
                    }
                    self.state = WatchState::Connecting;
                    events.push(Event::Lagging);
                }
            },
        }
        Ok(())
    }

    async fn list(&mut self, token: &str, is_inconsistent: bool, events: &mut Vec<Event>) -> Result<(), Error> {
        let page = self.page(token).await?;
        self.page_memory = page.memory;
        self.retry = RETRY;
        self.refused_retry = REFUSED_RETRY;
        if token.is_empty() {
            self.known.begin_list();
        }
        for object in page.items {
            self.known.apply(object, events);
        }
        if !page.next.is_empty() {
            self.state = WatchState::Listing {
                token: page.next,
                is_inconsistent,
            };
            return Ok(());
        }
        self.known.end_list(events);
        self.version = page.resource_version;
        self.state = if self.only_polls || self.version.is_empty() || Instant::now() < self.no_watch_before {
            WatchState::Polling
        } else if is_inconsistent {
            // The next list shows only what changed meanwhile, so even a slow consumer gets through it.
            WatchState::first_page()
        } else {
            WatchState::Connecting
        };
        Ok(())
    }

    /// A role that may not list may still get one object by its name. Such a page has no version.
    async fn page(&mut self, token: &str) -> Result<Page, Error> {
        let Self {
            client,
            api,
            namespace,
            query,
            ..
        } = self;
        let is_addressable = !api.namespaced || !namespace.is_empty();
        match (client.page(api, namespace, query, token).await, query.name()) {
            (Err(error), Some(name)) if error.is_forbidden() && is_addressable => {
                let object = match query.metadata_only {
                    true => client.get_metadata(api, namespace, name).await?,
                    false => client.get(api, namespace, name).await?,
                };
                Ok(Page {
                    items: object.into_iter().collect(),
                    ..Page::default()
                })
            }
            (page, _) => page,
        }
    }

    async fn wait_for_next_poll(&mut self) {
        let Polling { interval, poll_now } = &self.polling;
        let pause = self.fast_polling.as_mut().map_or(*interval, Backoff::delay);
        if tokio::time::timeout(pause, poll_now.notified()).await.is_ok() {
            self.fast_polling = Some(Backoff::new(FAST_POLLING, *interval));
        }
    }

    fn apply_change(&mut self, change: Change, events: &mut Vec<Event>) {
        self.retry = RETRY;
        match change {
            Change::Applied(object) => {
                self.version = object.resource_version().into();
                self.known.apply(object, events);
            }
            Change::Deleted(object) => {
                self.version = object.resource_version().into();
                self.known.delete(object, events);
            }
            Change::Bookmark(version) => {
                self.version = version;
                events.push(self.current());
            }
        }
    }

    fn current(&self) -> Event {
        Event::Current(self.version.parse().unwrap_or_default())
    }

    fn recover(&mut self, error: Error, events: &mut Vec<Event>) {
        events.push(Event::Lagging);
        let state = std::mem::replace(&mut self.state, WatchState::first_page());
        let was_listing = matches!(state, WatchState::Listing { .. });
        if let (Error::Expired { token, .. }, true) = (&error, was_listing) {
            self.state = WatchState::Listing {
                token: token.clone(),
                is_inconsistent: true,
            };
            self.delay = self.retry.delay();
            return;
        }
        match error.code() {
            // The version is too old, which is routine.
            Some(410) => {
                self.delay = self.retry.delay();
                return;
            }
            Some(403..=405) if was_listing => self.delay = self.refused_retry.delay(),
            Some(403..=405) => {
                self.no_watch_before = Instant::now() + self.watch_retry.delay();
                self.state = WatchState::Polling;
            }
            // Our version is ahead of the server's, as after a restore from backup, so we list again.
            Some(504) => self.delay = self.retry.delay(),
            _ if error.is_transient() => {
                self.delay = self.retry.delay_after(&error);
                self.state = if was_listing { state } else { WatchState::Connecting };
            }
            _ => self.delay = self.retry.delay(),
        }
        events.push(Event::Failed(error));
    }
}
