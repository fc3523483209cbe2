//! Rewrites one test for the new policies' names, and copies the files that it names.

use std::collections::BTreeMap;
use std::path::Path;

use pintle_convert::WHEN_TO_RUN;
use pintle_engine::Status;
use pintle_files::{Diagnostics, Finder, Manifest};
use pintle_offline::{ObjectResults, Variables};
use pintle_policy::matcher::Operation;
use pintle_policy::{Exception, Family, Kind, Phase, Policy, PolicySet};
use pintle_value::{Value, json, yaml};

use super::is_in_test_folder;
use crate::commands::convert::folder::OutputFolder;
use crate::commands::convert::job::Job;
use crate::commands::test::{self, Case};

/// The fields of a test, and of its results, that name files other than policies.
const FILES: &str = "resources targetResources paramResources clusterResources userinfo context";
const RESULT_FILES: &str = "patchedResources patchedResource generatedResource generatedResources cloneSourceResource";

pub(super) struct Converter<'a> {
    pub(super) test: &'a Manifest,
    /// Those of its policies that were converted.
    pub(super) jobs: &'a [&'a Job],
    pub(super) finder: &'a Finder,
    /// Where the converted test goes.
    pub(super) output_path: &'a Path,
    pub(super) folder: &'a mut OutputFolder,
}

