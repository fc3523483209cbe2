//! The variables that a rule sees, and everything that is evaluated with them.
//!
//! Each `context`, `foreach` element and target adds a layer to a [`Scope`] for as long as its body runs. A layer lives
//! on the call stack, so no variable can leak into the next element or rule.

pub(super) mod conditions;
pub(super) mod inputs;
mod load;
pub(super) mod render;
mod trace;

use std::borrow::Cow;
use std::cell::OnceCell;

use jiff::Timestamp;
use pintle_jmespath::{Budget, Environment, Expression, LoadError};
use pintle_policy::classic::context::Entry;
use pintle_policy::matcher::Operation;
use pintle_value::{Object, Str, Value};

pub(super) use self::conditions::Gated;
use crate::classic::error::Error;
use crate::trace::Tracer;

use crate::classic::run::Run;

/// How many context entries may wait for one another.
pub(in crate::classic) const MAX_LOADING: usize = 50;
/// How many elements the loops of one rule may visit together.
const MAX_ELEMENTS: usize = 1_000_000;

#[derive(Clone, Copy)]
pub(in crate::classic) struct Scope<'a> {
    pub(in crate::classic) run: &'a Run<'a>,
    layer: Option<&'a Layer<'a>>,
    /// Whether the expression is within `{{ }}`. There, `request.object` of a delete is the object being deleted.
    in_braces: bool,
    /// Whether the expression is the `jmesPath` of a look-up, and so reads that look-up's answer.
    on_look_up: bool,
}

pub(in crate::classic) struct Layer<'a> {
    outer: Scope<'a>,
    names: Names<'a>,
}

enum Names<'a> {
    One(&'static str, &'a Value),
    /// Each member of an object.
    Members(&'a Value),
    /// `element` and `elementIndex`, also with the loop's depth after them.
    Element {
        value: &'a Value,
        index: usize,
        depth: usize,
    },
    Context(&'a [Entry], &'a [Slot]),
}

/// A context entry's value once it is loaded; `None` if the user's own value stands in for it.
type Slot = OnceCell<Result<Option<Value>, Error>>;

impl<'a> Scope<'a> {
    pub(in crate::classic) fn new(run: &'a Run<'a>) -> Self {
        Self {
            run,
            layer: None,
            in_braces: false,
            on_look_up: false,
        }
    }

    pub(in crate::classic) fn in_braces(self) -> Self {
        Self {
            in_braces: true,
            ..self
        }
    }

    pub(in crate::classic) fn on_look_up(self) -> Self {
        Self {
            on_look_up: true,
            ..self
        }
    }

