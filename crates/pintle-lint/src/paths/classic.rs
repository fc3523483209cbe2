//! Finds the paths in a ClusterPolicy's rule or a cleanup policy, and what each of them starts from.

use pintle_offline::Types;
use pintle_policy::classic::written;
use pintle_policy::matcher::TypePattern;
use pintle_value::{Path, Step, Value, format_str};

use super::guards::JMESPATH_HINT;
use super::jmespath::{self, Scope};
use super::{Findings, Shape, cel, patch};

struct Walk<'a> {
    types: &'a Types,
    found: &'a mut Findings,
}

/// What the paths at one place in a rule start from.
#[derive(Clone)]
struct Roots {
    scope: Scope,
    /// The value that a pattern is compared with.
    checked: Shape,
    /// The value that a patch changes.
    patched: Shape,
    /// The number of loops around this place.
    depth: usize,
}

pub(super) fn check(rule: &Value, at: &Path, object: Shape, types: &Types, found: &mut Findings) {
    // To a cleanup policy the object is `target`. A rule with targets defines that name anew.
    let scope = Scope {
        object: object.clone(),
        names: vec![("target".into(), object.clone())],
    };
    Walk { types, found }.part(
        rule,
        at,
        Roots {
            scope,
            checked: object.clone(),
            patched: object,
            depth: 0,
        },
    );
}

impl Walk<'_> {
    /// Checks a rule, its body, one of its loops or one of its targets.
    fn part(&mut self, part: &Value, at: &Path, mut roots: Roots) {
        let targets = [part, &part["mutate"]]
            .into_iter()
            .flat_map(|part| part["targets"].items());
        if targets.clone().next().is_some() {
            roots.patched = targets.map(|target| self.named_type(target)).collect();
            roots.scope.names.push(("target".into(), roots.patched.clone()));
        }
        if let Some(list) = part["list"].as_str() {
            let element = self.expression(list, &at.key("list"), &roots.scope).flattened();
            roots.checked = if part["elementScope"] == Value::Bool(false) {
                roots.scope.object.clone()
            } else {
                element.clone()
            };
            let names = ["element".into(), format_str!("element{}", roots.depth)];
            roots.scope.names.extend(names.map(|name| (name, element.clone())));
            roots.depth += 1;
        }
        self.define(&part["context"], &at.key("context"), &mut roots.scope);
        for (key, value) in part.entries() {
            self.member(part, key, value, &at.key(key.clone()), &roots);
        }
    }

    fn member(&mut self, part: &Value, key: &str, value: &Value, at: &Path, roots: &Roots) {
        let items = || {
            value
                .items()
                .iter()
                .enumerate()
                .map(|(index, item)| (item, at.index(index)))
        };
        match key {
            "validate" | "mutate" | "generate" => return self.part(value, at, roots.clone()),
            "foreach" | "targets" => return items().for_each(|(item, at)| self.part(item, &at, roots.clone())),
            "cel" | "celPreconditions" => return cel::check(value, at, &roots.scope.object, self.found),
            "pattern" => patch::overlay(value, at, &roots.checked, self.found),
            "anyPattern" => items().for_each(|(item, at)| patch::overlay(item, &at, &roots.checked, self.found)),
            "patchStrategicMerge" => patch::overlay(value, at, &roots.patched, self.found),
            "patchesJson6902" => self.found.add(at, 0, patch::operations(value.text(), &roots.patched)),
            "data" => patch::overlay(value, at, &self.named_type(part), self.found),
            _ => {}
        }
        self.variables(value, at, &roots.scope);
    }

    /// Adds a context's entries to the scope. Only a `variable` with a `jmesPath` and no `value` has a known shape.
    fn define(&mut self, context: &Value, at: &Path, scope: &mut Scope) {
        for (index, entry) in context.items().iter().enumerate() {
            let variable = &entry["variable"];
            let shape = match variable["jmesPath"].as_str() {
                Some(text) if variable["value"].is_null() => {
                    self.expression(text, &at.index(index).key("variable").key("jmesPath"), scope)
                }
                _ => Shape::any(),
            };
            scope.names.push((entry["name"].text().into(), shape));
        }
    }

    fn expression(&mut self, text: &str, at: &Path, scope: &Scope) -> Shape {
        let Some(expression) = written::expression(text) else {
            return Shape::any();
        };
        let (shape, found) = scope.follow(&expression);
        self.found.add(at, 0, found);
        self.found.guards.tested.extend(jmespath::names(expression.ast()));
        shape
    }

    /// Checks the `{{ variables }}` in every string beneath a value.
    fn variables(&mut self, value: &Value, at: &Path, scope: &Scope) {
        for (offset, expression) in written::variables(value.text()) {
            self.found.add(at, offset, scope.follow(&expression).1);
            match scope.fallible_reads(expression.ast()) {
                // A message that cannot be filled in changes no result.
                Some(_) if matches!(at.steps(), [.., Step::Key(key)] if key == "message") => {}
                Some(reads) => self.found.add_reads(at, offset, reads, JMESPATH_HINT),
                None => self.found.guards.tested.extend(jmespath::names(expression.ast())),
            }
        }
        for (index, item) in value.items().iter().enumerate() {
            self.variables(item, &at.index(index), scope);
        }
        for (key, member) in value.entries() {
            self.variables(member, &at.key(key.clone()), scope);
        }
    }

    /// The shape of what a target or a generation names by its `apiVersion` and `kind`.
    fn named_type(&self, part: &Value) -> Shape {
        match [&part["apiVersion"], &part["kind"]].map(Value::text) {
            names if names.iter().any(|name| name.contains("{{")) => Shape::any(),
            [api_version, kind] => Shape::of(&TypePattern::kind(api_version, kind), self.types),
        }
    }
}
