//! CEL that a policy's author wrote, of which only some parts are replaced.

use pintle_cel::syntax::{self, Span};

use super::{Expr, Op};

/// Stands in the text of a [`Op::Source`] for each of its arguments in turn.
pub(super) const ARGUMENT: char = '\u{E000}';

/// If this is an author's CEL, replaces a span in each outermost node for which `replacement` gives one.
pub(crate) fn rewrite(expr: &Expr, replacement: &dyn Fn(&syntax::Expr) -> Option<(Span, Expr)>) -> Option<Expr> {
    let (Op::Source(text), known) = expr.parts() else {
        return None;
    };
    // An identifier of the same length in bytes keeps the spans right.
    let tree = syntax::parse(&text.replace(ARGUMENT, "___")).ok()?;
    let marks = text.match_indices(ARGUMENT).map(|(start, mark)| Span {
        start,
        end: start + mark.len(),
    });
    let mut found: Vec<_> = marks.zip(known.iter().cloned()).collect();
    let mut pending = vec![&tree];
    while let Some(node) = pending.pop() {
        match replacement(node) {
            Some(replaced) => found.push(replaced),
            None => pending.extend(node.children()),
        }
    }
    found.sort_by_key(|(span, _)| span.start);
    let mut text = text.to_string();
    for (span, _) in found.iter().rev() {
        text.replace_range(span.start..span.end, ARGUMENT.encode_utf8(&mut [0; 4]));
    }
    Some(Expr::raw(
        Op::Source(text.into()),
        found.into_iter().map(|(_, argument)| argument).collect(),
    ))
}
