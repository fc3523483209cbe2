use pintle_policy::Entry;
use smallvec::SmallVec;

use crate::trace::Tracer;
use crate::world::Outside;
use crate::{Request, Verdict};

/// What a front end is given to run one rule that has matched.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) entry: &'a Entry,
    /// With the changes of earlier rules in its object.
    pub(crate) request: &'a Request,
    pub(crate) outside: Outside<'a>,
    /// Whether to stop with `pass` once the rule's conditions and exceptions have let the request through.
    pub(crate) probing: bool,
    pub(crate) trace: Tracer<'a>,
}

/// Usually one. None if the rule turns out not to apply; one for each target of a rule that has targets.
pub(crate) type Verdicts = SmallVec<[Verdict; 1]>;
