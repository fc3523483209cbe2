//! Input: an AdmissionReview, read as the webhook reads it and run through policies of each family.
#![no_main]

use std::sync::{Arc, LazyLock};

use pintle_engine::Request;
use pintle_fuzz::run;
use pintle_policy::{Policy, PolicySet};
use pintle_value::{json, yaml};

static POLICIES: LazyLock<PolicySet> = LazyLock::new(|| {
    let documents = yaml::parse_all(include_str!("review.yaml")).unwrap();
    let policies: Vec<_> = documents
        .iter()
        .map(|document| Arc::new(Policy::compile(document).unwrap()))
        .collect();
    policies
        .iter()
        .for_each(|policy| assert!(!policy.problems.has_errors(), "{}", policy.problems.summary()));
    PolicySet::new(policies, Vec::new())
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(review) = json::parse(input)
        .ok()
        .and_then(|mut review| review.unset(&["request"]))
    else {
        return;
    };
    let Ok(request) = Request::from_review(review) else {
        return;
    };
    let decide = |request: &Request| {
        let evaluation = run(&POLICIES, request);
        (
            evaluation
                .outcomes
                .iter()
                .map(|outcome| outcome.status())
                .collect::<Vec<_>>(),
            evaluation.object,
        )
    };
    // Background work evaluates a request that was stored as JSON.
    let stored = Request::from_review(json::parse(request.review().to_string()).unwrap()).unwrap();
    assert_eq!(decide(&stored), decide(&request));
});
