//! Runs `apply`, and reads its report and the objects that it writes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result};
use pintle_value::{Value, json, yaml};

use super::batch::Case;
use super::generate;

pub(super) struct Cli(PathBuf);

/// The result of one policy for one resource.
#[derive(Clone, Debug, Default)]
pub(super) struct PolicyResult {
    /// Entries of a report, in the order of their rules' names.
    pub(super) results: Vec<Value>,
    /// The resource after mutation. Null unless a rule passed.
    pub(super) object: Value,
}

#[derive(Default)]
pub(super) struct ApplyOutput {
    /// By policy and resource.
    results: HashMap<(String, String), Vec<Value>>,
    objects: HashMap<String, Value>,
}

pub(super) fn identity(object: &Value) -> String {
    format!("{}/{}/{}", object.kind(), object.namespace(), object.name())
}

impl Cli {
    pub(super) fn new(path: &Path) -> Result<Self> {
        path.canonicalize()
            .map(Self)
            .with_context(|| format!("cannot find {}", path.display()))
    }

    /// `None` if it printed no report.
    pub(super) fn apply(&self, cases: &[Case], resources: &[Value]) -> Result<Option<ApplyOutput>> {
        let folder = tempfile::tempdir()?;
        let write = |name: &str, documents: Vec<&Value>| {
            let documents: Vec<_> = documents.into_iter().map(Value::to_string).collect();
            fs::write(
                folder.path().join(name),
                format!("---\n{}\n", documents.join("\n---\n")),
            )
        };
        let exceptions: Vec<_> = cases
            .iter()
            .map(|case| &case.exception)
            .filter(|it| !it.is_null())
            .collect();
        let mut command = Command::new(&self.0);
        command
            .current_dir(&folder)
            .args(["apply", "policies.yaml", "--resource=resources.yaml"]);
        command.args(["--values-file=values.yaml", "--policy-report", "--output-format=json"]);
        if !exceptions.is_empty() {
            command.arg("--exception=exceptions.yaml");
        }
        if cases.iter().any(Case::mutates) {
            command.arg("--output=objects.yaml");
        }
        write("policies.yaml", cases.iter().map(|case| &case.policy).collect())?;
        write("exceptions.yaml", exceptions)?;
        write("resources.yaml", resources.iter().collect())?;
        fs::write(folder.path().join("values.yaml"), yaml::to_string(&generate::values()))?;
        let output = command
            .output()
            .with_context(|| format!("cannot run {}", self.0.display()))?;

        // Kyverno prints other text before the report, even on its line.
        let printed = String::from_utf8_lossy(&output.stdout);
        let report = printed
            .find(r#"{"kind":"ClusterReport""#)
            .and_then(|start| printed.get(start..)?.lines().next());
        let Some(report) = report else { return Ok(None) };
        let mut answers = ApplyOutput::default();
        for result in json::parse(report)?["results"].items() {
            let about = &result["resources"][0];
            let resource = [&about["kind"], &about["namespace"], &about["name"]]
                .map(Value::text)
                .join("/");
            answers
                .results
                .entry((result["policy"].text().into(), resource))
                .or_default()
                .push(compared_fields(result));
        }
        // Kyverno writes an object after each policy, so the last one counts.
        let objects = fs::read_to_string(folder.path().join("objects.yaml")).unwrap_or_default();
        answers.objects.extend(
            yaml::parse_all(&objects)?
                .into_iter()
                .map(|object| (identity(&object), object)),
        );
        Ok(Some(answers))
    }
}

fn compared_fields(result: &Value) -> Value {
    let mut kept = Value::object(["rule", "result", "message", "properties"].map(|field| (field, &result[field])));
    kept.unset(&["properties", "process"]);
    kept
}

impl ApplyOutput {
    pub(super) fn of(&self, policy: &str, resource: &str) -> PolicyResult {
        let mut results = self
            .results
            .get(&(policy.into(), resource.into()))
            .cloned()
            .unwrap_or_default();
        results.sort_by(|left, right| left["rule"].text().cmp(right["rule"].text()));
        let has_passed = results.iter().any(|result| result["result"] == "pass");
        let object = if has_passed {
            self.objects.get(resource).cloned().unwrap_or_default()
        } else {
            Value::Null
        };
        PolicyResult { results, object }
    }
}

impl PolicyResult {
    /// The messages of errors are not compared.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let same = |(left, right): (&Value, &Value)| {
            left == right || (left["result"] == "error" && left["properties"] == right["properties"])
        };
        self.statuses() == other.statuses()
            && self.results.iter().zip(&other.results).all(same)
            && self.object == other.object
    }

    pub(super) fn statuses(&self) -> Vec<&str> {
        self.results.iter().map(|result| result["result"].text()).collect()
    }
}

impl fmt::Display for PolicyResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            json!({"results": self.results, "object": json::sorted(&self.object)})
        )
    }
}
