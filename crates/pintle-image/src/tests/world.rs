//! The engine and this crate together, as the webhooks drive them.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::future::BoxFuture;
use pintle_engine::world::{self, Error, Finding, Verification};
use pintle_engine::{Request, Stage, World, evaluate};
use pintle_image::{Images, Options, Secrets};
use pintle_policy::matcher::{ApiType, Operation, Selector};
use pintle_policy::signing::Access;
use pintle_policy::{Entry, Phase, Policy, PolicySet};
use pintle_value::image::Reference;
use pintle_value::{Value, json, yaml};
use tokio::runtime::Runtime;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) struct Cluster {
    pub(crate) images: Images,
    pub(crate) policies: PolicySet,
    pub(crate) secrets: Vec<Value>,
    /// How long one call may take.
    pub(crate) patience: Duration,
    pub(crate) options: world::Options,
}

pub(crate) fn pod(image: &str) -> Value {
    let metadata = json!({"name": "web", "namespace": "shop"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{"name": "web", "image": image}]}})
}

pub(crate) fn request(object: Value) -> Request {
    Request::new(
        Operation::Create,
        ApiType::new("v1", object.kind(), &(object.kind().to_lowercase() + "s"), true),
        object,
    )
}

/// A ClusterPolicy whose one rule checks all images of Pods as `check` says, in YAML's flow style.
pub(crate) fn rule(name: &str, check: &str) -> Value {
    let rule = format!(
        "{{name: r, match: {{resources: {{kinds: [Pod]}}}}, verifyImages: [{{imageReferences: ['*'], failureAction: Enforce, {check}}}]}}"
    );
    yaml::parse(&format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: {name}}}, spec: {{rules: [{rule}]}}}}"
    ))
    .unwrap()
}

/// Sets fields, in YAML's flow style, in the rule of such a policy.
pub(crate) fn with_rule_fields(mut policy: Value, fields: &str) -> Value {
    let mut rule = policy["spec"]["rules"][0].clone();
    for (key, value) in yaml::parse(&format!("{{{fields}}}")).unwrap().entries() {
        rule.set(&[key], value);
    }
    policy.set(&["spec", "rules"], vec![rule]);
    policy
}

/// An ImageValidatingPolicy for Pods, with these further fields in YAML's flow style.
pub(crate) fn validating(name: &str, fields: &str) -> Value {
    let pods = "{resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}";
    let head = format!("apiVersion: policies.kyverno.io/v1, kind: ImageValidatingPolicy, metadata: {{name: {name}}}");
    yaml::parse(&format!("{{{head}, spec: {{matchConstraints: {pods}, {fields}}}}}")).unwrap()
}

pub(crate) const SIGNED: &str =
    "{expression: 'images.containers.all(i, verifyImageSignatures(i, [attestors.a]) > 0)', message: unsigned}";

/// The `attestors` of an ImageValidatingPolicy: `a` asks for one key, and for no log.
pub(crate) fn attestor(key: &str) -> String {
    format!("attestors: [{{name: a, cosign: {{key: {{data: {key:?}}}, ctlog: {{insecureIgnoreTlog: true}}}}}}]")
}

/// An `attestors` field that asks for one key, and for no log.
pub(crate) fn by_key(key: &str) -> String {
    format!("attestors: [{{entries: [{{keys: {{publicKeys: {key:?}, rekor: {{ignoreTlog: true}}}}}}]}}]")
}

impl Cluster {
    pub(crate) fn new(policies: &[Value]) -> Self {
        Self::with(policies, Options::default())
    }

    pub(crate) fn with(policies: &[Value], options: Options) -> Self {
        let compiled: Vec<_> = policies
            .iter()
            .map(|source| Arc::new(Policy::compile(source).unwrap()))
            .collect();
        compiled
            .iter()
            .for_each(|policy| assert!(!policy.problems.has_errors(), "{}", policy.problems.summary()));
        let images = Images::new(options);
        let policies = PolicySet::new(compiled, Vec::new());
        Self {
            images,
            policies,
            secrets: Vec::new(),
            patience: Duration::from_secs(120),
            options: Default::default(),
        }
    }

    /// Gives the mutated object, and what each policy says of it in the end, as `status: message`.
    pub(crate) fn review(&self, mut request: Request) -> (Value, String) {
        let mut said = Vec::new();
        for (stage, phase) in [
            (Stage::Mutating, Phase::VerifyImages),
            (Stage::Validating, Phase::VerifyImages),
            (Stage::Validating, Phase::Validate),
        ] {
            request.stage = stage;
            // Each rule stands in a webhook of its own.
            for entry in request.candidates(&self.policies, phase) {
                let evaluation = evaluate([entry], &request, self);
                match stage {
                    Stage::Mutating => request = request.with_object(evaluation.object),
                    _ => said.extend(
                        evaluation
                            .outcomes
                            .iter()
                            .map(|it| format!("{}: {}", it.status(), it.verdict.message)),
                    ),
                }
            }
        }
        (request.object().clone(), said.join("\n"))
    }

    /// Asserts that what is said of a Pod starts with the first part and holds the others.
    #[track_caller]
    pub(crate) fn expect(&self, image: &str, parts: &[&str]) -> Value {
        let (object, said) = self.review(request(pod(image)));
        assert!(
            said.starts_with(parts[0]) && parts.iter().all(|part| said.contains(part)),
            "expected {parts:?}, found {said:?}"
        );
        object
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, impl Into<Error>>>) -> Result<T, Error> {
        RUNTIME
            .block_on(async { tokio::time::timeout(self.patience, call).await })
            .map_err(|_| Error::Deadline)?
            .map_err(Into::into)
    }
}

impl Secrets for Cluster {
    fn get<'a>(&'a self, namespace: &'a str, name: &'a str) -> BoxFuture<'a, Result<Option<Value>, Error>> {
        Box::pin(async move {
            Ok(self
                .secrets
                .iter()
                .find(|it| (it.namespace(), it.name()) == (namespace, name))
                .cloned())
        })
    }
}

impl World for Cluster {
    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::now()
    }

    fn random_seed(&self) -> u64 {
        0
    }

    fn options(&self) -> &world::Options {
        &self.options
    }

    fn namespace(&self, _: &str) -> Result<Value, Error> {
        Ok(Value::Null)
    }

    fn image(&self, reference: &str, access: &Access) -> Result<Value, Error> {
        self.wait(self.images.session(access, self).data(reference))
    }

    fn digest(&self, image: &Reference, access: &Access) -> Result<String, Error> {
        self.wait(self.images.session(access, self).digest(image))
    }

    fn verify(&self, verification: &Verification) -> Result<Finding, Error> {
        self.wait(self.images.verify(verification, self))
    }

    fn list_named(&self, _: &ApiType, _: &str, _: &Selector, _: &world::Names) -> Result<Vec<Value>, world::Error> {
        Err(world::Error::Unavailable("the Kubernetes API"))
    }

    fn verifiers(&self, request: &Request) -> Vec<Entry> {
        world::verifiers_in(&self.policies, request)
    }
}
