//! JSON objects.

use std::collections::HashMap;
use std::fmt;

use triomphe::Arc;
use wide::u8x16;

use crate::footprint::{ALLOCATION, of_text};
use crate::json::Unread;
use crate::{Str, Value};

/// Up to this many keys, a scan is faster than hashing.
const SCAN_LIMIT: usize = 32;
/// How many keys have a fingerprint. That many are compared in one instruction.
const FINGERPRINTS: usize = 16;

/// A shared map that keeps its keys in the order of insertion. An empty one allocates nothing.
#[derive(Clone, Default)]
pub struct Object(Option<Arc<Entries>>);

#[derive(Clone, Default)]
struct Entries {
    list: Vec<(Str, Value)>,
    /// One byte for each of the first keys, so that a look-up compares hardly any key but the one that it finds.
    fingerprints: [u8; FINGERPRINTS],
    rare: Option<Box<Rare>>,
}

#[derive(Clone)]
enum Rare {
    /// Positions in the list; present only past `SCAN_LIMIT`, so that large maps are not quadratic to build.
    Index(HashMap<Str, usize, foldhash::fast::RandomState>),
    /// Stands in for the list, which is empty.
    Unread(Unread),
}

/// Never zero, which marks a place without a key.
#[inline(always)]
fn fingerprint(key: &str) -> u8 {
    let (first, last) = match key.as_bytes() {
        [] => (0, 0),
        [only] => (*only, 0),
        [first, .., last] => (*first, *last),
    };
    (first ^ last.rotate_left(3) ^ (key.len() as u8).wrapping_mul(41)) | 0x80
}

impl Entries {
    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        let alike = u8x16::from_array(self.fingerprints).simd_eq(u8x16::splat(fingerprint(key)));
        let mut candidates = alike.to_bitmask();
        while candidates != 0 {
            let position = candidates.trailing_zeros() as usize;
            if self.list.get(position).is_some_and(|(candidate, _)| candidate == key) {
                return Some(position);
            }
            candidates &= candidates - 1;
        }
        if self.list.len() <= FINGERPRINTS {
            return None;
        }
        self.position_past_fingerprints(key)
    }

    #[inline(never)]
    fn position_past_fingerprints(&self, key: &str) -> Option<usize> {
        if let Some(Rare::Index(index)) = self.rare.as_deref() {
            return index.get(key).copied();
        }
        let mut rest = self.list.iter().skip(FINGERPRINTS);
        let position = rest.position(|(candidate, _)| candidate == key)?;
        Some(FINGERPRINTS + position)
    }

    fn insert(&mut self, key: Str, value: Value) -> Option<Value> {
        if let Some((_, slot)) = self.position(&key).and_then(|position| self.list.get_mut(position)) {
            return Some(std::mem::replace(slot, value));
        }
        if let Some(Rare::Index(index)) = self.rare.as_deref_mut() {
            index.insert(key.clone(), self.list.len());
        }
        if let Some(slot) = self.fingerprints.get_mut(self.list.len()) {
            *slot = fingerprint(&key);
        }
        self.list.push((key, value));
        if self.rare.is_none() && self.list.len() > SCAN_LIMIT {
            self.reindex();
        }
        None
    }

    fn reindex(&mut self) {
        self.fingerprints = [0; FINGERPRINTS];
        for (slot, (key, _)) in self.fingerprints.iter_mut().zip(&self.list) {
            *slot = fingerprint(key);
        }
        let positions = self
            .list
            .iter()
            .enumerate()
            .map(|(position, (key, _))| (key.clone(), position));
        self.rare = (self.list.len() > SCAN_LIMIT).then(|| Box::new(Rare::Index(positions.collect())));
    }
}

impl Object {
    /// An empty object that can be borrowed for any lifetime.
    pub const EMPTY: &'static Object = &Object::new();

    pub const fn new() -> Self {
        Self(None)
    }

    /// Like collecting the entries, but keeps their allocation if they are few and distinct.
    #[inline]
    pub(crate) fn from_entries(list: Vec<(Str, Value)>) -> Self {
        if list.is_empty() || list.len() > SCAN_LIMIT {
            return list.into_iter().collect();
        }
        let mut fingerprints = [0; FINGERPRINTS];
        // A bit for each fingerprint so far, less its top bits. Only a key whose bit is set can be a repetition.
        let mut seen = 0_u64;
        for (position, (key, _)) in list.iter().enumerate() {
            let fingerprint = fingerprint(key);
            let bit = 1 << (fingerprint % 64);
            if seen & bit != 0 && list.iter().take(position).any(|(earlier, _)| earlier == key) {
                return list.into_iter().collect();
            }
            seen |= bit;
            if let Some(slot) = fingerprints.get_mut(position) {
                *slot = fingerprint;
            }
        }
        Self(Some(Arc::new(Entries {
            list,
            fingerprints,
            rare: None,
        })))
    }

    pub(crate) fn unread(text: Unread) -> Self {
        Self(Some(Arc::new(Entries {
            rare: Some(Box::new(Rare::Unread(text))),
            ..Entries::default()
        })))
    }

    #[inline]
    fn entries(&self) -> Option<&Arc<Entries>> {
        let entries = self.0.as_ref()?;
        match entries.rare.as_deref() {
            Some(Rare::Unread(text)) => text.read().0.as_ref(),
            _ => Some(entries),
        }
    }

