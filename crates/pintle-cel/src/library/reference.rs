//! The reference page, made from the documentation beside each function.

use super::{Function, LIBRARIES, Library};
use crate::Libraries;

/// The text of `docs/reference/cel.md`.
pub fn reference() -> String {
    let documented = LIBRARIES
        .iter()
        .filter(|library| !library.needs.contains(Libraries::SPECIFICATION));
    include_str!("language.md").to_owned() + &documented.map(|library| section(library)).collect::<String>()
}

/// Every example in the reference, with the libraries that it needs. Each is true, and asks nothing of a host.
pub fn examples() -> impl Iterator<Item = (Libraries, &'static str)> {
    LIBRARIES.iter().flat_map(|library| {
        library
            .functions
            .iter()
            .flat_map(|function| function.examples)
            .map(|example| (library.needs, *example))
    })
}

fn section(library: &Library) -> String {
    format!("\n## {}\n\n{}", library.title, prose(library.doc))
        + &library.functions.iter().map(entry).collect::<String>()
}

fn entry(function: &Function) -> String {
    let signatures = function.signatures.iter().map(|signature| format!("{signature}\n"));
    let examples = function.examples.iter().map(|example| format!("  {example}\n"));
    format!(
        "\n{}\n```text\n{}```\n",
        prose(function.doc),
        signatures.chain(examples).collect::<String>()
    )
}

fn prose(doc: &str) -> String {
    doc.lines().map(|line| format!("{}\n", line.trim_start())).collect()
}
