//! The `kyverno-test.yaml` beside a policy: its resources take part in the check, and it is converted too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pintle_engine::Status;
use pintle_files::{Diagnostics, Finder, Manifest, Source};
use pintle_offline::{Judgement, Variables};
use pintle_policy::matcher::Operation;
use pintle_policy::{Exception, Family, Kind, Phase, Policy, PolicySet};
use pintle_value::{Value, json, yaml};

use super::folder::Folder;
use super::job::Job;
use crate::commands::test::{self, Case};

const NAME: &str = "kyverno-test.yaml";

/// The fields of a test, and of its results, that name files other than policies.
const FILES: &str = "resources targetResources paramResources clusterResources userinfo context";
const RESULT_FILES: &str = "patchedResources patchedResource generatedResource generatedResources cloneSourceResource";

fn files_of(test: &Manifest, field: &str, finder: &Finder) -> Vec<Source> {
    let paths: Vec<_> = test.value[field].items().iter().map(Value::text).collect();
    finder
        .beside(&test.origin.source)
        .files(&paths, &mut Diagnostics::default())
}

fn is_same_file(one: &Source, other: &Source) -> bool {
    one.path
        .canonicalize()
        .is_ok_and(|path| other.path.canonicalize().is_ok_and(|other| path == other))
}

/// The tests in a policy's folder, or in its `.kyverno-test`, that name its file.
pub(super) fn beside(policy: &Source, finder: &Finder) -> Vec<Manifest> {
    let ignored = &mut Diagnostics::default();
    let files = finder
        .beside(policy)
        .files(&[NAME.to_owned(), format!(".kyverno-test/{NAME}")], ignored);
    let tests = files.iter().flat_map(|file| file.values(&mut Diagnostics::default()));
    tests
        .filter(|test| {
            files_of(test, "policies", finder)
                .iter()
                .any(|file| is_same_file(file, policy))
        })
        .collect()
}

pub(super) fn resources(test: &Manifest, finder: &Finder) -> Vec<Value> {
    let case = test::load(test, finder);
    case.iter()
        .flat_map(|case| case.objects().chain(case.scene.stored.iter()))
        .cloned()
        .collect()
}

pub(super) fn convert_all(jobs: &[Job], finder: &Finder, folder: &mut Folder) {
    let mut by_place = BTreeMap::<PathBuf, Vec<(&Manifest, Vec<&Job>)>>::new();
    for (job, test) in jobs
        .iter()
        .filter(|job| job.converted() > 0)
        .flat_map(|job| job.tests.iter().map(move |it| (job, it)))
    {
        let is_nested = test
            .origin
            .source
            .path
            .parent()
            .is_some_and(|parent| parent.ends_with(".kyverno-test"));
        let place = job
            .place
            .with_file_name(if is_nested { ".kyverno-test" } else { "" })
            .join(NAME);
        let tests = by_place.entry(place).or_default();
        match tests
            .iter_mut()
            .find(|(known, _)| known.value == test.value && is_same_file(&known.origin.source, &test.origin.source))
        {
            Some((_, sharers)) => sharers.push(job),
            None => tests.push((test, vec![job])),
        }
    }
    for (place, tests) in by_place {
        let converted = tests.iter().filter_map(|(test, jobs)| {
            Converter {
                test,
                jobs,
                finder,
                place: &place,
                folder,
            }
            .convert()
        });
        let text = converted
            .map(|test| yaml::to_string(&test))
            .collect::<Vec<_>>()
            .join("---\n");
        folder.files.extend((!text.is_empty()).then_some((place, text)));
    }
}

struct Converter<'a> {
    test: &'a Manifest,
    /// Those of its policies that were converted.
    jobs: &'a [&'a Job],
    finder: &'a Finder,
    /// Where the converted test goes.
    place: &'a Path,
    folder: &'a mut Folder,
}