    /// See [`Value::footprint`].
    pub(crate) fn footprint(&self) -> usize {
        let Some(entries) = &self.0 else { return 0 };
        let rare = match entries.rare.as_deref() {
            Some(Rare::Index(index)) => index.capacity() * size_of::<(Str, usize)>(),
            Some(Rare::Unread(text)) => size_of::<Rare>() + text.len(),
            None => 0,
        };
        let members = entries.list.iter().map(|(key, value)| of_text(key) + value.footprint());
        ALLOCATION + rare + size_of_val(entries.list.as_slice()) + members.sum::<usize>()
    }

    /// The entries in order, for access by position.
    #[inline]
    pub fn as_slice(&self) -> &[(Str, Value)] {
        self.entries().map_or(&[], |entries| &entries.list)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.as_slice().is_empty()
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Value> {
        let entries = self.entries()?;
        entries.list.get(entries.position(key)?).map(|(_, value)| value)
    }

    #[inline]
    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Str, &Value)> + ExactSizeIterator + Clone {
        self.into_iter()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Str> + ExactSizeIterator + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + ExactSizeIterator + Clone {
        self.iter().map(|(_, value)| value)
    }

    /// Copies one level if the object is shared, as every write does.
    fn make_mut(&mut self) -> &mut Entries {
        if self
            .0
            .as_ref()
            .is_some_and(|entries| matches!(entries.rare.as_deref(), Some(Rare::Unread(_))))
        {
            self.0 = self.entries().cloned();
        }
        Arc::make_mut(self.0.get_or_insert_default())
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        let position = self.entries()?.position(key)?;
        self.make_mut().list.get_mut(position).map(|(_, value)| value)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Str, &mut Value)> {
        self.make_mut().list.iter_mut().map(|(key, value)| (&*key, value))
    }

    /// Sets a member and gives the value that it replaced. A key that is already there keeps its place.
    pub fn insert(&mut self, key: impl Into<Str>, value: impl Into<Value>) -> Option<Value> {
        self.make_mut().insert(key.into(), value.into())
    }

    /// Removes a member and keeps the order of the rest, in linear time.
    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let position = self.entries()?.position(key)?;
        let entries = self.make_mut();
        let (_, value) = entries.list.remove(position);
        entries.reindex();
        Some(value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Str, &Value) -> bool) {
        let entries = self.make_mut();
        entries.list.retain(|(key, value)| keep(key, value));
        entries.reindex();
    }

    /// Whether both share their storage, which proves them equal in constant time.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }
}

/// Of two equal keys, the last value wins.
impl FromIterator<(Str, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (Str, Value)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let mut entries = Entries {
            list: Vec::with_capacity(pairs.size_hint().0),
            ..Entries::default()
        };
        for (key, value) in pairs {
            entries.insert(key, value);
        }
        Self((!entries.list.is_empty()).then(|| Arc::new(entries)))
    }
}

impl Extend<(Str, Value)> for Object {
    fn extend<I: IntoIterator<Item = (Str, Value)>>(&mut self, pairs: I) {
        for (key, value) in pairs {
            self.insert(key, value);
        }
    }
}

impl<'a> IntoIterator for &'a Object {
    type Item = (&'a Str, &'a Value);
    type IntoIter = std::iter::Map<std::slice::Iter<'a, (Str, Value)>, fn(&'a (Str, Value)) -> Self::Item>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        self.as_slice().iter().map(|(key, value)| (key, value))
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.ptr_eq(other)
            || (self.len() == other.len() && self.iter().all(|(key, value)| other.get(key) == Some(value)))
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_with_one_fingerprint_are_told_apart_at_every_size() {
        let key = |number: usize| Str::from(format!("a{number:02}z"));
        for size in 1..=SCAN_LIMIT + 2 {
            let entries: Vec<_> = (0..size).map(|number| (key(number), number.into())).collect();
            let mut object = Object::from_entries(entries.clone());
            assert!(entries.iter().all(|(key, value)| object.get(key) == Some(value)));
            assert_eq!(object.get(&key(size)), None);

            let repeated = [entries.clone(), vec![(key(size - 1), Value::Null)]].concat();
            let repeated = Object::from_entries(repeated);
            assert_eq!(
                (repeated.len(), repeated.get(&key(size - 1))),
                (size, Some(Value::NULL))
            );

            object.remove(&key(0));
            object.insert("other", true);
            assert!(entries[1..].iter().all(|(key, value)| object.get(key) == Some(value)));
            assert_eq!((object.get(&key(0)), object.get("other")), (None, Some(&true.into())));
        }
    }

    #[test]
    fn a_large_object_finds_its_keys_after_a_removal() {
        let mut object: Object = (0..100).map(|n| (Str::from(n.to_string()), Value::Int(n))).collect();
        let shared = object.clone();
        assert_eq!(object.remove("3"), Some(Value::Int(3)));
        assert_eq!(object.insert("70", 7), Some(Value::Int(70)));
        assert_eq!((object.get("3"), object.get("99")), (None, Some(&Value::Int(99))));
        assert_eq!((shared.len(), shared.get("70")), (100, Some(&Value::Int(70))));
    }
}
