//! Kyverno's policy library, and users' policies.

use std::path::{Path, PathBuf};

use pintle_convert::{Target, check, to_yaml};
use pintle_diff::{Difference, DifferenceKind, Side, compare};
use pintle_value::{Value, yaml};

use crate::{conversions, search};

fn suite(name: &str) -> PathBuf {
    Path::new(&std::env::var("PINTLE_SUITES").unwrap()).join(name)
}

fn read(file: &Path) -> Vec<Value> {
    yaml::parse_all(&std::fs::read_to_string(file).unwrap()).unwrap_or_default()
}

/// The classic policies in the files that `is_wanted` takes.
fn policies(folder: &Path, is_wanted: fn(&Path) -> bool) -> Vec<(PathBuf, Value)> {
    let files = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let files = files.filter(|file| file.extension().is_some_and(|end| end == "yaml") && is_wanted(file));
    let documents = files.flat_map(|file| read(&file).into_iter().map(move |document| (file.clone(), document)));
    documents
        .filter(|(_, it)| pintle_policy::Kind::of(it).is_some_and(pintle_policy::Kind::is_classic))
        .collect()
}

/// In the library, a policy's file is named after its folder.
fn library() -> Vec<(PathBuf, Value)> {
    policies(&suite("policies"), |file| {
        file.file_stem() == file.parent().and_then(Path::file_name)
    })
}

fn has_cel(policy: &Value) -> bool {
    policy["spec"]["rules"]
        .items()
        .iter()
        .any(|rule| !rule["validate"]["cel"].is_null())
}

/// Whether every rule converts, and passes a short check.
fn converts(policy: &Value, target: Target, limit: usize) -> bool {
    let all = conversions(policy, &[], target);
    all.iter()
        .all(|it| it.result.is_ok() && (limit == 0 || check(policy, &[], &[it], search(limit)).differences.is_empty()))
}

#[test]
#[ignore = "reads the policy library"]
fn public_suite_the_library_converts() {
    let (embedded, classic): (Vec<_>, Vec<_>) = library().into_iter().map(|(_, policy)| policy).partition(has_cel);
    let count = |policies: &[Value], target, limit| policies.iter().filter(|it| converts(it, target, limit)).count();
    assert_eq!((count(&embedded, Target::Cel, 30), embedded.len()), (109, 109));
    let converted = count(&classic, Target::Cel, 60);
    let native = count(&classic, Target::Native, 0);
    println!(
        "of {} classic policies, {converted} convert, and {native} to native ones",
        classic.len()
    );
    assert!(converted >= 225 && native >= 137);
}

#[test]
#[ignore = "reads the policy library"]
fn public_suite_conversions_are_at_most_twice_as_long_as_hand_written_ones() {
    let mut ratios = Vec::new();
    for (file, policy) in library().iter().filter(|(_, policy)| !has_cel(policy)) {
        let within = file.strip_prefix(suite("policies")).unwrap().to_str().unwrap();
        let twins =
            ["-vpol/", "-mpol/", "-gpol/", "-dpol/"].map(|kind| suite("policies").join(within.replacen('/', kind, 1)));
        let converted: Result<Vec<_>, _> = conversions(policy, &[], Target::Cel)
            .into_iter()
            .map(|it| it.result)
            .collect();
        if let (Some(twin), Ok(converted)) = (twins.iter().find(|twin| twin.exists()), converted) {
            let ours: Vec<_> = converted.into_iter().flat_map(|it| it.documents).collect();
            let length = |text: &str| text.split_whitespace().map(str::len).sum::<usize>() as f64;
            ratios.push(length(&to_yaml(&ours)) / length(&std::fs::read_to_string(twin).unwrap()));
        }
    }
    ratios.sort_by(f64::total_cmp);
    println!(
        "the median of {} ratios is {:.2}",
        ratios.len(),
        ratios[ratios.len() / 2]
    );
    assert!(ratios.len() > 70 && ratios[ratios.len() / 2] <= 2.0);
}

#[test]
#[ignore = "reads the policy library"]
fn public_suite_the_holes_in_two_hand_conversions_are_found() {
    // One ignores init and ephemeral containers. The other names a subresource, and so loses its rules for controllers.
    let holes = [
        ("other", "require-image-checksum", "Pod"),
        ("best-practices", "restrict-image-registries", "Job"),
    ];
    for (folder, name, kind) in holes {
        let [old, new] = ["", "-vpol"].map(|kind| read(&suite(&format!("policies/{folder}{kind}/{name}/{name}.yaml"))));
        let report = compare(&Side::new(&old), &Side::new(&new), search(400));
        let is_hole = |it: &Difference| it.kind == DifferenceKind::Misses && it.case.api.kind.as_str() == kind;
        assert!(report.differences.iter().any(is_hole), "{name}");
    }
}

#[test]
#[ignore = "reads users' policies"]
fn private_suite_four_fifths_of_users_policies_convert() {
    let all = policies(&suite("field/policies"), |_| true);
    let converted = all
        .iter()
        .filter(|(_, policy)| converts(policy, Target::Cel, 60))
        .count();
    println!("{converted} of {} convert", all.len());
    assert!(all.len() > 100 && 5 * converted >= 4 * all.len());
}
