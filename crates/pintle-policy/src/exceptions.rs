//! Collections of exceptions that are cheap to copy and to change.
//!
//! A copy shares its structure with the original, so adding or removing one exception takes time logarithmic in the
//! number of the others, and leaves earlier snapshots as they were.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use foldhash::fast::{FixedState, RandomState};
use pintle_value::Str;
use rpds::{HashTrieMapSync, RedBlackTreeSetSync};

use crate::cel::SLOTS;
use crate::{Address, Exception, Guard, Reads, addresses};

/// An exception that names more pairs of a namespace and a name is indexed by its namespaces alone.
const MAX_PAIRS: usize = 64;

/// An exception with the key that orders and identifies it: a position, then its namespace, name and API group.
#[derive(Debug)]
pub(crate) struct Ordered {
    key: (usize, Str, Str, Str),
    pub(crate) exception: Arc<Exception>,
}

impl Ordered {
    pub(crate) fn new(position: usize, exception: Arc<Exception>) -> Arc<Self> {
        let source = &exception.source;
        let key = (
            position,
            source.namespace().into(),
            source.name().into(),
            source.gvk().group,
        );
        Arc::new(Self { key, exception })
    }
}

impl PartialEq for Ordered {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Ordered {}

impl PartialOrd for Ordered {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Ordered {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

type Members = RedBlackTreeSetSync<Arc<Ordered>>;

/// Exceptions in order. The slice is built when it is first asked for.
#[derive(Clone, Debug, Default)]
pub(crate) struct List {
    members: Members,
    slice: OnceLock<Arc<[Arc<Exception>]>>,
}

impl List {
    pub(crate) fn insert(&mut self, member: &Arc<Ordered>) {
        self.members.insert_mut(Arc::clone(member));
        self.slice.take();
    }

    pub(crate) fn remove(&mut self, member: &Arc<Ordered>) {
        self.members.remove_mut(member);
        self.slice.take();
    }

    pub(crate) fn as_slice(&self) -> &[Arc<Exception>] {
        self.slice.get_or_init(|| {
            self.members
                .iter()
                .map(|member| Arc::clone(&member.exception))
                .collect()
        })
    }
}

/// Groups of exceptions, each under a key. An exception may be in several.
#[derive(Clone, Debug)]
pub(crate) struct Groups<K: Eq + Hash>(HashTrieMapSync<K, Members, RandomState>);

impl<K: Eq + Hash> Default for Groups<K> {
    fn default() -> Self {
        Self(HashTrieMapSync::default())
    }
}

impl<K: Clone + Eq + Hash> Groups<K> {
    pub(crate) fn insert(&mut self, key: K, member: &Arc<Ordered>) {
        let mut group = self.0.get(&key).cloned().unwrap_or_default();
        group.insert_mut(Arc::clone(member));
        self.0.insert_mut(key, group);
    }

    pub(crate) fn remove(&mut self, key: &K, member: &Arc<Ordered>) {
        let Some(group) = self.0.get_mut(key) else { return };
        group.remove_mut(member);
        if group.is_empty() {
            self.0.remove_mut(key);
        }
    }

    /// The members of these groups, once each and in order.
    pub(crate) fn members(&self, keys: impl IntoIterator<Item = K>) -> Vec<&Arc<Ordered>> {
        let mut members: Vec<_> = keys.into_iter().filter_map(|key| self.0.get(&key)).flatten().collect();
        members.sort();
        members.dedup_by(|left, right| Arc::ptr_eq(left, right));
        members
    }
}

/// The exceptions of one rule, in order, indexed so that those for other namespaces and names cost a request nothing.
/// Cloning takes constant time.
#[derive(Clone, Debug, Default)]
pub struct Exceptions(Option<Arc<Index>>);

#[derive(Clone, Debug, Default)]
struct Index {
    all: List,
    /// Keyed by [`address_key`].
    by_address: Groups<u64>,
    /// How many of the exceptions have each combination of reads.
    reads: Vec<(Reads, usize)>,
}

impl Exceptions {
    pub(crate) fn insert(&mut self, member: &Arc<Ordered>) {
        let index = Arc::make_mut(self.0.get_or_insert_default());
        index.all.insert(member);
        for key in address_keys(&member.exception) {
            index.by_address.insert(key, member);
        }
        let reads = reads_of(&member.exception);
        match index.reads.iter_mut().find(|(known, _)| *known == reads) {
            Some((_, count)) => *count += 1,
            None => index.reads.push((reads, 1)),
        }
    }

