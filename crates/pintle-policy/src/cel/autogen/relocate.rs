//! Rewrites an expression about a Pod to be about a controller's Pod template.
//!
//! The syntax tree says what to move. The text around it is kept as written, since users read it in `status.autogen`.

use pintle_cel::syntax::{self, Expr, Kind};
use pintle_value::Value;

/// Which of the Pod's `metadata` is read from the template. Its `spec` always is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TemplateMetadata {
    /// All of `metadata` but the name and the namespace, which templates do not have.
    AllButIdentity,
    LabelsAndAnnotations,
}

/// Changes each string at `path`, going through every entry of the lists on the way.
pub(crate) fn edit(value: &mut Value, path: &[&str], change: &dyn Fn(&str) -> String) {
    match (value, path) {
        (Value::Array(items), _) => items.make_mut().iter_mut().for_each(|item| edit(item, path, change)),
        (Value::String(text), []) => *text = change(text).into(),
        (value, [field, rest @ ..]) => {
            if let Some(inner) = value.get_mut(field) {
                edit(inner, rest, change);
            }
        }
        _ => {}
    }
}

/// Rewrites an expression about a Pod to be about the Pod template at `template`. One that does not parse is kept.
pub(crate) fn relocate(source: &str, template: &[&str], template_metadata: TemplateMetadata) -> String {
    let Ok(tree) = syntax::parse(source) else {
        return source.into();
    };
    let relocation = Relocation {
        source,
        template,
        template_metadata,
    };
    relocation.all(&tree)
}

#[derive(Clone, Copy)]
struct Relocation<'a> {
    source: &'a str,
    template: &'a [&'a str],
    template_metadata: TemplateMetadata,
}

impl Relocation<'_> {
    fn all(self, tree: &Expr) -> String {
        // Each edit inserts text at an offset, so edits can nest without a node being printed again.
        let mut insertions = Vec::new();
        let mut pending = vec![tree];
        while let Some(node) = pending.pop() {
            if let Kind::Struct { name, .. } = &node.kind {
                self.constructor(node, name, &mut insertions);
            }
            match node.path() {
                Some(path) => insertions.extend(self.selection(node, &path)),
                None => pending.extend(node.children()),
            }
        }
        insertions.sort_by_key(|(offset, _)| *offset);
        let mut text = self.source.to_owned();
        insertions
            .iter()
            .rev()
            .for_each(|(offset, inserted)| text.insert_str(*offset, inserted));
        text
    }

    /// Puts the template's path after the object in a chain such as `object.spec.containers`.
    fn selection(self, chain: &Expr, path: &[&str]) -> Option<(usize, String)> {
        let (["object" | "oldObject", fields @ ..] | ["request", "object" | "oldObject", fields @ ..]) = path else {
            return None;
        };
        let moves = match (fields, self.template_metadata) {
            (["spec", ..] | ["metadata", "labels" | "annotations", ..], _) => true,
            (["metadata", "name" | "namespace", ..], _) => false,
            (["metadata", ..], template_metadata) => template_metadata == TemplateMetadata::AllButIdentity,
            _ => false,
        };
        let object = fields
            .iter()
            .try_fold(chain, |node, _| node.children().first().copied())?;
        moves.then(|| (object.span.end, self.suffix(self.template.len())))
    }

    /// Renames `Object.spec{..}` for its new place, and puts the fields of `Object{..}` inside the template.
    fn constructor(self, node: &Expr, name: &str, insertions: &mut Vec<(usize, String)>) {
        let after_root = node.span.start + "Object".len();
        if name == "Object" {
            let levels = self.template.iter().zip(1..);
            let opening = levels
                .map(|(field, depth)| format!("{{{field}: Object{}", self.suffix(depth)))
                .collect();
            insertions.extend([(after_root, opening), (node.span.end, "}".repeat(self.template.len()))]);
        } else if name.starts_with("Object.") {
            insertions.push((after_root, self.suffix(self.template.len())));
        }
    }

    /// The first steps of the template's path, each after a dot.
    fn suffix(self, steps: usize) -> String {
        self.template
            .iter()
            .take(steps)
            .flat_map(|field| [".", field])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_selections_and_leaves_text_alone() {
        for (source, expected) in [
            (
                "has(object.spec.x) && oldObject.?spec.y",
                "has(object.T.spec.x) && oldObject.T.?spec.y",
            ),
            (
                "request.object['spec'].a[object.spec.i]",
                "request.object.T['spec'].a[object.T.spec.i]",
            ),
            (
                "object.metadata.uid + object.metadata.name + object.metadata.?namespace",
                "object.T.metadata.uid + object.metadata.name + object.metadata.?namespace",
            ),
            ("'object.spec' + object.kind + a.object.spec // object.spec", ""),
            ("namespaceObject.metadata.name + object.specs", ""),
            ("object.spec +", ""),
            (
                "c ? Object{spec: Object.spec{a: 1}} : Object{}",
                "c ? Object{T: Object.T{spec: Object.T.spec{a: 1}}} : Object{T: Object.T{}}",
            ),
        ] {
            assert_eq!(
                relocate(source, &["T"], TemplateMetadata::AllButIdentity),
                if expected.is_empty() { source } else { expected }
            );
        }
    }

    #[test]
    fn a_mutation_keeps_the_controllers_name() {
        let template_metadata = relocate(
            "object.metadata.labels[object.metadata.name]",
            &["T"],
            TemplateMetadata::LabelsAndAnnotations,
        );
        assert_eq!(template_metadata, "object.T.metadata.labels[object.metadata.name]");
    }
}
