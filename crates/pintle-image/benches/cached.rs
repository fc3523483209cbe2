//! What a verification that is in the cache adds to a review.

#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    dead_code,
    reason = "the tests' helpers, of which a few are used"
)]

#[path = "../src/tests/server.rs"]
mod server;
#[path = "../src/tests/signers.rs"]
mod signers;
#[path = "../src/tests/world.rs"]
mod world;

use criterion::Criterion;
use pintle_engine::{Stage, Status, evaluate};

fn main() {
    let (server, signer) = (server::Server::start(), signers::Signer::new());
    let (image, digest) = signer.publish(&server, "1");
    let cluster = world::Cluster::new(&[world::rule("signed", &world::by_key(&signer.pem()))]);
    let mut request = world::request(world::pod(&format!("{image}@{digest}")));
    let rules = &cluster.policies.entries()[..1];
    assert_eq!(evaluate(rules, &request, &cluster).outcomes[0].status(), Status::Pass);
    server.take_log();

    let mut criterion = Criterion::default().configure_from_args();
    for (name, stage) in [("cached/mutating", Stage::Mutating), ("cached/validating", Stage::Validating)] {
        request.stage = stage;
        criterion.bench_function(name, |bench| bench.iter(|| evaluate(rules, &request, &cluster)));
    }
    assert!(server.take_log().is_empty(), "the registry was asked");
    criterion.final_summary();
}
