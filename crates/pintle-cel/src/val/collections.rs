//! One view of a list, and one of a map, whether it is part of a document or was built.

use pintle_value::{Object, Value};

use super::Val;

/// At most one of the two parts has items.
#[derive(Clone, Copy)]
pub(crate) struct List<'a> {
    pub(super) document: &'a [Value],
    pub(super) built: &'a [Val<'a>],
}

/// At most one of the two parts has entries.
#[derive(Clone, Copy)]
pub(crate) struct Map<'a> {
    pub(super) document: &'a Object,
    pub(super) built: &'a [(Val<'a>, Val<'a>)],
}

impl<'a> List<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        self.document.len() + self.built.len()
    }

    #[inline]
    pub(crate) fn get(self, index: usize) -> Option<Val<'a>> {
        self.document
            .get(index)
            .map(Val::from)
            .or_else(|| self.built.get(index).copied())
    }

    #[inline]
    pub(crate) fn iter(self) -> impl DoubleEndedIterator<Item = Val<'a>> + ExactSizeIterator + Clone {
        (0..self.len()).map(move |index| self.get(index).unwrap_or(Val::Null))
    }
}

impl<'a> Map<'a> {
    pub(crate) fn len(self) -> usize {
        self.document.len() + self.built.len()
    }

    /// What one [`Map::get`] should be charged.
    pub(crate) fn lookup_cost(self) -> usize {
        self.built.len() / 4
    }

    /// Numbers are looked up by value, whatever their type.
    pub(crate) fn get(self, key: Val<'_>) -> Option<Val<'a>> {
        match key {
            Val::Str(key) if self.built.is_empty() => self.document.get(key).map(Val::from),
            _ => self
                .built
                .iter()
                .find(|(known, _)| known.same_scalar(key))
                .map(|(_, value)| *value),
        }
    }

    pub(crate) fn entry(self, index: usize) -> Option<(Val<'a>, Val<'a>)> {
        let entry = self
            .document
            .as_slice()
            .get(index)
            .map(|(key, value)| (Val::Str(key), value.into()));
        entry.or_else(|| self.built.get(index).copied())
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = (Val<'a>, Val<'a>)> {
        (0..).map_while(move |index| self.entry(index))
    }
}
