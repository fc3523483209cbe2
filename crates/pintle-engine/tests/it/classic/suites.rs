//! Real policies load. They come from a folder beside the repository, without which this is skipped.

use std::path::{Path, PathBuf};

use pintle_policy::{Exception, Policy};
use pintle_value::yaml;

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let visible = entries.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.'));
    visible.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn policies_of_the_library_and_of_users_load() {
    let suites = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/suites");
    if !suites.exists() {
        eprintln!("skipped: {} is not there", suites.display());
        return;
    }
    let (mut loaded, mut refused) = (0, Vec::new());
    for file in ["field/policies", "policies"].into_iter().flat_map(|folder| files(&suites.join(folder))) {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        if file.extension().is_none_or(|extension| extension != "yaml") || !text.contains(" kyverno.io/v") {
            continue;
        }
        for document in yaml::parse_all(&text).unwrap().iter().filter(|document| document.gvk().group == "kyverno.io") {
            let problems = Policy::compile(document).map(|policy| policy.problems);
            let problems = problems.or_else(|| Some(Exception::compile(document)?.problems)).unwrap_or_default();
            refused.extend(problems.errors().map(|problem| format!("{}: {problem}", file.display())));
            loaded += 1;
        }
    }
    assert!(refused.is_empty() && loaded > 0, "of {loaded} documents:\n{}", refused.join("\n"));
}
