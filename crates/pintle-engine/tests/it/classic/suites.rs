//! Real policies load.

use std::path::{Path, PathBuf};

use pintle_policy::{Exception, Policy};
use pintle_value::yaml;

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let visible = entries.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.'));
    visible
        .flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] })
        .collect()
}

#[test]
#[ignore = "needs a public suite: see CONTRIBUTING.md"]
fn public_suite_policies_of_the_library_load() {
    assert_loads("policies", 300);
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_policies_of_users_load() {
    assert_loads("field/policies", 30);
}

fn assert_loads(suite: &str, at_least: usize) {
    let mut loaded = 0;
    let mut refused = Vec::new();
    for file in files(&Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join(suite)) {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        if file.extension().is_none_or(|extension| extension != "yaml") || !text.contains(" kyverno.io/v") {
            continue;
        }
        for document in yaml::parse_all(&text)
            .unwrap()
            .iter()
            .filter(|document| document.gvk().group == "kyverno.io")
        {
            let problems = Policy::compile(document).map(|policy| policy.problems);
            let problems = problems
                .or_else(|| Some(Exception::compile(document)?.problems))
                .unwrap_or_default();
            refused.extend(
                problems
                    .errors()
                    .map(|problem| format!("{}: {problem}", file.display())),
            );
            loaded += 1;
        }
    }
    assert!(
        refused.is_empty() && loaded >= at_least,
        "of {loaded} documents:\n{}",
        refused.join("\n")
    );
}
