//! Which images a policy is about, and that none slips away from it.

use pintle_value::json;

use super::server::Server;
use super::signers::Signer;
use super::world::{Cluster, SIGNED, attestor, by_key, pod, request, rule, validating, with_rule_fields};

#[test]
fn pinning_takes_no_image_out_of_an_image_validating_policy() {
    let server = Server::start();
    let signer = Signer::new();
    let app = format!("{}/app", server.host);
    let digest = server.image("latest");
    let tagged = format!("{app}:latest");
    for (filter, image) in [
        (format!("glob: '{tagged}'"), &tagged),
        (format!("glob: '{tagged}'"), &format!("{tagged}@{digest}")),
        (format!("glob: '{app}'"), &app),
        ("expression: \"ref.endsWith(':latest')\"".into(), &tagged),
        ("expression: \"ref.endsWith('/app')\"".into(), &app),
    ] {
        let fields = format!(
            "matchImageReferences: [{{{filter}}}], {}, validations: [{SIGNED}]",
            attestor(&signer.pem())
        );
        Cluster::new(&[validating("p", &fields)]).expect(image, &["fail: unsigned"]);
    }
}

#[test]
fn a_tag_beside_a_digest_brings_an_image_in_and_never_out() {
    let server = Server::start();
    let signer = Signer::new();
    let patterns = "imageReferences: ['*/app:*'], skipImageReferences: ['*:dev']";
    let cluster = Cluster::new(&[rule("p", &format!("{patterns}, {}", by_key(&signer.pem())))]);
    let admitted = cluster.expect(&signer.publish(&server, "1").0, &["pass"]);
    assert_eq!(
        cluster.review(request(admitted.clone())).0,
        admitted,
        "a second round changes nothing"
    );
    let dev = format!("{}/app:dev", server.host);
    let digest = server.image("dev");
    cluster.expect(&dev, &["skip"]);
    cluster.expect(&format!("{dev}@{digest}"), &["fail", "no signatures found"]);
}

/// An error could be ignored, and the other containers would run.
#[test]
fn an_absent_or_malformed_image_is_a_failure_and_no_error() {
    let server = Server::start();
    let signer = Signer::new();
    let lax = "validationConfigurations: {mutateDigest: false, verifyDigest: false}";
    for policy in [
        rule("p", &by_key(&signer.pem())),
        validating("p", &format!("{}, validations: [{SIGNED}]", attestor(&signer.pem()))),
        validating(
            "p",
            &format!("{lax}, {}, validations: [{SIGNED}]", attestor(&signer.pem())),
        ),
    ] {
        let cluster = Cluster::new(&[policy]);
        for name in ["app:absent", "App", "app@1"] {
            cluster.expect(&format!("{}/{name}", server.host), &["fail"]);
        }
    }
}

#[test]
fn every_kind_of_container_is_verified() {
    let server = Server::start();
    let signer = Signer::new();
    let signed = signer.publish(&server, "1").0;
    let unsigned = format!("{}/app@{}", server.host, server.image("2"));
    let partial = validating("p", &format!("{}, validations: [{SIGNED}]", attestor(&signer.pem())));
    for policy in [rule("p", &by_key(&signer.pem())), partial] {
        for group in ["initContainers", "ephemeralContainers"] {
            let mut object = pod(&signed);
            object.set(&["spec", group], json!([{"name": "side", "image": unsigned.as_str()}]));
            let said = Cluster::new(std::slice::from_ref(&policy)).review(request(object)).1;
            assert!(said.starts_with("fail") && said.contains(&unsigned), "{said}");
        }
    }
}

#[test]
fn extractors_find_the_images_of_a_custom_resource() {
    let server = Server::start();
    let signer = Signer::new();
    let (image, digest) = signer.publish(&server, "1");
    let unsigned = format!("{}/app:2", server.host);
    server.image("2");
    let task = |images: &[&str]| {
        let steps: Vec<_> = images.iter().map(|image| json!({"uses": *image})).collect();
        request(json!({"apiVersion": "v1", "kind": "Task", "metadata": {"name": "t"}, "spec": {"steps": steps}}))
    };
    let extracting = |check: &str, extractor: &str| {
        let fields = format!("match: {{resources: {{kinds: [Task]}}}}, imageExtractors: {{Task: [{extractor}]}}");
        Cluster::new(&[with_rule_fields(
            rule("p", &format!("{}, {check}", by_key(&signer.pem()))),
            &fields,
        )])
    };
    let plain = extracting("", "{path: /spec/steps/*/uses}");
    let (pinned, said) = plain.review(task(&[&image]));
    assert_eq!(
        (pinned["spec"]["steps"][0]["uses"].text(), &*said),
        (&*format!("{image}@{digest}"), "pass: image verified")
    );
    assert!(
        plain
            .review(task(&[&image, &unsigned]))
            .1
            .starts_with(&format!("fail: failed to verify image {unsigned}"))
    );
    let trimming = "{path: /spec/steps/*, value: uses, jmesPath: \"trim_prefix(@, 'docker://')\"}";
    let projected = extracting("mutateDigest: false, verifyDigest: false", trimming);
    assert!(
        projected
            .review(task(&[&format!("docker://{image}")]))
            .1
            .starts_with("pass")
    );
    assert!(
        projected
            .review(task(&[&format!("docker://{unsigned}")]))
            .1
            .starts_with("fail")
    );

    let images = "images: [{name: steps, expression: 'object.spec.steps.map(s, s.uses)'}]";
    let validation = SIGNED.replace("containers", "steps");
    let fields = format!(
        "{images}, validationConfigurations: {{verifyDigest: false}}, {}",
        attestor(&signer.pem())
    );
    let policy = validating("p", &format!("{fields}, validations: [{validation}]"))
        .to_string()
        .replace("\"pods\"", "\"tasks\"");
    let cluster = Cluster::new(&[json::parse(policy).unwrap()]);
    assert!(cluster.review(task(&[&image])).1.starts_with("pass"));
    assert_eq!(cluster.review(task(&[&image, &unsigned])).1, "fail: unsigned");
}

#[test]
fn a_validation_reads_the_registry() {
    let server = Server::start();
    let context = "[{name: data, imageRegistry: {reference: '{{ element.image }}', jmesPath: configData.config}}]";
    let deny = "{conditions: {all: [{key: '{{ data.User }}', operator: Equals, value: root}]}}";
    let each = format!("{{list: request.object.spec.containers, context: {context}, deny: {deny}}}");
    let fields = format!("verifyImages: [], validate: {{message: no root, foreach: [{each}]}}");
    let cluster = Cluster::new(&[with_rule_fields(rule("p", ""), &fields)]);
    for (user, expected) in [("web", "pass"), ("root", "fail")] {
        server.image(user);
        cluster.expect(&format!("{}/app:{user}", server.host), &[expected]);
    }
}