    /// The member must have been inserted.
    pub(crate) fn remove(&mut self, member: &Arc<Ordered>) {
        let Some(index) = self.0.as_mut().map(Arc::make_mut) else {
            return;
        };
        index.all.remove(member);
        for key in address_keys(&member.exception) {
            index.by_address.remove(&key, member);
        }
        let reads = reads_of(&member.exception);
        if let Some((_, count)) = index.reads.iter_mut().find(|(known, _)| *known == reads) {
            *count -= 1;
        }
        index.reads.retain(|(_, count)| *count > 0);
        if index.reads.is_empty() {
            self.0 = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// What the exceptions and their matchers read.
    pub(crate) fn reads(&self) -> Reads {
        self.0
            .iter()
            .flat_map(|index| &index.reads)
            .map(|(reads, _)| *reads)
            .collect()
    }

    /// Those that may hold at an address, in order; all of them if it is not known.
    pub fn candidates(&self, address: Option<Address<'_>>) -> impl Iterator<Item = &Arc<Exception>> + use<'_> {
        let found: Vec<_> = match (&self.0, address) {
            (Some(index), Some(Address { namespace, name })) => {
                let keys = [
                    address_key(Some(namespace), Some(name)),
                    address_key(Some(namespace), None),
                    address_key(None, Some(name)),
                    address_key(None, None),
                ];
                index
                    .by_address
                    .members(keys)
                    .into_iter()
                    .map(|member| &member.exception)
                    .collect()
            }
            _ => self.iter().collect(),
        };
        found.into_iter()
    }
}

/// The first use after a change takes time linear in the number of exceptions.
impl Deref for Exceptions {
    type Target = [Arc<Exception>];

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().map_or(&[], |index| index.all.as_slice())
    }
}

fn reads_of(exception: &Exception) -> Reads {
    exception.reads | exception.matcher.reads()
}

/// `None` stands for any. Two addresses with the same hash only make an exception be tried in vain.
fn address_key(namespace: Option<&str>, name: Option<&str>) -> u64 {
    FixedState::default().hash_one((namespace, name))
}

/// The keys of the addresses at which an exception may hold.
fn address_keys(exception: &Exception) -> Vec<u64> {
    let [namespaces, names] = match &exception.guard {
        Some(Guard::Cel(guard)) => ["namespace", "name"].map(|field| {
            let mut conditions = guard.conditions.iter();
            conditions.find_map(|condition| pintle_cel::required_texts(condition, SLOTS.object, &["metadata", field]))
        }),
        _ => [
            addresses::namespaces(&exception.matcher),
            addresses::names(&exception.matcher),
        ],
    };
    match (namespaces, names) {
        (Some(namespaces), Some(names)) if namespaces.len() * names.len() <= MAX_PAIRS => namespaces
            .iter()
            .flat_map(|namespace| names.iter().map(|name| address_key(Some(namespace), Some(name))))
            .collect(),
        (Some(namespaces), _) => namespaces
            .iter()
            .map(|namespace| address_key(Some(namespace), None))
            .collect(),
        (None, Some(names)) => names.iter().map(|name| address_key(None, Some(name))).collect(),
        (None, None) => vec![address_key(None, None)],
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::{Str, Value, json};

    use super::*;

    fn exception(api_version: &str, name: &str, spec: &Value) -> Arc<Exception> {
        let head = json!({ "name": name });
        let document = json!({ "apiVersion": api_version, "kind": "PolicyException", "metadata": head, "spec": spec });
        Arc::new(Exception::compile(&document).filter(|it| it.guard.is_some()).unwrap())
    }

    fn indexed(all: Vec<Arc<Exception>>) -> Exceptions {
        let mut exceptions = Exceptions::default();
        for (position, exception) in all.into_iter().enumerate() {
            exceptions.insert(&Ordered::new(position, exception));
        }
        exceptions
    }

    fn candidates(exceptions: &Exceptions, namespace: &str, name: &str) -> Vec<Str> {
        exceptions
            .candidates(Some(Address { namespace, name }))
            .map(|it| it.key())
            .collect()
    }

    #[test]
    fn only_exceptions_that_may_match_are_candidates() {
        let matching = |name: &str, alternatives: Value| {
            let any: Vec<_> = alternatives
                .items()
                .iter()
                .map(|it| json!({ "resources": it }))
                .collect();
            let spec = json!({ "exceptions": [{ "policyName": "p", "ruleNames": ["r"] }], "match": { "any": any } });
            exception("kyverno.io/v2", name, &spec)
        };
        let pods = |namespaces: &[&str]| json!({ "kinds": ["Pod"], "namespaces": namespaces });
        let exceptions = indexed(vec![
            matching("named", json!([{ "kinds": ["Pod"], "names": ["web"] }])),
            matching("shop", json!([pods(&["shop"]), pods(&["shop", "b"])])),
            matching("pattern", json!([pods(&["a", "s*"])])),
            matching("either", json!([pods(&["a"]), { "kinds": ["Job"] }])),
            matching(
                "both",
                json!([{ "kinds": ["Pod"], "namespaces": ["shop", "other"], "names": ["web"] }]),
            ),
        ]);
        assert_eq!(
            candidates(&exceptions, "shop", "web"),
            ["named", "shop", "pattern", "either", "both"]
        );
        assert_eq!(candidates(&exceptions, "other", "db"), ["pattern", "either"]);
        assert_eq!(exceptions.candidates(None).count(), 5);
    }

    #[test]
    fn conditions_that_spell_out_a_name_or_namespace_are_indexed() {
        let when = |(name, expression): (&str, &str)| {
            let conditions = json!([{ "name": "when", "expression": expression }]);
            let spec =
                json!({ "policyRefs": [{ "kind": "ValidatingPolicy", "name": "p" }], "matchConditions": conditions });
            exception("policies.kyverno.io/v1", name, &spec)
        };
        let all = [
            ("named", "'web' == object.metadata.name && has(object.spec)"),
            (
                "listed",
                "object.metadata.namespace in ['a', 'shop'] || object.metadata.namespace == 'b'",
            ),
            ("either", "object.metadata.name == 'x' || has(object.spec)"),
            ("negated", "object.metadata.name != 'web'"),
            ("old", "oldObject.metadata.name == 'web'"),
        ];
        let exceptions = indexed(all.map(when).into());
        assert_eq!(candidates(&exceptions, "shop", "web"), all.map(|(name, _)| name));
        assert_eq!(candidates(&exceptions, "other", "db"), ["either", "negated", "old"]);
    }
}
