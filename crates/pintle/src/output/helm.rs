//! Leads from `helm template`'s output back to the chart.

use std::path::Path;

use pintle_files::Origin;

/// The template that a piped document was rendered from, by its `# Source:` comment.
pub(super) fn template(origin: &Origin) -> Option<String> {
    let is_piped = &*origin.source.name == "<stdin>" || origin.source.name.starts_with("/dev/");
    if !is_piped {
        return None;
    }
    let mut header = origin
        .document
        .text()
        .lines()
        .take_while(|line| line.starts_with(['#', '-']));
    let source = header.find_map(|line| line.strip_prefix("# Source: "))?;
    Some(locate(source.trim()))
}

/// Helm begins the path with the chart's name. The chart may be the working folder, or be in `charts`.
fn locate(source: &str) -> String {
    let within = source.split_once('/').map_or(source, |(_, within)| within);
    let candidates = [source.to_owned(), format!("charts/{source}"), within.to_owned()];
    candidates
        .into_iter()
        .find(|path| Path::new(path).is_file())
        .unwrap_or_else(|| source.to_owned())
}
