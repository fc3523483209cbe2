//! What a rule's `match` must be, given the kind of work that the rule does.

use pintle_api::classic::{self as api, Spec};
use pintle_value::{Path, Value};

use super::compiler::{Compiler, DISABLE_BACKGROUND_HINT};
use super::{anchor, generate, matching};
use crate::matcher::{Matcher, Operations};

pub(super) fn compile(compiler: &mut Compiler<'_>, rule: &api::Rule, spec: &Spec, path: &Path) -> Matcher {
    let matcher = matching::compile(compiler, &rule.r#match, rule.exclude.as_ref(), path);
    let filters = matching::filters(&rule.r#match, &path.key("match"));
    let all_names_kinds = rule.r#match.all.iter().any(|filter| !filter.resources.kinds.is_empty());
    for (filter, path) in &filters {
        let kinds = &filter.resources.kinds;
        let path = path.key("resources").key("kinds");
        if kinds.is_empty() && !all_names_kinds {
            compiler.problems.error(&path, "at least one kind is required");
        } else if kinds.iter().any(|kind| kind == "*") {
            check_any_kind(compiler, rule, kinds.len(), spec, &path);
        }
    }
    // A DELETE triggers a rule with targets only if the rule names that operation.
    let has_targets = rule.mutate.as_ref().is_some_and(|mutate| !mutate.targets.is_empty());
    let mut operations = filters.iter().flat_map(|(filter, _)| &filter.resources.operations);
    if has_targets && !operations.any(|operation| *operation == api::Operation::Delete) {
        return Matcher::All(vec![
            matcher,
            Matcher::Not(Box::new(Matcher::Operations(Operations::DELETE))),
        ]);
    }
    matcher
}

/// What a rule for the kind `*` may not do.
fn check_any_kind(compiler: &mut Compiler<'_>, rule: &api::Rule, kinds: usize, spec: &Spec, path: &Path) {
    let patterns = rule.validate.iter().flat_map(|body| &body.pattern);
    let alternatives = rule
        .validate
        .iter()
        .flat_map(|body| &body.any_pattern)
        .flat_map(Value::items);
    let overlays = rule
        .mutate
        .iter()
        .filter(|body| body.targets.is_empty())
        .flat_map(|body| &body.patch_strategic_merge);
    let shapes = patterns.chain(alternatives).chain(overlays);
    let mut fields = shapes.flat_map(Value::entries).map(|(key, _)| anchor::split(key).1);
    let has_loops = rule.validate.iter().any(|body| !body.foreach.is_empty());
    if spec.background() {
        compiler
            .problems
            .error(path, "wildcard policy not allowed in background mode")
            .hint(DISABLE_BACKGROUND_HINT);
    } else if kinds > 1 {
        compiler
            .problems
            .error(path, "wildcard policy can not deal with more than one kind");
    } else if has_loops || !rule.verify_images.is_empty() || !rule.generate.iter().all(generate::is_empty) {
        compiler.problems.error(
            path,
            "wildcard policy does not support generate, verifyImages or validate.foreach",
        );
    } else if let Some(field) = fields.find(|field| *field != "metadata") {
        compiler.problems.error(
            path,
            format_args!("a rule for every kind can only deal with metadata, not with {field}"),
        );
    }
}
