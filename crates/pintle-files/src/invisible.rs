//! Characters that cannot be seen, and that the YAML parser blames on something else.

use std::ops::Range;

/// The characters to look for, the message, and the hint.
const INVISIBLE: [(&str, &str, &str); 3] = [
    (
        ":\u{a0}",
        "a no-break space follows this key",
        "type a plain space in its place",
    ),
    (
        "-\u{a0}",
        "a no-break space follows this dash",
        "type a plain space in its place",
    ),
    ("\n\t", "this line is indented with a tab", "YAML takes only spaces"),
];

/// Looks for such a character near a syntax error, which the parser may report a line early or late. Gives its bytes,
/// the message and the hint.
pub(crate) fn cause(text: &str, offset: usize) -> Option<(Range<usize>, &'static str, &'static str)> {
    if text.contains('\r') && !text.contains('\n') {
        return Some((
            0..0,
            "the lines end in carriage returns alone",
            "save the file with LF or CRLF line endings",
        ));
    }
    let (before, after) = text.split_at_checked(offset)?;
    let start = before.rmatch_indices('\n').nth(1).map_or(0, |(newline, _)| newline);
    let end = after
        .match_indices('\n')
        .nth(1)
        .map_or(text.len(), |(newline, _)| offset + newline);
    INVISIBLE.into_iter().find_map(|(characters, what, remedy)| {
        let found = start + text.get(start..end)?.find(characters)?;
        Some((found + 1..found + characters.len(), what, remedy))
    })
}
