//! What carries a client's calls: HTTP, or an API server in memory.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use pintle_engine::world::ApiPath;
use pintle_value::Value;

use super::{Change, Error};

/// The changes that one watch brings. It may end at any time.
pub type Changes = BoxStream<'static, Result<Change, Error>>;

/// The answer to a list, as it arrives. Dropping it abandons the rest.
pub type Listing = BoxStream<'static, Result<Part, Error>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Item(Value),
    /// The list's own `metadata`, which comes last.
    End(Value),
}

/// One API server, under one identity. Rate limits, retries and paging are the client's.
pub trait Transport: Send + Sync {
    /// Makes a call once, and gives the body of the answer.
    fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Value, Error>>;

    /// Opens a list, whose verb is [`Verb::List`].
    fn list<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Listing, Error>> {
        async move {
            let list = self.send(call).await?;
            let items = list["items"].items().iter().cloned().map(Part::Item);
            let parts: Vec<_> = items.chain([Part::End(list["metadata"].clone())]).map(Ok).collect();
            Ok(stream::iter(parts).boxed())
        }
        .boxed()
    }

    /// Opens a watch, whose verb is [`Verb::Watch`].
    fn watch<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Changes, Error>>;

    /// The server's clock, as well as it is known.
    fn now(&self) -> Timestamp;

    /// The namespace of the kubeconfig's context, or of the Pod.
    fn default_namespace(&self) -> &str {
        "default"
    }

    /// For a server in memory, the same identity with answers that are ready when they are first polled. Evaluations
    /// then run on the caller's thread, so that a paused clock can drive them.
    fn immediate(&self) -> Option<Arc<dyn Transport>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    /// A GET of any path.
    Get,
    /// A GET of a collection, in which an item that cannot be read is left out.
    List,
    Watch,
    Create,
    Update,
    /// A JSON merge patch.
    Merge,
    /// A server-side apply.
    Apply,
    Delete,
}

/// The form in which the answer is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Whole,
    /// Only the metadata of each object.
    Metadata,
    /// Aggregated discovery: one document for all groups.
    Discovery,
}

/// One call, which can be sent again.
#[derive(Clone, Debug)]
pub struct Call {
    pub verb: Verb,
    pub path: ApiPath,
    pub form: Form,
    pub body: Option<Value>,
    /// For a call that a policy makes to a path of its choice, the most bytes that the answer may have.
    pub limit: Option<usize>,
}

impl Call {
    pub(super) fn read(verb: Verb, path: ApiPath, form: Form) -> Self {
        Self {
            verb,
            path,
            form,
            body: None,
            limit: None,
        }
    }

    pub(super) fn write(verb: Verb, path: ApiPath, body: &Value) -> Self {
        Self {
            body: Some(body.clone()),
            ..Self::read(verb, path, Form::Whole)
        }
    }
}
