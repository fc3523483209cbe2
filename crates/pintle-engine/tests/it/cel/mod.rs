//! Everything that is written in CEL, from document to outcome.

mod native;

#[test]
fn fixtures_give_their_snapshots() {
    crate::story::check_fixtures("cel");
}
