//! What the policy kinds make of signatures.

use pintle_engine::Request;
use pintle_policy::Policy;
use pintle_policy::matcher::{ApiType, Operation};
use pintle_value::{Value, json};

use super::server::Server;
use super::signers::Signer;
use super::world::{Cluster, SIGNED, attestor, by_key, pod, request, rule, validating, with_rule_fields};

const RECORD: &str = "kyverno.io/verify-images";

#[test]
fn a_verified_image_is_pinned_and_the_record_cannot_be_forged() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, digest) = signer.publish(&server, "1");
    let unsigned = format!("{}/app@{}", server.host, server.image("2"));
    let signed = format!("{}/app@{digest}", server.host);
    // The rule that only requires comes first, and in another webhook.
    let verifying = rule(
        "b",
        &format!("skipImageReferences: ['*/free*'], {}", by_key(&signer.pem())),
    );
    let cluster = Cluster::new(&[rule("a", "mutateDigest: false"), verifying]);
    let admitted = cluster.expect(&image, &["pass: image verified\npass: image verified"]);
    assert_eq!(
        admitted["spec"]["containers"][0]["image"].text(),
        format!("{image}@{digest}")
    );
    assert_eq!(
        admitted.annotations()[RECORD].text(),
        format!(r#"{{"{signed}":"pass"}}"#)
    );
    cluster.expect(
        &format!("{}/free@{digest}", server.host),
        &["pass", "\nskip: skipping image reference"],
    );

    let mut forged = pod(&unsigned);
    forged.set(
        &["metadata", "annotations", RECORD],
        format!(r#"{{"{unsigned}":"pass","other":"pass"}}"#),
    );
    let (object, said) = cluster.review(request(forged.clone()));
    assert!(
        said.starts_with(&format!("fail: unverified image {unsigned}\nfail: failed to verify")),
        "{said}"
    );
    assert_eq!(
        object.annotations()[RECORD].text(),
        format!(r#"{{"{unsigned}":"fail"}}"#)
    );

    let update = |old: &Value, new: &Value| {
        cluster.review(
            request(new.clone())
                .with_old_object(old.clone())
                .with_operation(Operation::Update),
        )
    };
    assert_eq!(update(&admitted, &admitted).0, admitted);
    assert!(update(&pod(&unsigned), &pod(&unsigned)).1.starts_with("skip"));
    assert!(update(&admitted, &admitted).1.starts_with("pass"));
    assert!(update(&admitted, &forged).1.starts_with("fail"));
    Cluster::new(&[rule("a", "mutateDigest: false")]).expect(&image, &[&format!("fail: missing digest for {image}")]);
}

#[test]
fn a_tenants_policy_vouches_for_nothing_outside_it() {
    let server = Server::start();
    let signer = Signer::new();
    let mut own = rule("b", &by_key(&signer.pem()));
    own.set(&["kind"], "Policy");
    own.set(&["metadata", "namespace"], "shop");
    let said = Cluster::new(&[rule("a", "mutateDigest: false"), own])
        .review(request(pod(&signer.publish(&server, "1").0)))
        .1;
    assert!(
        said.contains("fail: unverified image") && said.contains("pass"),
        "{said}"
    );
}

#[test]
fn attestors_are_counted_through_nested_sets() {
    let server = Server::start();
    let [a, b, c] = [(); 3].map(|()| Signer::new());
    let (image, digest) = a.publish(&server, "1");
    server.attach(
        &digest,
        "sig",
        &[a.signature(&server, &digest), b.signature(&server, &digest)],
    );
    let keys = |pem: String| format!("{{keys: {{publicKeys: {pem:?}, rekor: {{ignoreTlog: true}}}}}}");
    let judge = |count, inner| {
        let nested = format!(
            "{{attestor: {{count: {inner}, entries: [{}]}}}}",
            keys(c.pem() + &b.pem())
        );
        Cluster::new(&[rule(
            "p",
            &format!(
                "attestors: [{{count: {count}, entries: [{nested}, {}]}}]",
                keys(a.pem())
            ),
        )])
    };
    judge(2, 1).expect(&image, &["pass"]);
    judge(1, 2).expect(&image, &["pass"]);
    judge(2, 2).expect(
        &image,
        &[
            "fail",
            ".attestors[0].entries[0].attestor.entries[0].keys: no matching signatures",
        ],
    );
}

#[test]
fn an_image_validating_policy_pins_validates_and_requires() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, digest) = signer.publish(&server, "1");
    server.image("2");
    let attestors =
        "attestors: [{name: a, cosign: {key: {expression: variables.key}, ctlog: {insecureIgnoreTlog: true}}}]";
    let variables = format!(
        "variables: [{{name: key, expression: {:?}}}]",
        format!("{:?}", signer.pem())
    );
    let fields = format!("matchImageReferences: [{{expression: \"!ref.contains('free')\"}}], {variables}, {attestors}");
    let cluster = Cluster::new(&[validating("p", &format!("{fields}, validations: [{SIGNED}]"))]);
    let admitted = cluster.expect(&image, &["pass"]);
    assert_eq!(
        admitted["spec"]["containers"][0]["image"].text(),
        format!("{image}@{digest}")
    );
    cluster.expect(&format!("{}/app:2", server.host), &["fail: unsigned"]);
    cluster.expect(&format!("{}/free:2", server.host), &["pass"]);
    cluster.expect(
        &format!("{}/app:absent", server.host),
        &["fail", "does not have a digest"],
    );
    let user = "{expression: \"images.containers.all(i, image.GetMetadata(i).config.config.User == '1')\"}";
    Cluster::new(&[validating("p", &format!("attestors: [], validations: [{user}]"))])
        .expect(&image, &["fail", "is not verified: no policy performed"]);
    server.intercept(|_| Some((503, String::new(), Vec::new())));
    cluster.expect(&image, &["error", "503"]);
}

