//! The `kyverno.io` PolicyException.

use pintle_api::classic::ExceptionSpec;
use pintle_api::parse;
use pintle_value::{Path, Wildcard};

use super::compiler::Compiler;
use super::condition::{self, Conditions};
use super::matching;
use crate::pod_security::{Exclusion, Level};
use crate::{Detail, Exception, Exempted, Family};

/// What must hold, besides the exception's `match`, for it to apply.
#[derive(Debug)]
pub struct Guard {
    /// Evaluated with the variables of the rule.
    pub conditions: Conditions,
    /// If there are any, a `podSecurity` rule still runs, less these.
    pub pod_security: Vec<Exclusion>,
}

/// Fills in an exception from its source.
pub(crate) fn compile(exception: &mut Exception, detail: Detail) {
    let path = Path::root().key("spec");
    let problems = &mut exception.problems;
    let Some(spec) = parse::<ExceptionSpec>(&exception.source["spec"], &path, problems) else {
        return;
    };
    exception.background = spec.background.unwrap_or(true);
    for (index, named) in spec.exceptions.iter().enumerate() {
        if named.policy_name.is_empty() {
            problems.error(
                &path.key("exceptions").index(index).key("policyName"),
                "this field is required",
            );
        }
        let rules = named.rule_names.iter().cloned().map(Wildcard::new).collect();
        exception.exempted.push(Exempted {
            at: path.key("exceptions").index(index),
            family: Family::Classic,
            policy: named.policy_name.clone(),
            rules,
        });
    }
    let mut compiler = Compiler::new(problems, "", exception.background);
    compiler.detail = detail;
    compiler.selects_namespace_itself = true;
    exception.matcher = matching::compile(&mut compiler, &spec.r#match, None, &path);
    // The conditions may read the context entries of whatever rule they are evaluated for.
    compiler.runs_in_background = false;
    compiler.allows_unknown_variables = true;
    let conditions = condition::compile(&mut compiler, spec.conditions.as_ref(), &path.key("conditions"));
    exception.reads = compiler.reads;
    let pod_security = Exclusion::compile(
        &spec.pod_security,
        Level::Restricted,
        &path.key("podSecurity"),
        problems,
    );
    exception.partial = !pod_security.is_empty();
    exception.guard = (!problems.has_errors()).then_some(crate::Guard::Classic(Guard {
        conditions,
        pod_security,
    }));
}
