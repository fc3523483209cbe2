//! DeletingPolicy.

use pintle_api::cel::DeletingSpec;
use pintle_value::Value;

use super::compiler::Compiler;
use super::constraints::MatchInput;
use super::kyverno::Spec;
use super::{Body, Program};
use crate::{Action, Deletion};

impl Spec for DeletingSpec {
    const MATCH_INPUT: MatchInput = MatchInput::Stored;

    fn compile(&self, source: &Value, compiler: &mut Compiler<'_>) -> Vec<(Action, Program)> {
        compiler.variables(&self.variables);
        let conditions = compiler.conditions("conditions", &self.conditions);
        let propagation = source["deletionPropagationPolicy"].as_str().map(Into::into);
        match self.schedule.parse() {
            Ok(schedule) => {
                let action = Action::Delete(Box::new(Deletion { schedule, propagation }));
                vec![(action, compiler.program(conditions, Body::Delete, &[]))]
            }
            Err(error) => {
                let problem = compiler.problems.error(
                    &compiler.at.key("schedule"),
                    "schedule spec in the deletingPolicy is not in proper cron format",
                );
                problem.hint(error.to_string());
                Vec::new()
            }
        }
    }
}
