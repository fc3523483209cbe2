//! The state of compiling one rule: which variables exist, and what the rule reads.

use pintle_api::{Problems, near_miss};
use pintle_jmespath::{Expression, Span};
use pintle_value::{Path, Str};

use super::braces;
use crate::{Detail, Reads};

/// The variables that every rule has.
pub(super) const PREDEFINED: [&str; 4] = ["request", "images", "serviceAccountName", "serviceAccountNamespace"];

const WHOLE_REQUEST: Reads = Reads::USER
    .union(Reads::ROLES)
    .union(Reads::OPERATION)
    .union(Reads::OLD_OBJECT);

/// The advice for a rule that needs a request.
pub(super) const DISABLE_BACKGROUND_HINT: &str = "set spec.background to false";

pub(super) struct Compiler<'a> {
    pub(super) problems: &'a mut Problems,
    /// The policy's namespace; empty for a cluster-wide one.
    pub(super) policy_namespace: &'a str,
    /// Whether the rule also runs in background scans, in which no user is known.
    pub(super) runs_in_background: bool,
    /// Whether there may be variables other than those defined here.
    pub(super) allows_unknown_variables: bool,
    /// Whether a `namespaceSelector` can match a Namespace, which in a rule it cannot.
    pub(super) selects_namespace_itself: bool,
    pub(super) reads: Reads,
    pub(super) detail: Detail,
    /// The variables that are defined at the place being compiled.
    names: Vec<Str>,
    /// The variables of inner scopes that have ended.
    ended: Vec<Str>,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(problems: &'a mut Problems, policy_namespace: &'a str, runs_in_background: bool) -> Self {
        Self {
            problems,
            policy_namespace,
            runs_in_background,
            allows_unknown_variables: false,
            selects_namespace_itself: false,
            reads: Reads::empty(),
            detail: Detail::Lean,
            names: PREDEFINED.map(Str::new_static).into(),
            ended: Vec::new(),
        }
    }

    pub(super) fn define(&mut self, name: impl Into<Str>) {
        self.names.push(name.into());
    }

    /// Compiles a part of the rule whose definitions end with it.
    pub(super) fn scoped<T>(&mut self, compile: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.names.len();
        let compiled = compile(self);
        self.ended.extend(self.names.drain(outer..));
        compiled
    }

    /// Compiles text that also sees the variables of the inner scopes so far, as a message sees a loop's `element`.
    pub(super) fn with_inner_names<T>(&mut self, compile: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|this| {
            this.names.append(&mut this.ended);
            compile(this)
        })
    }

    /// The name of the only field that is given, of several that exclude one another.
    pub(super) fn exactly_one(&mut self, fields: &[(&'static str, bool)], path: &Path) -> Option<&'static str> {
        let given: Vec<_> = fields
            .iter()
            .filter(|(_, is_given)| *is_given)
            .map(|(name, _)| *name)
            .collect();
        let all = || fields.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        match *given {
            [only] => return Some(only),
            [] => self.problems.error(path, format_args!("one of {} is required", all())),
            _ => self
                .problems
                .error(path, format_args!("only one of {} is allowed", given.join(", "))),
        };
        None
    }

    /// Records what an expression reads. `None` stands for one that is assembled for each request, and may read all of
    /// it.
    pub(super) fn note_reads(&mut self, expression: Option<&Expression>) {
        self.reads |= expression.map_or(WHOLE_REQUEST, |expression| reads(expression, true));
    }

    /// Checks what a `{{ variable }}` refers to. It is `written` at `start` in the string at `path`.
    pub(super) fn check_variable(&mut self, expression: &Expression, written: &str, start: usize, path: &Path) {
        let span = start..start + written.len();
        if self.runs_in_background && reads(expression, false).contains(Reads::USER) {
            self.problems
                .error(
                    path,
                    format_args!("variable {written} is not allowed in background mode, where no user is known"),
                )
                .hint(DISABLE_BACKGROUND_HINT)
                .span(span.clone());
        }
        let paths = expression.root_paths();
        // `|| ""` and `== null` name keys that are never there, and are how policies commonly write null.
        let is_meant = |(name, span): &&(Str, Span)| {
            name.len() == span.len() && !["null", "true", "false"].contains(&name.as_str())
        };
        let roots: Vec<_> = paths
            .iter()
            .filter_map(|path| path.segments.first().filter(is_meant))
            .map(|(name, _)| name)
            .collect();

        let is_known =
            |name: &&Str| self.allows_unknown_variables || self.names.contains(name) || braces::is_masked(name);
        let Some(unknown) = roots.iter().find(|name| !is_known(name)) else {
            return;
        };
        // Kyverno accepts any expression that calls a function or mentions a variable that exists.
        let is_tolerated = written.contains(['(', '@']) || roots.iter().any(is_known);
        let hint = match unknown.as_str() {
            "target" => {
                Some("`target` exists only in a target's own context and preconditions, and in the patch".into())
            }
            "element" | "elementIndex" => Some(format!("`{unknown}` exists only inside `foreach`")),
            _ => near_miss(unknown, self.names.iter().map(Str::as_str)).map(|name| format!("did you mean {name:?}?")),
        };
        let message = format!("variable {written} refers to `{unknown}`, which is not defined here");
        let problem = if is_tolerated {
            self.problems.warning(path, message)
        } else {
            self.problems.error(path, message)
        };
        problem.span(span).hint = hint;
    }
}

/// What an expression reads. With `broadly`, one that takes all of `request` counts as reading each part of it.
fn reads(expression: &Expression, broadly: bool) -> Reads {
    let paths = expression.root_paths();
    let of_paths = paths.iter().map(|path| {
        let mut names = path.segments.iter().map(|(name, _)| name.as_str());
        match (names.next(), names.next()) {
            (Some("request"), Some("userInfo")) | (Some("serviceAccountName" | "serviceAccountNamespace"), _) => {
                Reads::USER
            }
            (Some("request"), Some("roles" | "clusterRoles")) => Reads::USER | Reads::ROLES,
            (Some("request"), Some("operation")) => Reads::OPERATION,
            (Some("request"), Some("oldObject")) => Reads::OLD_OBJECT,
            (Some("request") | None, None) if broadly => WHOLE_REQUEST,
            (Some("request"), Some(name)) | (Some(name), _) if broadly && braces::is_masked(name) => WHOLE_REQUEST,
            _ => Reads::empty(),
        }
    });
    of_paths.collect::<Reads>() | reads_of_calls(expression.source())
}

/// What `source` may read through the functions that it calls, or by the name of a field.
pub(super) fn reads_of_calls(source: &str) -> Reads {
    let volatile = ["random", "time_now", "time_since"].map(|name| (name, Reads::VOLATILE));
    let functions = volatile.into_iter().chain([
        ("is_external_url", Reads::OUTSIDE),
        ("resourceVersion", Reads::RESOURCE_VERSION),
    ]);
    functions
        .filter(|(name, _)| source.contains(name))
        .map(|(_, reads)| reads)
        .collect()
}
