//! Runs the programs of the cel front end.

use pintle_policy::cel::Program;

use crate::context::{Context, Verdicts};

pub(crate) fn run(program: &Program, _cx: Context<'_>) -> Verdicts {
    match *program {}
}