impl Converter<'_> {
    pub(super) fn convert(&mut self) -> Option<Value> {
        let Some(mut case) = test::load(self.test, self.finder) else {
            self.note("it has errors, or expects nothing");
            return None;
        };
        let mut test = self.test.value.clone();
        let up = if is_in_test_folder(self.output_path) { "../" } else { "" };
        let mut files: Vec<_> = self
            .jobs
            .iter()
            .filter_map(|job| Some(format!("{up}{}", job.output_path.file_name()?.to_str()?)))
            .collect();
        files.dedup();
        test.set(&["policies"], Value::array(&files));
        let documents: Vec<_> = self.jobs.iter().flat_map(|job| job.documents()).cloned().collect();
        if test.unset(&["exceptions"]).is_some() && documents.iter().any(|it| it.kind() == "PolicyException") {
            test.set(&["exceptions"], Value::array(&files));
        }
        if test.unset(&["checks"]).is_some() {
            self.note("its `checks` are about rules' names and messages, and are left out");
        }
        FILES.split(' ').for_each(|field| self.copy(&mut test, field));

        // The CEL kinds take no variables but the operation, and a policy on stored triggers must know of a user.
        let old_results = self.evaluate_object(&case, &case.policies.set);
        let values = self.values(&mut test);
        case.offline.variables = Variables::new(&json::from_value(&values).unwrap_or_default());
        let mut conditions = documents.iter().flat_map(|it| it["spec"]["matchConditions"].items());
        if test["userinfo"].is_null() && conditions.any(|condition| condition["name"] == WHEN_TO_RUN) {
            let user_info = json!({"username": "tester"});
            let user = json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "UserInfo", "userInfo": user_info});
            case.offline.user.user_info = user_info;
            test.set(&["userinfo"], self.add("userinfo.yaml", yaml::to_string(&user)));
        }
        let policies = documents
            .iter()
            .filter_map(|it| Policy::compile_bound(it, &documents))
            .map(Into::into)
            .collect();
        let set = PolicySet::new(
            policies,
            documents
                .iter()
                .filter_map(Exception::compile)
                .map(Into::into)
                .collect(),
        );
        let new_results = self.evaluate_object(&case, &set);

        let mut results = Vec::new();
        for ((result, old), new) in self.test.value["results"]
            .items()
            .iter()
            .zip(&old_results)
            .zip(&new_results)
        {
            results.extend(self.results(result, &case, old, new));
        }
        test.set(&["results"], results);
        Some(test).filter(|test| !test["results"].items().is_empty())
    }

    fn note(&mut self, text: &str) {
        let note = format!("{}: {text}", self.test.origin.source.name);
        if !self.folder.notes.contains(&note) {
            self.folder.notes.push(note);
        }
    }

    /// For each of the test's results, what the policies make of each of its objects.
    fn evaluate_object(&self, case: &Case, policies: &PolicySet) -> Vec<std::rc::Rc<Vec<ObjectResults>>> {
        let mut by_operation = BTreeMap::new();
        let each = self.test.value["results"].items().iter().map(|result| {
            let operation = result["operation"].text();
            let evaluate_object = || {
                case.objects()
                    .map(|it| case.offline.evaluate_object(policies, it, Operation::named(operation)))
                    .collect::<Vec<_>>()
            };
            std::rc::Rc::clone(
                by_operation
                    .entry(operation)
                    .or_insert_with(|| evaluate_object().into()),
            )
        });
        each.collect()
    }

    /// Puts a file beside the converted test, and gives its name there.
    fn add(&mut self, wanted: &str, text: String) -> String {
        let mut names = [wanted.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{number}-{wanted}")));
        let is_free = |name: &String| {
            self.folder
                .files
                .get(&self.output_path.with_file_name(name))
                .is_none_or(|known| *known == text)
        };
        let name = names.find(is_free).unwrap_or_default();
        self.folder.files.insert(self.output_path.with_file_name(&name), text);
        name
    }

    /// Copies the files that a field names, and makes it name the copies.
    fn copy(&mut self, holder: &mut Value, field: &str) {
        let Some(named) = holder.get(field).cloned() else {
            return;
        };
        let paths: Vec<_> = named.items().iter().chain([&named]).filter_map(Value::as_str).collect();
        let sources = self
            .finder
            .beside(&self.test.origin.source)
            .files(&paths, &mut Diagnostics::default());
        let copies = sources
            .iter()
            .filter_map(|source| Some(self.add(source.path.file_name()?.to_str()?, source.text().ok()?)));
        let copies = Value::array(copies.collect::<Vec<_>>());
        holder.set(&[field], if named.as_str().is_some() { &copies[0] } else { &copies });
    }

    /// Keeps those of the test's values that a CEL policy sees.
    fn values(&mut self, test: &mut Value) -> Value {
        let from_file = test.unset(&["variables"]).map(|path| {
            let sources = self
                .finder
                .beside(&self.test.origin.source)
                .files(&[path.text()], &mut Diagnostics::default());
            sources
                .iter()
                .flat_map(|source| source.values(&mut Diagnostics::default()))
                .next()
                .map(|it| it.value)
        });
        let all = test.unset(&["values"]).or(from_file.flatten()).unwrap_or_default();
        let mut kept = Value::object(
            ["namespaceSelector", "namespaces", "subresources"]
                .into_iter()
                .filter_map(|it| Some((it, all.get(it)?))),
        );
        if let Some(operation) = all["globalValues"].get("request.operation") {
            kept.set(&["globalValues", "request.operation"], operation);
        }
        if kept.entries().len() > 0 {
            test.set(&["values"], &kept);
        }
        kept
    }

    /// One result for each new policy and status among the objects that an old result is about.
    fn results(&mut self, result: &Value, case: &Case, old: &[ObjectResults], new: &[ObjectResults]) -> Vec<Value> {
        let name = result["policy"].text().rsplit('/').next().unwrap_or_default();
        let rule = result["rule"].text();
        let rule = rule
            .trim_start_matches("autogen-cronjob-")
            .trim_start_matches("autogen-");
        let conversions = self
            .jobs
            .iter()
            .filter(|job| job.policy.name() == name)
            .flat_map(|job| &job.conversions);
        let converted = conversions
            .filter(|it| rule.is_empty() || it.rule == rule)
            .flat_map(|it| &it.result);
        let policies: Vec<_> = converted
            .flat_map(|it| &it.documents)
            .filter(|it| Kind::of(it).is_some())
            .collect();
        let Some(first) = policies.first() else {
            self.note(&format!(
                "the results of {name} {rule} are left out, as that is not converted"
            ));
            return Vec::new();
        };
        let written = result.get("result").unwrap_or(&result["status"]).text();
        let mut names: Vec<_> = result["resources"]
            .items()
            .iter()
            .chain(result.get("resource"))
            .map(Value::text)
            .collect();
        if names.is_empty() && result["resourceSpecs"].items().is_empty() {
            names.extend(
                case.objects()
                    .filter(|it| result["kind"].is_null() || it.kind() == result.kind())
                    .map(Value::name),
            );
        }
        let mut groups: Vec<((&Value, &str), Vec<&str>)> = Vec::new();
        // A result that names its objects in another way is carried over as a whole.
        if names.is_empty() {
            names.push("");
        }
        for wanted in names {
            let is_named = |object: &Value| {
                wanted == object.name() || wanted == format!("{}/{}", object.namespace(), object.name())
            };
            let evaluated = case
                .objects()
                .zip(old.iter().zip(new))
                .filter(|(object, _)| is_named(object));
            let (before, after) = evaluated
                .min_by_key(|(object, _)| object.kind() != result.kind())
                .map(|it| it.1)
                .unzip();
            let was = before
                .into_iter()
                .flat_map(ObjectResults::outcomes)
                .find(|it| it.policy.id.name == name && (rule.is_empty() || it.rule.written_name() == rule));
            let answers = after
                .into_iter()
                .flat_map(ObjectResults::outcomes)
                .filter(|it| it.rule.action.phase() != Phase::MutateExisting);
            let answers = answers.filter_map(|it| {
                Some((
                    *policies.iter().find(|own| own.name() == it.policy.id.name)?,
                    it.reported(),
                ))
            });
            let (policy, is) = answers.min_by_key(|(_, status)| *status == Status::Skip).unzip();
            let Some(status) = expected_status(written, was.map(|it| it.reported()), is, first) else {
                let reason = "it depends on variables or roles that the test sets";
                self.note(&format!(
                    "the result of {name} {rule} for {wanted} is left out: {reason}"
                ));
                continue;
            };
            let key = (policy.unwrap_or(first), status);
            match groups.iter_mut().find(|(known, _)| *known == key) {
                Some((_, members)) => members.push(wanted),
                None => groups.push((key, vec![wanted])),
            }
        }
        groups
            .into_iter()
            .map(|((policy, status), names)| self.result(result, policy, status, &names))
            .collect()
    }

    fn result(&mut self, original: &Value, policy: &Value, status: &str, names: &[&str]) -> Value {
        let is_replaced = |key: &str| key.starts_with("is") || ["rule", "status", "resource"].contains(&key);
        let mut result = Value::object(
            original
                .entries()
                .filter(|(key, _)| !is_replaced(key))
                .map(|(key, value)| (key.clone(), value)),
        );
        let name = if original["policy"].text().contains('/') {
            format!("{}/{}", policy.namespace(), policy.name())
        } else {
            policy.name().into()
        };
        result.set(&["policy"], name);
        result.set(&["result"], status);
        result.set(
            &[&format!("is{}", policy.kind().trim_start_matches("Namespaced"))],
            true,
        );
        if names != [""] {
            result.set(&["resources"], Value::array(names.iter().copied()));
        }
        RESULT_FILES.split(' ').for_each(|field| self.copy(&mut result, field));
        result
    }
}

/// What the converted test expects, from what the old test did and from the statuses of the old rule and the new
/// policy.
/// `None` if those differ by more than the manual allows.
fn expected_status<'a>(written: &'a str, old: Option<Status>, new: Option<Status>, policy: &Value) -> Option<&'a str> {
    if old == new {
        return Some(written);
    }
    if (old, new, written) == (Some(Status::Fail), Some(Status::Error), "fail") {
        return Some("error");
    }
    let is_quiet = |status| matches!(status, None | Some(Status::Pass | Status::Skip));
    let loses_effect = old == Some(Status::Pass) && pass_has_effect(policy);
    if is_quiet(old) && is_quiet(new) && ["pass", "skip"].contains(&written) && !loses_effect {
        return Some(new.unwrap_or(Status::Skip).as_str());
    }
    None
}

/// Whether a pass of the policy means that it has done something, so that a skip in its place is a difference.
fn pass_has_effect(policy: &Value) -> bool {
    Kind::of(policy).is_some_and(|kind| matches!(kind.family, Family::Mutating | Family::Generating | Family::Deleting))
}
