//! Writes the reference page from the table of functions.

use crate::Function;
use crate::functions::{ASSERTION_FUNCTIONS, GROUPS};

/// The text of `docs/reference/jmespath.md`.
pub fn reference() -> String {
    let mut page = String::from(include_str!("reference.md"));
    for (title, functions) in GROUPS
        .into_iter()
        .chain([("Only in assertion trees", ASSERTION_FUNCTIONS)])
    {
        page.push_str(&format!(
            "\n## {title}\n\n| Function | What it gives | Example | Result |\n|---|---|---|---|\n"
        ));
        page.extend(functions.iter().map(row));
    }
    page
}

fn row(function: &Function) -> String {
    let (example, result) = function.example;
    let cells = [
        format!("`{function}`"),
        function.doc.into(),
        format!("`` {example} ``"),
        format!("`{result}`"),
    ];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}
