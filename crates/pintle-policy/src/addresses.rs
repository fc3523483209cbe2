//! The namespaces and names to which a matcher is confined, by which rules and exceptions are indexed.

use pintle_value::{Str, Wildcard};

use crate::matcher::Matcher;

/// What [`Matcher::Namespaces`] and [`Matcher::Names`] look at in a request.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The only namespaces in which it can hold; `None` if it may hold in any.
pub(crate) fn namespaces(matcher: &Matcher) -> Option<Vec<Str>> {
    literals(matcher, |clause| match clause {
        Matcher::Namespaces(patterns) => Some(patterns),
        _ => None,
    })
}

/// The only names for which it can hold; `None` if it may hold for any.
pub(crate) fn names(matcher: &Matcher) -> Option<Vec<Str>> {
    literals(matcher, |clause| match clause {
        Matcher::Names(patterns) => Some(patterns),
        _ => None,
    })
}

fn literals(matcher: &Matcher, patterns: fn(&Matcher) -> Option<&Vec<Wildcard>>) -> Option<Vec<Str>> {
    match matcher {
        Matcher::All(clauses) => clauses.iter().find_map(|clause| literals(clause, patterns)),
        Matcher::Any(clauses) => clauses
            .iter()
            .map(|clause| literals(clause, patterns))
            .collect::<Option<Vec<_>>>()
            .map(|it| it.concat()),
        clause => patterns(clause)?
            .iter()
            .map(|pattern| pattern.literal().cloned())
            .collect(),
    }
}
