//! Input: a stream of policies of any kind, exceptions, and the objects to run them on.
#![no_main]

use std::sync::Arc;

use pintle_fuzz::{POD, create, run};
use pintle_policy::{Exception, Kind, Policy, PolicySet, check_write};
use pintle_value::yaml;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let Ok(documents) = yaml::parse_all(input) else { return };
    let policies = documents
        .iter()
        .filter_map(|document| Policy::compile_bound(document, &documents));
    let exceptions = documents.iter().filter_map(Exception::compile);
    let set = PolicySet::new(policies.map(Arc::new).collect(), exceptions.map(Arc::new).collect());
    for (old, new) in documents.iter().zip(documents.iter().skip(1)) {
        check_write(old, new);
    }
    for object in documents
        .iter()
        .filter(|document| Kind::of(document).is_none())
        .chain([&*POD])
    {
        run(&set, &create(object.get("object").unwrap_or(object)));
    }
});
