use foldhash::HashMap;
use pintle_value::{Str, Wildcard};

use crate::matcher::Matcher;

/// What [`Matcher::Namespaces`] and [`Matcher::Names`] look at in a request.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

/// A member that names more pairs of a namespace and a name is found by its namespaces alone.
const MAX_PAIRS: usize = 64;

/// Positions in some list, by the namespaces and the names that each member is confined to.
#[derive(Debug, Default)]
pub(crate) struct Addresses {
    by_both: HashMap<Str, HashMap<Str, Vec<usize>>>,
    by_namespace: HashMap<Str, Vec<usize>>,
    by_name: HashMap<Str, Vec<usize>>,
    anywhere: Vec<usize>,
}

impl Addresses {
    pub(crate) fn insert(&mut self, position: usize, namespaces: Option<Vec<Str>>, names: Option<Vec<Str>>) {
        let enter = |table: &mut HashMap<Str, Vec<usize>>, keys: &[Str]| {
            keys.iter()
                .for_each(|key| table.entry(key.clone()).or_default().push(position));
        };
        match (namespaces, names) {
            (Some(namespaces), Some(names)) if namespaces.len() * names.len() <= MAX_PAIRS => {
                namespaces
                    .into_iter()
                    .for_each(|namespace| enter(self.by_both.entry(namespace).or_default(), &names));
            }
            (Some(namespaces), _) => enter(&mut self.by_namespace, &namespaces),
            (None, Some(names)) => enter(&mut self.by_name, &names),
            (None, None) => self.anywhere.push(position),
        }
    }

    /// The members that may apply at an address, in no order and possibly repeated.
    pub(crate) fn at(&self, address: Address<'_>) -> impl Iterator<Item = usize> + use<'_> {
        let exact = self
            .by_both
            .get(address.namespace)
            .and_then(|names| names.get(address.name));
        let confined = [
            exact,
            self.by_namespace.get(address.namespace),
            self.by_name.get(address.name),
        ];
        confined.into_iter().flatten().flatten().chain(&self.anywhere).copied()
    }
}

impl Matcher {
    /// The only namespaces in which it can hold; `None` if it may hold in any.
    pub(crate) fn namespaces(&self) -> Option<Vec<Str>> {
        self.literals(|clause| {
            if let Self::Namespaces(patterns) = clause {
                Some(patterns)
            } else {
                None
            }
        })
    }

    /// The only names for which it can hold; `None` if it may hold for any.
    pub(crate) fn names(&self) -> Option<Vec<Str>> {
        self.literals(|clause| {
            if let Self::Names(patterns) = clause {
                Some(patterns)
            } else {
                None
            }
        })
    }

    fn literals(&self, patterns: fn(&Self) -> Option<&Vec<Wildcard>>) -> Option<Vec<Str>> {
        match self {
            Self::All(clauses) => clauses.iter().find_map(|clause| clause.literals(patterns)),
            Self::Any(clauses) => clauses
                .iter()
                .map(|clause| clause.literals(patterns))
                .collect::<Option<Vec<_>>>()
                .map(|it| it.concat()),
            clause => patterns(clause)?
                .iter()
                .map(|pattern| pattern.literal().cloned())
                .collect(),
        }
    }
}

/// The members of `list` at these positions, once each and in order.
pub(crate) fn pick<T>(list: &[T], mut positions: Vec<usize>) -> impl Iterator<Item = &T> + Clone {
    positions.sort_unstable();
    positions.dedup();
    positions.into_iter().filter_map(|position| list.get(position))
}
