//! Chart values and flags.

use pintle_files::Manifest;
use pintle_value::{Path, Value, yaml};

use super::findings::{Findings, Section, place};
use crate::commands::installation::CONTROLLERS;
use crate::commands::serve;

/// The tree of keys that our chart reads.
const KEYS: &str = include_str!("../../../../../charts/pintle/files/keys.yaml");

pub(super) const LOSES_REPORTS_SERVER: &str = "Pintle's chart has no reports server, so the switch would remove it and leave \
    nothing to serve reports (install it as a release of its own and set crds.reportsServer.enabled, or keep reports in \
    CRDs; then turn reportsServer.enabled off)";

pub(super) fn check_values(
    Manifest { value: values, origin }: &Manifest,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let keys = yaml::parse(KEYS)?;
    let mut pending = vec![(Path::root(), values, &keys)];
    while let Some((parent, given, known)) = pending.pop() {
        for (key, value) in given.entries() {
            let path = parent.key(key.clone());
            let subject = || format!("{}{path}", place(origin, &path));
            match known.get(key) {
                None => findings.add(Section::Ineffective, subject()),
                Some(_) if key == "extraArgs" => {
                    check_flags(&subject(), value.entries().map(as_flag).collect(), findings)
                }
                Some(Value::Object(_)) => pending.push((path, value, &known[key.as_str()])),
                Some(_) => {}
            }
        }
    }
    if values["reportsServer"]["enabled"] == Value::Bool(true) {
        let path = Path::root().key("reportsServer").key("enabled");
        findings.add(
            Section::Blocker,
            format_args!("{}{path}: {LOSES_REPORTS_SERVER}", place(origin, &path)),
        );
    }
    if values["pintle"]["split"] != Value::Bool(true) {
        for controller in CONTROLLERS.iter().skip(1).map(|role| format!("{role}Controller")) {
            let own = ["replicas", "resources", "rbac.serviceAccount.annotations"].into_iter();
            let paths = own.map(|field| {
                field
                    .split('.')
                    .fold(Path::root().key(&controller), |path, key| path.key(key))
            });
            for path in paths.filter(|path| path.find(values).is_some_and(is_set)) {
                let why = "the controller runs in the admission controller's Pods, unless pintle.split is set";
                findings.add(
                    Section::Difference,
                    format_args!("{}{path}: {why}", place(origin, &path)),
                );
            }
        }
    }
    Ok(())
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && value.as_object().is_none_or(|object| !object.is_empty())
}

fn as_flag((name, value): (&pintle_value::Str, &Value)) -> String {
    format!(
        "--{name}={}",
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    )
}

pub(super) fn check_flags(subject: &str, flags: Vec<String>, findings: &mut Findings) {
    match serve::inert_flags(flags) {
        Ok(inert) if inert.is_empty() => {}
        Ok(inert) => findings.add(
            Section::Ineffective,
            format_args!("{subject}: --{}", inert.join(", --")),
        ),
        Err(refusal) => {
            let refusal = refusal.to_string();
            let cause = refusal.lines().next().unwrap_or_default().trim_start_matches("error: ");
            findings.add(Section::Blocker, format_args!("{subject}: {cause}"));
        }
    }
}
