//! The notation of a rule's source, for tools that look at it without running it.

use pintle_jmespath::Expression;
use pintle_value::Value;

use super::anchor;
use super::braces::{self, Piece};

/// Whether any rule of a policy's document has this field, such as `validate`.
pub fn any_rule_has(policy: &Value, field: &str) -> bool {
    policy["spec"]["rules"]
        .items()
        .iter()
        .any(|rule| !rule[field].is_null())
}

/// The field that a key of a pattern or an overlay names: `name` for `=(name)`.
pub fn field(key: &str) -> &str {
    anchor::split(key).1
}

/// The syntax tree of JMESPath that is written without braces. Each variable within it is read as a masked name.
pub fn expression(text: &str) -> Option<Expression> {
    braces::outline(text)
}

/// Every `{{ variable }}` of a string at any depth, as the offset and the [`expression`] of what its braces hold.
pub fn variables(text: &str) -> Vec<(usize, Expression)> {
    let mut found = Vec::new();
    let mut pending = vec![(0, text)];
    while let Some((offset, text)) = pending.pop() {
        for piece in braces::pieces(text) {
            let Piece::Variable(variable) = piece else { continue };
            let start = offset + variable.start + variable.body_offset;
            found.extend(expression(variable.body).map(|expression| (start, expression)));
            pending.push((start, variable.body));
        }
    }
    found
}

/// The text with a masked name of the same length in the place of each variable.
pub fn mask(text: &str) -> String {
    braces::pieces(text)
        .into_iter()
        .fold(String::new(), |masked, piece| match piece {
            Piece::Text(text) => masked + text,
            Piece::Variable(variable) => masked + &"_".repeat(variable.written.len()),
        })
}

/// Whether a name stands, in whole or in part, for a variable.
pub fn is_masked(name: &str) -> bool {
    braces::is_masked(name)
}
