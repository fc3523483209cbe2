//! The difference between two texts, as a unified diff.

use std::time::Duration;

use similar::TextDiff;

/// Past this, the diff is still right but may be longer than it need be.
const TIMEOUT: Duration = Duration::from_secs(1);

/// Each side is given as its name and its text.
pub fn unified((old_name, old): (&str, &str), (new_name, new): (&str, &str)) -> String {
    TextDiff::configure()
        .timeout(TIMEOUT)
        .diff_lines(old, new)
        .unified_diff()
        .header(old_name, new_name)
        .to_string()
}
