//! The classic kinds, from document to outcome.

mod absence;
mod existing;
mod laws;
mod limits;
mod pod_security;
mod suites;

use pintle_policy::{Policy, Reads};
use pintle_value::json;

#[test]
fn fixtures_give_their_snapshots() {
    crate::story::check_fixtures("classic");
}

/// A scan repeats a rule that reads the clock, and one that may wait for DNS leaves the async thread.
#[test]
fn the_functions_in_a_projection_count_as_read() {
    for (expression, reads) in [
        ("time_since('', @, '')", Reads::VOLATILE),
        ("is_external_url(@)", Reads::OUTSIDE),
    ] {
        let context = [json!({"name": "v", "variable": {"value": "a", "jmesPath": expression}})];
        let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
        let spec = json!({"rules": [{"name": "r", "match": pods, "context": context, "validate": {"deny": {}}}]});
        let document = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "spec": spec});
        assert_eq!(Policy::compile(&document).unwrap().rules.first().unwrap().reads, reads);
    }
}
