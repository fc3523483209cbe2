use super::{Matcher, Operations, TypePattern};

/// Types, and operations on them, that a matcher may accept. Webhooks, scans and the index are built from these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Coverage {
    pub types: TypePattern,
    /// `None` if the policy does not say, so that the kind of rule decides.
    pub operations: Option<Operations>,
}

/// One way of satisfying a matcher. `None` is a part that it leaves open.
type Alternative<'a> = (Option<&'a TypePattern>, Option<Operations>);

impl Matcher {
    /// Everything that the matcher can accept, and possibly more: exclusions are not taken away.
    pub fn coverage(&self) -> Vec<Coverage> {
        let alternatives = self.alternatives().into_iter();
        let mut coverage: Vec<_> = alternatives
            .map(|(types, operations)| Coverage {
                types: types.cloned().unwrap_or_else(TypePattern::any),
                operations,
            })
            .collect();
        coverage.sort();
        coverage.dedup();
        coverage
    }

    fn alternatives(&self) -> Vec<Alternative<'_>> {
        match self {
            Self::Types(types) => types.iter().map(|types| (Some(types), None)).collect(),
            Self::Operations(operations) => vec![(None, Some(*operations))],
            Self::Any(clauses) => clauses.iter().flat_map(Self::alternatives).collect(),
            Self::All(clauses) => clauses.iter().fold(vec![(None, None)], |so_far, clause| {
                let next = clause.alternatives();
                let mut both: Vec<_> = so_far
                    .iter()
                    .flat_map(|left| next.iter().filter_map(|right| intersect(*left, *right)))
                    .collect();
                both.sort();
                both.dedup();
                both
            }),
            Self::At(placed) => placed.1.alternatives(),
            _ => vec![(None, None)],
        }
    }
}

/// Of two sets of types the narrower name is kept: either one is a safe bound on what they share.
fn intersect<'a>(left: Alternative<'a>, right: Alternative<'a>) -> Option<Alternative<'a>> {
    let types = [left.0, right.0]
        .into_iter()
        .flatten()
        .min_by_key(|types| types.name.pattern().literal().is_none());
    let operations = [left.1, right.1].into_iter().flatten().reduce(Operations::intersection);
    (operations != Some(Operations::empty())).then_some((types, operations))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn types(text: &str) -> Matcher {
        Matcher::Types(vec![TypePattern::parse(text).unwrap()])
    }

    #[test]
    fn operations_stay_with_their_own_kinds() {
        let deletes = Matcher::All(vec![
            types("*"),
            types("Secret"),
            Matcher::Operations(Operations::DELETE),
        ]);
        let matcher = Matcher::All(vec![
            Matcher::Any(vec![types("Pod"), deletes]),
            Matcher::Not(Box::new(types("Job"))),
        ]);
        let coverage: Vec<_> = matcher
            .coverage()
            .into_iter()
            .map(|it| (it.types.to_string(), it.operations))
            .collect();
        assert_eq!(
            coverage,
            [("Pod".into(), None), ("Secret".into(), Some(Operations::DELETE))]
        );
    }
}
