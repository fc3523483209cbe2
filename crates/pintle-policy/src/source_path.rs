//! Where the parts of a policy were written, for those who ask for that when they compile it.

use pintle_value::Path;

use crate::matcher::Matcher;

/// How much a compiled policy knows of its source. Its verdicts are the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Lean,
    /// Each part knows where it is written, and CEL reports its subexpressions. This takes memory and time, and is only
    /// for evaluations that are traced.
    Traced,
}

/// A path in the document that a part was compiled from. Empty under [`Detail::Lean`].
#[derive(Clone, Debug, Default)]
pub struct SourcePath(Option<Box<Path>>);

impl SourcePath {
    pub fn path(&self) -> Option<&Path> {
        self.0.as_deref()
    }
}

impl Detail {
    pub(crate) fn source_path(self, path: &Path) -> SourcePath {
        SourcePath((self == Self::Traced).then(|| Box::new(path.clone())))
    }

    pub(crate) fn with_source_path(self, matcher: Matcher, path: &Path) -> Matcher {
        match self {
            Self::Lean => matcher,
            Self::Traced => Matcher::At(Box::new((path.clone(), matcher))),
        }
    }
}
