//! What `pintle convert --to native` writes, as a real API server sees it.

use std::path::Path;

use pintle_convert::{Options, Target, convert};
use pintle_sandbox::ControlPlane;
use pintle_value::{Value, yaml};

/// The documents of Kyverno's policy library, in which a policy's file is named after its folder.
fn library() -> Vec<Value> {
    let folder = Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join("policies");
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let files = files.filter(|file| file.is_file() && file.file_stem() == file.parent().and_then(Path::file_name));
    files
        .flat_map(|file| yaml::parse_all(&std::fs::read_to_string(file).unwrap()).unwrap())
        .collect()
}

#[test]
#[ignore = "reads the policy library"]
fn public_suite_the_api_server_accepts_every_native_conversion() {
    let server = ControlPlane::start().unwrap();
    let types = pintle_offline::OfflineCluster::default()
        .types
        .all()
        .cloned()
        .collect::<Vec<_>>();
    let options = Options {
        target: Target::Native,
        types: &types,
        exceptions: &[],
    };
    let mut accepted = 0;
    let mut refusals = Vec::new();
    for policy in library() {
        let converted = convert(&policy, options)
            .into_iter()
            .flat_map(|conversion| conversion.result);
        for document in converted.flat_map(|converted| converted.documents) {
            let plural = match document.kind() {
                "ValidatingAdmissionPolicy" => "validatingadmissionpolicies",
                _ => "validatingadmissionpolicybindings",
            };
            let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}?dryRun=All&fieldValidation=Strict");
            match server.call("POST", &path, Some(&document)) {
                Ok(_) => accepted += 1,
                Err(refusal) => refusals.push(refusal.to_string()),
            }
        }
    }
    assert_eq!(refusals, [""; 0]);
    assert!(accepted > 500, "only {accepted} policies and bindings were written");
}
