//! Kubernetes' own examples for the Pod Security Standards.

use std::path::Path;
use std::sync::Arc;

use pintle_engine::{Status, Verdict, evaluate};
use pintle_policy::{Phase, Policy, PolicySet};
use pintle_value::{Value, json, yaml};

use crate::story::{Cluster, request};

fn verdict(level: &str, version: &str, pod: Value) -> Verdict {
    let policy = json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "standards"},
        "spec": {"rules": [{
            "name": level,
            "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
            "validate": {"podSecurity": {"level": level, "version": version}},
        }]},
    });
    let set = PolicySet::new(vec![Arc::new(Policy::compile(&policy).unwrap())], Vec::new());
    let request = request(&Value::object([("object", pod)]));
    evaluate(request.candidates(&set, Phase::Validate), &request, &Cluster::default())
        .outcomes
        .remove(0)
        .verdict
}

#[test]
#[ignore = "needs a public suite: see CONTRIBUTING.md"]
fn public_suite_each_example_passes_or_fails_the_check_that_it_is_named_for() {
    let suite = Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join("pod-security");
    let list = |folder: &Path| {
        folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect::<Vec<_>>()
    };
    let name = |path: &Path| path.file_stem().unwrap().to_string_lossy().into_owned();
    let mut count = 0;
    for level in ["baseline", "restricted"] {
        for folder in list(&suite.join(level)) {
            let version = folder.file_name().unwrap().to_str().unwrap();
            for file in ["pass", "fail"]
                .into_iter()
                .flat_map(|expected| list(&folder.join(expected)))
            {
                let verdict = verdict(
                    level,
                    version,
                    yaml::parse(&std::fs::read_to_string(&file).unwrap()).unwrap(),
                );
                let context = format!("{}: {}", file.display(), verdict.message);
                assert_eq!(
                    Some(verdict.status),
                    Status::named(&name(file.parent().unwrap())),
                    "{context}"
                );
                if let Some((_, failed)) = verdict.properties.iter().find(|(key, _)| key == "controls") {
                    assert!(
                        failed
                            .to_lowercase()
                            .contains(name(&file).trim_end_matches(char::is_numeric)),
                        "{context}"
                    );
                }
                count += 1;
            }
        }
    }
    eprintln!("{count} examples");
    assert!(count > 200);
}
