//! What a verification that is in the cache adds to a review, and what a crowd of reviews asks of a registry.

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

use std::sync::Barrier;
use std::time::Duration;

use criterion::Criterion;
use pintle_engine::{Stage, evaluate};
use server::Server;
use signers::Signer;
use world::{Cluster, SIGNED, attestor, by_key, pod, request, rule, validating};

const CROWD: usize = 100;
/// How long the registry takes over an answer. A tag's digest is shared only among reviews that overlap.
const LATENCY: Duration = Duration::from_millis(200);

fn main() {
    let server = Server::start();
    let signer = Signer::new();
    let mut criterion = Criterion::default().configure_from_args();
    cached(&mut criterion, &server, &signer);
    criterion.final_summary();
    crowd(&server, &signer);
}

/// A verification adds the difference between `cached` and `unmatched`, whose policy is about other images.
fn cached(criterion: &mut Criterion, server: &Server, signer: &Signer) {
    let (image, digest) = signer.publish(server, "1");
    let pinned = format!("{image}@{digest}");
    let key = signer.pem();
    for (case, pattern) in [("unmatched", "other/*"), ("cached", "*")] {
        let classic = rule("p", &format!("imageReferences: ['{pattern}'], {}", by_key(&key)));
        let fields = format!(
            "matchImageReferences: [{{glob: '{pattern}'}}], {}, validations: [{SIGNED}]",
            attestor(&key)
        );
        for (name, policy, stage) in [
            ("verifyImages/mutating", classic.clone(), Stage::Mutating),
            ("verifyImages/validating", classic, Stage::Validating),
            (
                "ImageValidatingPolicy/validating",
                validating("p", &fields),
                Stage::Validating,
            ),
        ] {
            let cluster = Cluster::new(&[policy]);
            let mut request = request(pod(&pinned));
            let (_, said) = cluster.review(request.clone());
            assert!(said.is_empty() || said.starts_with("pass"), "{said}");
            assert_eq!(
                server.take_log().is_empty(),
                case == "unmatched",
                "only a matching policy fetches the signature"
            );
            request.stage = stage;
            let rules = &cluster.policies.entries()[..1];
            criterion.bench_function(&format!("{name}/{case}"), |bench| {
                bench.iter(|| evaluate(rules, &request, &cluster))
            });
            assert!(server.take_log().is_empty(), "the registry was asked again");
        }
    }
}

/// Whole reviews, through both webhooks, of an image that is new and is named by its tag.
fn crowd(server: &Server, signer: &Signer) {
    let (image, _) = signer.publish(server, "2");
    let start = Barrier::new(CROWD);
    let cluster = Cluster::new(&[rule("p", &by_key(&signer.pem()))]);
    server.intercept(|_| {
        std::thread::sleep(LATENCY);
        None
    });
    std::thread::scope(|threads| {
        for _ in 0..CROWD {
            threads.spawn(|| {
                start.wait();
                cluster.expect(&image, &["pass"]);
            });
        }
    });
    let calls = server.take_log();
    println!(
        "{CROWD} concurrent reviews of a new image made {} registry calls: {calls:#?}",
        calls.len()
    );
    assert_eq!(
        calls.len(),
        3,
        "one for the tag, one for the list of signatures, and one for the signature"
    );
}
