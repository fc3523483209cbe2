//! The classic kinds, from document to outcome.

mod laws;
mod pod_security;
mod suites;

#[test]
fn fixtures_give_their_snapshots() {
    crate::story::check_fixtures("classic");
}