    fn within<T>(self, names: Names<'_>, body: impl FnOnce(Scope<'_>) -> T) -> T {
        body(Scope {
            layer: Some(&Layer { outer: self, names }),
            ..self
        })
    }

    pub(in crate::classic) fn with<T>(self, name: &'static str, value: &Value, body: impl FnOnce(Scope<'_>) -> T) -> T {
        self.within(Names::One(name, value), body)
    }

    pub(in crate::classic) fn with_members<T>(self, object: &Value, body: impl FnOnce(Scope<'_>) -> T) -> T {
        self.within(Names::Members(object), body)
    }

    pub(in crate::classic) fn with_element<T>(
        self,
        value: &Value,
        index: usize,
        body: impl FnOnce(Scope<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let visited = self.run.elements.get() + 1;
        self.run.elements.set(visited);
        if visited > MAX_ELEMENTS {
            return Err(Error::Limit(MAX_ELEMENTS, "foreach elements"));
        } else if visited.is_multiple_of(256) {
            self.run.cx.policy_access.world().check_deadline()?;
        }
        let depth = self
            .layers()
            .filter(|layer| matches!(layer.names, Names::Element { .. }))
            .count();
        self.within(Names::Element { value, index, depth }, body)
    }

    pub(in crate::classic) fn with_context<T>(
        self,
        entries: &[Entry],
        body: impl FnOnce(Scope<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if entries.is_empty() {
            return body(self);
        }
        let slots = vec![Slot::new(); entries.len()];
        if !self.run.cx.policy_access.world().options().deferred_loading {
            (0..entries.len()).try_for_each(|index| self.entry(entries, &slots, index).map(drop))?;
        }
        self.within(Names::Context(entries, &slots), body)
    }

    fn layers(self) -> impl Iterator<Item = &'a Layer<'a>> {
        std::iter::successors(self.layer, |layer| layer.outer.layer)
    }

    /// Loads an entry of a context that is declared directly within this scope. It sees only the entries before it.
    fn entry<'s>(self, entries: &[Entry], slots: &'s [Slot], index: usize) -> Result<Option<&'s Value>, Error> {
        let (Some((entry, earlier)), Some(slot)) =
            (entries.get(..=index).and_then(<[_]>::split_last), slots.get(index))
        else {
            return Ok(None);
        };
        let loaded = slot.get_or_init(|| {
            let waiting = self.run.loading.get();
            if waiting >= MAX_LOADING {
                return Err(Error::Limit(MAX_LOADING, "context entries that depend on one another"));
            }
            self.run.loading.set(waiting + 1);
            let load = || self.within(Names::Context(earlier, slots), |scope| load::entry(entry, scope));
            let loaded = trace::entry(self, entry, load);
            self.run.loading.set(waiting);
            loaded.map_err(|cause| Error::Entry(entry.name.clone(), Box::new(cause)))
        });
        loaded.as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    /// If a context entry has this name, runs `body` on it in the scope that it is loaded in.
    pub(in crate::classic) fn with_definition<T>(
        self,
        name: &str,
        body: impl FnOnce(&Entry, Scope<'_>) -> T,
    ) -> Option<T> {
        let (outer, (entry, earlier), slots) = self.layers().find_map(|layer| {
            let Names::Context(entries, slots) = layer.names else {
                return None;
            };
            let index = entries.iter().rposition(|entry| entry.name == name)?;
            Some((layer.outer, entries.get(..=index)?.split_last()?, slots))
        })?;
        Some(outer.within(Names::Context(earlier, slots), |scope| body(entry, scope)))
    }

    /// While an entry is loading, loads the entries that its expression names before the expression runs. A chain of
    /// entries then needs stack for one expression, and not for all of them at once.
    pub(in crate::classic) fn load_ahead(self, expression: &Expression) {
        if self.run.loading.get() == 0 {
            return;
        }
        for path in expression.root_paths() {
            // A failure is remembered, and counts only if the expression does read the name.
            match path.segments.first() {
                Some((name, _)) => drop(self.look_up(name)),
                None => drop(pintle_jmespath::Scope::root(&self)),
            }
        }
    }

    pub(in crate::classic) fn variable(self, name: &str) -> Result<Option<Cow<'a, Value>>, Error> {
        let found = self.look_up(name)?;
        let request = self.run.cx.request;
        if self.in_braces && request.operation() == Operation::Delete && name == "request" {
            let mut review = found.unwrap_or_default().into_owned();
            review.set(&["object"], request.old_object());
            trace::input(self, name, Some(&review));
            return Ok(Some(Cow::Owned(review)));
        }
        trace::input(self, name, found.as_deref());
        Ok(found)
    }

    fn look_up(self, name: &str) -> Result<Option<Cow<'a, Value>>, Error> {
        for Layer { outer, names } in self.layers() {
            match *names {
                Names::One(own, value) if own == name => return Ok(Some(Cow::Borrowed(value))),
                Names::Members(object) if let Some(value) = object.get(name) => return Ok(Some(Cow::Borrowed(value))),
                Names::One(..) | Names::Members(_) => {}
                Names::Element { value, index, depth } => {
                    let is = |stem: &str| {
                        name.strip_prefix(stem)
                            .is_some_and(|rest| rest.is_empty() || rest.parse() == Ok(depth))
                    };
                    if is("element") {
                        return Ok(Some(Cow::Borrowed(value)));
                    } else if is("elementIndex") {
                        return Ok(Some(Cow::Owned(index.into())));
                    }
                }
                Names::Context(entries, slots) => {
                    if let Some(index) = entries.iter().rposition(|entry| entry.name == name)
                        && let Some(value) = outer.entry(entries, slots, index)?
                    {
                        return Ok(Some(Cow::Borrowed(value)));
                    }
                }
            }
        }
        self.run.predefined(name)
    }

    pub(in crate::classic) fn tracer(self) -> Tracer<'a> {
        self.run.cx.trace
    }
}

impl Environment for Scope<'_> {
    fn now(&self) -> Timestamp {
        self.run.cx.policy_access.world().now()
    }

    fn random_seed(&self) -> u64 {
        self.run.cx.policy_access.world().random_seed()
    }

    fn default_registry(&self) -> &str {
        &self.run.cx.policy_access.world().options().default_registry
    }

    fn resolve_host(&self, host: &str) -> Result<Vec<std::net::IpAddr>, LoadError> {
        Ok(self.run.cx.policy_access.world().addresses(host)?)
    }

    /// Only the request may lack a list. If a key is missing from a ConfigMap, a deny list must not count as empty.
    fn is_optional(&self, name: &str) -> bool {
        if name.is_empty() {
            !self.on_look_up
        } else {
            inputs::of_name(*self, name).is_ok_and(|inputs| !inputs.has_look_up)
        }
    }

    fn budget(&self) -> Option<&Budget> {
        Some(&self.run.budget)
    }
}

impl pintle_jmespath::Scope for Scope<'_> {
    fn get(&self, name: &str) -> Result<Option<Cow<'_, Value>>, LoadError> {
        Ok(self.variable(name)?)
    }

    fn root(&self) -> Result<Value, LoadError> {
        let fixed = [
            "request",
            "images",
            "serviceAccountName",
            "serviceAccountNamespace",
            "element",
            "elementIndex",
            "target",
        ];
        let entries = self.layers().flat_map(|layer| match layer.names {
            Names::Context(entries, _) => entries,
            _ => &[],
        });
        let mut root = Object::new();
        for name in fixed
            .map(Str::new_static)
            .into_iter()
            .chain(entries.map(|entry| entry.name.clone()))
        {
            root.extend(self.variable(&name)?.map(|value| (name, value.into_owned())));
        }
        Ok(root.into())
    }
}
