//! Finds and rewrites the paths that an expression reads from its root.

use pintle_value::Str;

use crate::Span;
use crate::ast::{Kind, Node};

/// The keys `a.b.c` at the start of a path from the root, up to its first index, projection, pipe or call.
/// No segments at all means that the whole root is read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RootPath {
    pub segments: Vec<(Str, Span)>,
}

impl RootPath {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().map(|(key, _)| key.as_str())
    }

    pub fn starts_with(&self, prefix: &[&str]) -> bool {
        self.keys().take(prefix.len()).eq(prefix.iter().copied())
    }
}

pub(crate) fn of(root: &Node) -> Vec<RootPath> {
    let mut found = Vec::new();
    collect(root, RootPath::default(), &mut found);
    found
}

fn collect(node: &Node, input: RootPath, found: &mut Vec<RootPath>) {
    let path = follow(node, input, found);
    found.extend(path);
}

/// Applies `node` to the value at `path`. Gives the longer path if `node` is only keys, and otherwise records what
/// it reads.
fn follow(node: &Node, mut path: RootPath, found: &mut Vec<RootPath>) -> Option<RootPath> {
    match &node.kind {
        Kind::Current | Kind::Identity => return Some(path),
        Kind::Field(key) => {
            path.segments.push((key.clone(), node.span.clone()));
            return Some(path);
        }
        Kind::Pipe(pair) if !matches!(pair.left().kind, Kind::Current) => collect(pair.left(), path, found),
        Kind::Child(pair) | Kind::Pipe(pair) => return follow(pair.right(), follow(pair.left(), path, found)?, found),
        Kind::Projection(pair) | Kind::ValueProjection(pair) => collect(pair.left(), path, found),
        Kind::Filter(nodes) => collect(nodes.first()?, path, found),
        Kind::Flatten(array) => collect(array, path, found),
        _ if !path.segments.is_empty() => found.push(path),
        // A function applies a reference to its items, never to the root.
        Kind::Reference(_) => {}
        other => other
            .children()
            .iter()
            .for_each(|child| collect(child, RootPath::default(), found)),
    }
    None
}

pub(crate) fn rewrite(
    source: &str,
    paths: &[RootPath],
    mut replace: impl FnMut(&RootPath) -> Option<(usize, String)>,
) -> String {
    let text = |span: Span| source.get(span).unwrap_or_default();
    let mut out = String::new();
    let mut copied = 0;
    for path in paths {
        let Some((count, replacement)) = replace(path) else {
            continue;
        };
        for (position, (_, span)) in path.segments.iter().take(count).enumerate() {
            let gap = text(copied..span.start);
            if position == 0 {
                out.extend([gap, &replacement]);
            } else {
                // `(a.b).c` must keep its parenthesis.
                out.extend(gap.matches(')'));
            }
            copied = span.end;
        }
    }
    out + text(copied..source.len())
}
