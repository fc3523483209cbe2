//! `pintle oci`, against a real registry.

use super::Workspace;
use super::registry::Registry;

const SCRIPT: &str = "
    pintle oci push policies -i REGISTRY/policies:v1
    pintle oci pull pulled -i REGISTRY/policies:v1 && pintle lint pulled
    pintle oci pull pulled -i REGISTRY/policies:v2
    pintle oci push resources.yaml -i REGISTRY/policies:v1
    pintle oci push policies -i REGISTRY/Policies::
";

const BUNDLES: &str = r"
    pintle oci validate bundle --strict
    pintle oci validate bundle --kyverno-version 1.19
    pintle oci push bundle -i REGISTRY/shop:v1
    pintle oci pull pulled -i REGISTRY/shop:v1 && diff -r bundle pulled
    pintle oci inspect -i REGISTRY/shop:v1 | sed 's/sha256:.*/DIGEST/'
    pintle oci inspect -i REGISTRY/shop:v1 -o json | pintle jp query '[keys(@), config.resources, compatibility]'
    pintle oci validate -i REGISTRY/shop:v1
    pintle oci push bundle -i REGISTRY/again:v2 2>said; for it in shop:v1 again:v2; do pintle oci resolve -i REGISTRY/$it --digest-only; done | uniq | wc -l
    pintle apply oci://$(pintle oci resolve -i REGISTRY/shop:v1) -r resources.yaml
    pintle apply oci://REGISTRY/shop:v9 -r resources.yaml
    pintle oci push policies --format bundle -i REGISTRY/shop:v2
    cp -r bundle twice; cp twice/team/replicas.yaml twice/copy.yml; pintle oci validate twice
    sed '1,/^---/d' bundle/team/replicas.yaml >alone.yaml; pintle oci push alone.yaml -i REGISTRY/shop:v2
    pintle oci push alone.yaml --format layers -i REGISTRY/shop:v2 && pintle oci validate -i REGISTRY/shop:v2
";

#[test]
fn oci_pulls_what_it_pushed() {
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(with_registry(SCRIPT));
    });
}

#[test]
fn oci_keeps_bundles() {
    insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(with_registry(BUNDLES));
    });
}

fn with_registry(script: &str) -> String {
    let registry = Registry::start();
    let address = registry.address();
    let transcript = Workspace::new().transcript(&script.replace("REGISTRY", &address));

    transcript.replace(&address, "REGISTRY")
}
