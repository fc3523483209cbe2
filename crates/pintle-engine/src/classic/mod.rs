//! Runs the programs of the classic front end.

use pintle_policy::classic::Program;

use crate::context::{Context, Verdicts};

pub(crate) fn run(program: &Program, _cx: Context<'_>) -> Verdicts {
    match *program {}
}
