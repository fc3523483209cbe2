//! CleanupPolicy and ClusterCleanupPolicy, each compiled to one rule that deletes.

use std::sync::Arc;

use pintle_api::classic::CleanupSpec;
use pintle_api::parse;
use pintle_value::{Path, Str};

use super::compiler::Compiler;
use super::context::{self, Gate};
use super::{Body, Program, condition, matching};
use crate::matcher::{Matcher, TypePattern};
use crate::{Action, Deletion, Policy, Rule, Schedule};

pub(super) fn compile(policy: &mut Policy) {
    let path = Path::root().key("spec");
    let problems = &mut policy.problems;
    policy.settings.admission = false;
    policy.settings.background = false;
    super::policy::check_name(&policy.id.name, &Path::root().key("metadata").key("name"), problems);
    let Some(spec) = parse::<CleanupSpec>(&policy.source["spec"], &path, problems) else {
        return;
    };
    for (index, entry) in spec.context.iter().enumerate() {
        let sources = [
            ("configMap", entry.config_map.is_some()),
            ("imageRegistry", entry.image_registry.is_some()),
        ];
        for (key, _) in sources.into_iter().filter(|(_, is_given)| *is_given) {
            problems.error(
                &path.key("context").index(index).key(key),
                "this is not allowed in a cleanup policy",
            );
        }
    }
    for (key, block) in [("match", Some(&spec.r#match)), ("exclude", spec.exclude.as_ref())] {
        for (filter, path) in block
            .into_iter()
            .flat_map(|block| matching::filters(block, &path.key(key)))
        {
            if !(filter.subjects.is_empty() && filter.roles.is_empty() && filter.cluster_roles.is_empty()) {
                problems.error(
                    &path,
                    "a cleanup policy runs without a user, so it cannot select subjects or roles",
                );
            }
        }
    }
    let mut compiler = Compiler::new(problems, &policy.id.namespace, false);
    compiler.detail = policy.detail;
    compiler.selects_namespace_itself = true;
    compiler.define("target");
    // Only the kinds that are named are ever deleted, even if another filter names none.
    let filters = matching::filters(&spec.r#match, &path);
    let kinds = filters
        .iter()
        .flat_map(|(filter, _)| &filter.resources.kinds)
        .filter_map(|kind| TypePattern::parse(kind));
    let matcher = Matcher::All(vec![
        Matcher::Types(kinds.collect()),
        without_operations(matching::compile(
            &mut compiler,
            &spec.r#match,
            spec.exclude.as_ref(),
            &path,
        )),
    ]);
    let context = context::compile(&mut compiler, &spec.context, &path.key("context"));
    let gate = Gate {
        context,
        preconditions: condition::compile(&mut compiler, spec.conditions.as_ref(), &path.key("conditions")),
    };
    let reads = compiler.reads;
    let schedule = match Schedule::standard(&spec.schedule) {
        Ok(schedule) => schedule,
        Err(error) => {
            problems.error(
                &path.key("schedule"),
                format_args!("not in proper cron format: {error}"),
            );
            return;
        }
    };
    let propagation = policy.source["spec"]["deletionPropagationPolicy"]
        .as_str()
        .map(Str::new);
    let program = if problems.has_errors() {
        crate::Program::Broken(problems.summary().into())
    } else {
        crate::Program::Classic(Box::new(Program {
            gate,
            extractors: Box::new([]),
            properties: Box::new([]),
            body: Body::Delete,
            at: policy.detail.source_path(&path),
        }))
    };
    let action = Action::Delete(Box::new(Deletion { schedule, propagation }));
    policy.rules.push(Arc::new(Rule {
        name: Str::default(),
        derived: false,
        matcher,
        action,
        reads,
        program,
    }));
}

/// Cleanup answers no request, so a filter holds whatever operations it names.
fn without_operations(matcher: Matcher) -> Matcher {
    match matcher {
        Matcher::Operations(_) => Matcher::EVERYTHING,
        Matcher::All(clauses) => Matcher::All(clauses.into_iter().map(without_operations).collect()),
        Matcher::Any(clauses) => Matcher::Any(clauses.into_iter().map(without_operations).collect()),
        Matcher::Not(clause) => Matcher::Not(Box::new(without_operations(*clause))),
        Matcher::At(placed) => Matcher::At(Box::new((placed.0, without_operations(placed.1)))),
        other => other,
    }
}