impl Converter<'_> {
    fn convert(&mut self) -> Option<Value> {
        let Some(mut case) = test::load(self.test, self.finder) else {
            self.note("it has errors, or expects nothing");
            return None;
        };
        let mut test = self.test.value.clone();
        let up = if self
            .place
            .parent()
            .is_some_and(|parent| parent.ends_with(".kyverno-test"))
        {
            "../"
        } else {
            ""
        };
        let mut files: Vec<_> = self
            .jobs
            .iter()
            .filter_map(|job| Some(format!("{up}{}", job.place.file_name()?.to_str()?)))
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
        let old_judgements = self.judge(&case, &case.policies.set);
        let values = self.values(&mut test);
        case.scene.variables = Variables::new(&json::from_value(&values).unwrap_or_default());
        if test["userinfo"].is_null()
            && documents.iter().any(|it| {
                it["spec"]["matchConditions"]
                    .items()
                    .iter()
                    .any(|it| it["name"] == "occasion")
            })
        {
            let user = json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "UserInfo", "userInfo": {"username": "tester"}});
            case.scene.user.user_info = user["userInfo"].clone();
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
        let new_judgements = self.judge(&case, &set);

        let mut results = Vec::new();
        for ((result, old), new) in self.test.value["results"]
            .items()
            .iter()
            .zip(&old_judgements)
            .zip(&new_judgements)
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
    fn judge(&self, case: &Case, policies: &PolicySet) -> Vec<std::rc::Rc<Vec<Judgement>>> {
        let mut by_operation = BTreeMap::new();
        let each = self.test.value["results"].items().iter().map(|result| {
            let operation = result["operation"].text();
            let judge = || {
                case.objects()
                    .map(|it| case.scene.judge(policies, it, Operation::named(operation)))
                    .collect::<Vec<_>>()
            };
            std::rc::Rc::clone(by_operation.entry(operation).or_insert_with(|| judge().into()))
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
                .get(&self.place.with_file_name(name))
                .is_none_or(|known| *known == text)
        };
        let name = names.find(is_free).unwrap_or_default();
        self.folder.files.insert(self.place.with_file_name(&name), text);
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
    fn results(&mut self, result: &Value, case: &Case, old: &[Judgement], new: &[Judgement]) -> Vec<Value> {
        let (name, rule) = (
            result["policy"].text().rsplit('/').next().unwrap_or_default(),
            result["rule"].text(),
        );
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
        for wanted in names.iter().copied().chain(names.is_empty().then_some("")) {
            let is_named = |object: &Value| {
                wanted == object.name() || wanted == format!("{}/{}", object.namespace(), object.name())
            };
            let judged = case
                .objects()
                .zip(old.iter().zip(new))
                .filter(|(object, _)| is_named(object));
            let (before, after) = judged
                .min_by_key(|(object, _)| object.kind() != result.kind())
                .map(|it| it.1)
                .unzip();
            let was = before
                .into_iter()
                .flat_map(Judgement::outcomes)
                .find(|it| it.policy.id.name == name && (rule.is_empty() || it.rule.written_name() == rule));
            let answers = after
                .into_iter()
                .flat_map(Judgement::outcomes)
                .filter(|it| it.rule.action.phase() != Phase::MutateExisting);
            let answers = answers.filter_map(|it| {
                Some((
                    *policies.iter().find(|own| own.name() == it.policy.id.name)?,
                    it.reported(),
                ))
            });
            let (policy, is) = answers.min_by_key(|(_, status)| *status == Status::Skip).unzip();
            let is_quiet = |status: Option<Status>| matches!(status, None | Some(Status::Pass | Status::Skip));
            let status = match was.map(|it| it.reported()) {
                was if was == is => written,
                Some(Status::Fail) if is == Some(Status::Error) && written == "fail" => "error",
                was if is_quiet(was)
                    && is_quiet(is)
                    && ["pass", "skip"].contains(&written)
                    && !(was == Some(Status::Pass) && is != was && changes(first)) =>
                {
                    is.unwrap_or(Status::Skip).as_str()
                }
                _ => {
                    self.note(&format!("the result of {name} {rule} for {wanted} is left out: it depends on variables or roles that the test sets"));
                    continue;
                }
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

/// Whether a pass of the policy means that it has done something, so that a skip in its place is a difference.
fn changes(policy: &Value) -> bool {
    Kind::of(policy).is_some_and(|kind| matches!(kind.family, Family::Mutating | Family::Generating | Family::Deleting))
}
