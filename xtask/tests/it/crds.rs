//! Our CRDs against Kyverno's.

use std::fs;

use pintle_value::{Value, yaml};

use crate::{files_in, render, suite};

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

#[test]
fn the_users_sync_options_are_kept_beside_ours() {
    let given = r"--set=crds.annotations.argocd\.argoproj\.io/sync-options=Replace=true";
    let crds = render(&["--show-only=templates/crds.yaml", given]);
    assert_eq!(
        crds[0].annotations()[SYNC_OPTIONS],
        "Replace=true,Prune=false,Delete=false"
    );
}

#[test]
fn all_are_kept_when_the_release_goes() {
    let crds: Vec<_> = render(&[])
        .into_iter()
        .filter(|object| object.kind() == "CustomResourceDefinition")
        .collect();
    assert_eq!(crds.len(), 22);
    for crd in crds {
        assert_eq!(crd.annotations()["helm.sh/resource-policy"], "keep", "{}", crd.name());
        assert_eq!(crd.annotations()[SYNC_OPTIONS], "Prune=false,Delete=false");
        assert_eq!(crd.annotations()["kustomize.toolkit.fluxcd.io/prune"], "disabled");
        // `kubectl apply` keeps a copy in an annotation, which may hold 256 KiB.
        assert!(crd.to_string().len() < 256 << 10, "{}", crd.name());
    }
}

#[test]
#[ignore = "needs a private suite: see CONTRIBUTING.md"]
fn private_suite_each_accepts_keeps_and_defaults_what_kyvernos_does() {
    let folder = suite("../reference/crds");
    let ours = render(&[]);
    let mut faults = Vec::new();
    let files: Vec<_> = files_in(&folder).iter().flat_map(|group| files_in(group)).collect();
    assert_eq!(files.len(), 22);
    for file in files {
        let reference = yaml::parse(&fs::read_to_string(file).unwrap()).unwrap();
        let theirs = &reference["spec"];
        let name = reference.name();
        let ours = &ours.iter().find(|crd| crd.name() == name).unwrap()["spec"];
        for field in ["group", "scope", "names"] {
            assert_eq!(ours[field], theirs[field], "{name}");
        }
        assert_eq!(
            ours["versions"].items().len(),
            theirs["versions"].items().len(),
            "{name}"
        );
        for (ours, theirs) in ours["versions"].items().iter().zip(theirs["versions"].items()) {
            if theirs["served"] == Value::Bool(true) {
                let [ours, theirs] = [ours, theirs].map(|version| version["additionalPrinterColumns"].items());
                assert!(ours.starts_with(theirs), "{name}: columns");
            }
            for field in ["name", "served", "storage", "deprecated", "selectableFields"] {
                assert_eq!(ours[field], theirs[field], "{name}: {field}");
            }
            assert_eq!(
                ours["subresources"]["status"], theirs["subresources"]["status"],
                "{name}"
            );
            let at = format!("{name} {}", theirs["name"].text());
            compare(
                &ours["schema"]["openAPIV3Schema"],
                &theirs["schema"]["openAPIV3Schema"],
                &at,
                &mut faults,
            );
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

const KEEPS_ALL: &str = "x-kubernetes-preserve-unknown-fields";

fn compare(ours: &Value, theirs: &Value, at: &str, faults: &mut Vec<String>) {
    let mut require = |holds: bool, fault: &str| faults.extend((!holds).then(|| format!("{at}: {fault}")));
    if ours.is_null() {
        return require(theirs.is_null(), "is missing");
    }
    require(ours["default"] == theirs["default"], "has another default");
    if ours["type"].is_null() {
        return require(
            !ours[KEEPS_ALL].is_null() && !theirs.to_string().contains(r#""default":"#),
            "loses fields or defaults",
        );
    }
    let within = |part: &Value, whole: &Value| part.items().iter().all(|item| whole.items().contains(item));
    require(within(&ours["required"], &theirs["required"]), "requires more");
    require(
        ours["enum"].is_null() || !theirs["enum"].is_null() && within(&theirs["enum"], &ours["enum"]),
        "allows less",
    );
    for keyword in ["type", "oneOf", "not", "x-kubernetes-list-map-keys"] {
        require(ours[keyword] == theirs[keyword], &format!("has another {keyword}"));
    }
    for keyword in ["minimum", "maxLength", "minLength", "minItems", "pattern"] {
        require(
            ours[keyword].is_null() || ours[keyword] == theirs[keyword],
            &format!("has another {keyword}"),
        );
    }
    require(
        theirs[KEEPS_ALL].is_null() || ours[KEEPS_ALL] == theirs[KEEPS_ALL],
        "drops unknown fields",
    );
    for (field, theirs) in theirs["properties"].entries() {
        compare(
            &ours["properties"][field.as_str()],
            theirs,
            &format!("{at}.{field}"),
            faults,
        );
    }
    for keyword in ["items", "additionalProperties"] {
        compare(&ours[keyword], &theirs[keyword], &format!("{at}[]"), faults);
    }
}
