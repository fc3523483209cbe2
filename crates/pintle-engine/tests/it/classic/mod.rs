//! The classic kinds, from document to outcome.

mod laws;
mod pod_security;
mod story;
mod suites;

use std::path::Path;

/// Each file in `fixtures` is a [`story`], and has the snapshot of the same name.
#[test]
fn fixtures_give_their_snapshots() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/classic/fixtures");
    for file in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let told = story::tell(&std::fs::read_to_string(&file).unwrap());
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(file.file_stem().unwrap().to_str().unwrap(), told);
        });
    }
}
