//! Leads from `helm template`'s output back to the chart.

use std::path::Path;

use pintle_files::Origin;
use pintle_value::yaml::Position;

use super::Finding;

impl Finding {
    /// A pipe is no file that a code host could show. Rendering moves lines, so this points at the top of the template.
    pub(crate) fn point_at_template(&mut self, origin: &Origin) {
        let is_piped = &*origin.source.name == "<stdin>" || origin.source.name.starts_with("/dev/");
        let mut header = origin
            .document
            .text()
            .lines()
            .take_while(|line| line.starts_with(['#', '-']));
        if let (true, Some(source)) = (is_piped, header.find_map(|it| it.strip_prefix("# Source: "))) {
            (self.file, self.position) = (locate(source.trim()), Some(Position { line: 1, column: 1 }));
        }
    }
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