#[test]
fn a_checks_own_annotations_hold_for_its_attestors() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, digest) = signer.publish(&server, "1");
    signer.attest(&server, &digest, "scan");
    let keys = by_key(&signer.pem());
    for demand in [format!("attestations: [{{type: scan, {keys}}}]"), keys] {
        Cluster::new(&[rule("p", &demand)]).expect(&image, &["pass"]);
        Cluster::new(&[rule("p", &format!("annotations: {{team: shop}}, {demand}"))])
            .expect(&image, &["fail", "annotations mismatch"]);
    }
}

#[test]
fn a_tag_stays_and_is_recorded_without_mutate_digest() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, _) = signer.publish(&server, "latest");
    let policy = rule(
        "p",
        &format!("mutateDigest: false, verifyDigest: false, {}", by_key(&signer.pem())),
    );
    let written = image.trim_end_matches(":latest");
    let admitted = Cluster::new(&[policy]).expect(written, &["pass"]);
    assert_eq!(admitted["spec"], pod(written)["spec"]);
    assert_eq!(
        admitted.annotations()[RECORD].text(),
        format!(r#"{{"{image}":"pass"}}"#)
    );
}

#[test]
fn a_scan_passes_only_what_is_verified() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, _) = signer.publish(&server, "1");
    let scan = |policies: &[Value], image: &str| {
        let (object, said) =
            Cluster::new(policies).review(Request::existing(request(pod(image)).api().clone(), pod(image)));
        assert_eq!(object, pod(image));
        said
    };
    let requiring = rule("a", "mutateDigest: false, verifyDigest: false");
    let verifying = rule("b", &by_key(&signer.pem()));
    assert_eq!(
        scan(std::slice::from_ref(&requiring), &image),
        format!("fail: unverified image {image}")
    );
    assert_eq!(
        scan(&[requiring, verifying], &image),
        format!("pass: image verified\npass: verified image signatures for {image}")
    );
}

#[test]
fn faults_in_a_policy_are_named() {
    let projecting = "imageExtractors: {Pod: [{path: /spec/url, jmesPath: \"trim_prefix(@, 'docker://')\"}]}";
    let extracting = with_rule_fields(rule("p", ""), projecting);
    for (policy, expected) in [
        (
            rule("p", "attestors: [{count: 2, entries: [{keyless: {}}]}]"),
            "attestors[0].count: Count cannot exceed",
        ),
        (
            rule("p", "attestors: [{entries: [{keys: {}}]}]"),
            "entries[0].keys: A public key, kms key or secret is required",
        ),
        (
            rule("p", "attestors: [{entries: [{keyless: {subjectRegExp: '('}}]}]"),
            "keyless.subjectRegExp",
        ),
        (
            rule("p", "type: Notary, attestors: [{entries: [{keyless: {}}]}]"),
            "must give certificates",
        ),
        (extracting, "jmespath may not be used in an image extractor"),
        (rule("p", "failureAction: Audit"), "mutateDigest must be set to false"),
        (
            validating(
                "p",
                "attestors: [{name: a, cosign: {key: {expression: '1'}}}], validations: []",
            ),
            "attestors[0].cosign.key.expression",
        ),
    ] {
        let said = Policy::compile(&policy).unwrap().problems.summary();
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn each_template_of_a_custom_workload_is_pinned_and_verified() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, digest) = signer.publish(&server, "1");
    let unsigned = format!("{}/app@{}", server.host, server.image("2"));
    let autogen = "autogen: {podControllers: {controllers: [fleets.v1.ships.example]}}";
    let policy = validating(
        "p",
        &format!("{autogen}, {}, validations: [{SIGNED}]", attestor(&signer.pem())),
    );
    let cluster = Cluster::new(&[policy]);
    let fleet = |images: [&str; 2]| {
        let ships = images.map(|image| json!({"spec": pod(image)["spec"]}));
        json!({"apiVersion": "ships.example/v1", "kind": "Fleet", "metadata": pod("")["metadata"], "spec": {"ships": ships}})
    };
    let review = |images| {
        let api = ApiType::new("ships.example/v1", "Fleet", "fleets", true);
        cluster.review(Request::new(Operation::Create, api, fleet(images)))
    };
    let pinned = format!("{image}@{digest}");
    assert_eq!(
        review([&image, &image]),
        (fleet([&pinned, &pinned]), "pass: success".into())
    );
    assert_eq!(
        review([&image, &unsigned]).1,
        "fail: unsigned (pod template at spec.ships[1])"
    );
}
