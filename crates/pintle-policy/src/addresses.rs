//! The namespaces and names to which a matcher is confined, by which rules and exceptions are indexed.

use pintle_value::{Str, Wildcard};

use crate::matcher::Matcher;

/// What [`Matcher::Namespaces`] and [`Matcher::Names`] look at in a request.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Matcher {
    /// The only namespaces in which it can hold; `None` if it may hold in any.
    pub(crate) fn namespaces(&self) -> Option<Vec<Str>> {
        self.literals(|clause| match clause {
            Self::Namespaces(patterns) => Some(patterns),
            _ => None,
        })
    }

    /// The only names for which it can hold; `None` if it may hold for any.
    pub(crate) fn names(&self) -> Option<Vec<Str>> {
        self.literals(|clause| match clause {
            Self::Names(patterns) => Some(patterns),
            _ => None,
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
