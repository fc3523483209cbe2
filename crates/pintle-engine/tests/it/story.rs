//! Runs a stream of YAML documents, and writes down what happens. A document is one of:
//!
//! - a policy or an exception, whose problems are listed; a second one of the same name is checked as an update;
//! - a binding of one of Kubernetes' admission policies;
//! - `stored`, a list of the cluster's objects, and `answers`, what each API path, URL, image and global entry gives,
//!   and each custom kind's schema;
//! - `object`, with `oldObject`, `operation`, `user` or `payload` if wanted: a request, run through every phase.

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use pintle_engine::trace::{Step, Trace};
use pintle_engine::world::{ApiPath, Error, HttpAnswer, HttpCall, Names, Options, Roles};
use pintle_engine::{Effect, Outcome, Request, Status, World, evaluate};
use pintle_policy::matcher::{ApiType, Operation, Payload, Selector, TypePattern};
use pintle_policy::{Detail, Exception, Phase, Policy, PolicySet, check_write};
use pintle_value::{Gvk, Value, json, patch, yaml};

const PHASES: [Phase; 5] = [
    Phase::Mutate,
    Phase::Validate,
    Phase::MutateExisting,
    Phase::Generate,
    Phase::Delete,
];

/// Each file in a family's `fixtures` has the snapshot of the same name.
pub(super) fn check_fixtures(family: &str) {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/it")
        .join(family);
    for file in std::fs::read_dir(folder.join("fixtures"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let text = std::fs::read_to_string(&file).unwrap();
        let told = tell(&text, Detail::Lean);
        assert_eq!(
            tell(&text, Detail::Traced),
            told,
            "tracing changes an outcome of {}",
            file.display()
        );
        let snapshots = folder.join("snapshots");
        insta::with_settings!({ snapshot_path => snapshots, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(file.file_stem().unwrap().to_str().unwrap(), told);
        });
    }
}

fn tell(text: &str, detail: Detail) -> String {
    let mut policies = Vec::<Arc<Policy>>::new();
    let mut exceptions = Vec::new();
    let mut told = String::new();
    let mut cluster = Cluster {
        trace: (detail == Detail::Traced).then(Trace::default),
        ..Cluster::default()
    };
    let documents = yaml::parse_all(text).unwrap();
    for document in documents
        .iter()
        .filter(|document| !document.kind().ends_with("Binding"))
    {
        let mut problems = Vec::new();
        if let Some(policy) = Policy::compile_with(document, &documents, detail) {
            problems.extend(policy.problems.clone());
            let old = policies
                .iter()
                .find(|old| old.id == policy.id)
                .map_or(Value::NULL, |old| &old.source);
            problems.extend(check_write(old, document));
            policies.push(Arc::new(policy));
        } else if let Some(exception) = Exception::compile_with(document, detail) {
            problems.extend(exception.problems.clone());
            exceptions.push(Arc::new(exception));
        } else if document.get("object").is_some() {
            admit(
                document,
                &PolicySet::new(policies.clone(), exceptions.clone()),
                &cluster,
                &mut told,
            );
        } else {
            cluster.data = document.clone();
        }
        for problem in problems {
            writeln!(told, "{} {:?}: {problem}", document.name(), problem.severity).unwrap();
        }
    }
    told
}

pub(super) fn request(source: &Value) -> Request {
    let forms = [
        ("JSON", Payload::Json),
        ("HTTP", Payload::Http),
        ("Envoy", Payload::Envoy),
    ];
    if let Some((_, form)) = forms.into_iter().find(|(name, _)| source["payload"] == *name) {
        return Request::payload(form, source["object"].clone());
    }
    let old = &source["oldObject"];
    let usual = if old.is_null() {
        Operation::Create
    } else {
        Operation::Update
    };
    let operation = Operation::named(source["operation"].text()).unwrap_or(usual);
    let request = Request::new(operation, api(&source["object"]), source["object"].clone());
    let request = if old.is_null() {
        request
    } else {
        request.with_old_object(old.clone())
    };
    source
        .get("user")
        .into_iter()
        .cloned()
        .fold(request, Request::with_user)
}

fn admit(source: &Value, set: &PolicySet, cluster: &Cluster, told: &mut String) {
    let mut request = request(source);
    writeln!(
        told,
        "\n{} {} {}",
        request.operation(),
        request.api().kind,
        request.name()
    )
    .unwrap();
    for phase in PHASES {
        let mut object = request.object().clone();
        for outcome in evaluate(request.candidates(set, phase), &request, cluster).outcomes {
            describe(&outcome, &mut object, told);
        }
        request = request.with_object(object);
    }
    for rule_trace in cluster.trace.iter().flat_map(Trace::take) {
        let passes = rule_trace.verdicts.iter().all(|verdict| verdict.status == Status::Pass);
        let violates = rule_trace.steps.iter().flat_map(Step::walk).any(|step| step.violates);
        assert!(
            !(passes && violates),
            "a rule that passes has a violation: {:#?}",
            rule_trace.steps
        );
    }
}

fn describe(outcome: &Outcome, object: &mut Value, told: &mut String) {
    let Outcome { verdict, actions, .. } = outcome;
    let blocks = if actions.contains(pintle_policy::Actions::DENY) {
        " (enforced)"
    } else {
        ""
    };
    let line = format!(
        "  {} {}{blocks}: {}",
        outcome.rule_name(),
        verdict.status,
        verdict.message
    );
    writeln!(told, "{}", line.trim_end()).unwrap();
    let changes = |before: &Value, after: &Value| {
        patch::diff(before, after)
            .iter()
            .map(|step| json::to_value(step).unwrap().to_string())
            .collect::<Vec<_>>()
    };
    let details = match &verdict.effect {
        Effect::None => Vec::new(),
        Effect::Patched(after) => {
            let before = std::mem::replace(object, after.clone());
            let changed = after.entries().filter(|(key, member)| before[key.as_str()] != **member);
            changed.map(|(key, member)| format!("{key}: {member}")).collect()
        }
        effect @ (Effect::Generated(_) | Effect::PartlyGenerated(_)) => {
            effect.generated().iter().map(|made| made.object.to_string()).collect()
        }
        Effect::Target(target) => changes(&target.before, &target.after),
    };
    for detail in details
        .into_iter()
        .chain(verdict.properties.iter().map(|(key, value)| format!("{key}={value}")))
    {
        writeln!(told, "    {detail}").unwrap();
    }
}

fn api(object: &Value) -> ApiType {
    let plural = format!("{}s", object.kind().to_lowercase());
    ApiType::new(
        object.api_version(),
        object.kind(),
        &plural,
        !object.namespace().is_empty(),
    )
}

#[derive(Default)]
pub(super) struct Cluster {
    data: Value,
    pub(crate) options: Options,
    trace: Option<Trace>,
}

impl Cluster {
    /// `data` has `stored` and `answers`.
    pub(super) fn with(data: Value) -> Self {
        Self {
            data,
            ..Self::default()
        }
    }

    pub(super) fn traced() -> Self {
        Self {
            trace: Some(Trace::default()),
            ..Self::default()
        }
    }

    fn stored(&self, wanted: &ApiType, namespace: &str) -> impl Iterator<Item = &Value> {
        let is_wanted =
            move |object: &&Value| object.kind() == wanted.kind && ["", object.namespace()].contains(&namespace);
        self.data["stored"].items().iter().filter(is_wanted)
    }

    /// The answer `down` stands for an outage.
    fn answer(&self, question: &str) -> Result<Value, Error> {
        match self.data["answers"].get(question) {
            Some(answer) if *answer == "down" => Err(Error::Failed("connection refused".into())),
            answer => answer
                .cloned()
                .ok_or_else(|| Error::NotFound(format!("{question} not found"))),
        }
    }
}

impl World for Cluster {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn random_seed(&self) -> u64 {
        1
    }

    fn options(&self) -> &Options {
        &self.options
    }

    fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }

    fn types(&self, pattern: &TypePattern) -> Result<Vec<ApiType>, Error> {
        Ok(self.data["stored"]
            .items()
            .iter()
            .map(api)
            .filter(|api| pattern.matches(api))
            .take(1)
            .collect())
    }

    fn namespace(&self, name: &str) -> Result<Value, Error> {
        Ok(self
            .get(&ApiType::new("v1", "Namespace", "namespaces", false), "", name)?
            .into())
    }

    fn roles(&self, user: &Value) -> Result<Roles, Error> {
        let cluster_roles = user["groups"].items().iter().map(|group| group.text().into()).collect();
        Ok(Roles {
            cluster_roles,
            ..Roles::default()
        })
    }

    fn get(&self, api: &ApiType, namespace: &str, name: &str) -> Result<Option<Value>, Error> {
        Ok(self
            .stored(api, namespace)
            .find(|object| object.name() == name)
            .cloned())
    }

    fn list_named(
        &self,
        api: &ApiType,
        namespace: &str,
        selector: &Selector,
        names: &Names,
    ) -> Result<Vec<Value>, Error> {
        Ok(self
            .stored(api, namespace)
            .filter(|object| names.matches(object) && selector.matches(object.labels()))
            .cloned()
            .collect())
    }

    fn call(&self, path: &ApiPath, _body: Option<&Value>) -> Result<Value, Error> {
        self.answer(&path.to_string())
    }

    fn schema(&self, kind: &Gvk) -> Result<Option<Value>, Error> {
        Ok(self.answer(&kind.kind).ok())
    }

    /// Gives the question as the reason.
    fn authorize(&self, spec: &Value) -> Result<Value, Error> {
        Ok(json!({"allowed": true, "reason": spec.to_string()}))
    }

    /// Echoes the body of a POST.
    fn http(&self, call: &HttpCall) -> Result<HttpAnswer, Error> {
        Ok(HttpAnswer {
            status: 200,
            body: call.body.clone().map_or_else(|| self.answer(&call.url), Ok)?,
        })
    }

    fn global_context(&self, name: &str, _projection: &str) -> Result<Value, Error> {
        self.answer(name)
    }

    fn image(&self, reference: &str, _access: &pintle_policy::signing::Access) -> Result<Value, Error> {
        self.answer(reference)
    }

    fn verifiers(&self, _: &Request) -> Vec<pintle_policy::Entry> {
        Vec::new()
    }
}
