//! Global context without the controller that keeps it: from a test's mock, or computed on each read.

use jiff::Timestamp;
use pintle_api::Problems;
use pintle_cluster::types::context_entries;
use pintle_engine::World;
use pintle_engine::world::{ApiPath, Error, HttpCall};
use pintle_jmespath::FixedEnvironment;
use pintle_policy::Projection;
use pintle_policy::matcher::{Selector, TypePattern};
use pintle_value::{Gvr, Path, Value};

use crate::world::PolicyWorld;

pub(crate) fn read(world: &PolicyWorld<'_>, name: &str, projection: &str) -> Result<Value, Error> {
    if let Some((_, data)) = world.offline.global_context.iter().find(|(mocked, _)| mocked == name) {
        let mocked = if projection.is_empty() {
            Some(data)
        } else {
            data.get(projection)
        };
        return mocked.cloned().ok_or_else(|| missing(name, projection));
    }
    let inputs = world
        .offline
        .inputs
        .of_kind(&context_entries().kind, &world.offline.types);
    match inputs.iter().find(|entry| entry.name() == name) {
        Some(entry) => compute(world, entry, projection),
        None => look_up(world, name, projection),
    }
}

/// The data of an entry that the world holds.
pub fn look_up(world: &dyn World, name: &str, projection: &str) -> Result<Value, Error> {
    let entry = world.get(&context_entries(), "", name)?;
    let entry = entry.ok_or(Error::Unavailable("global context"))?;
    compute(world, &entry, projection)
}

fn missing(name: &str, projection: &str) -> Error {
    Error::NotFound(format!("global context entry {name} has no projection {projection}"))
}

fn compute(world: &dyn World, entry: &Value, projection: &str) -> Result<Value, Error> {
    let data = fetch(world, &entry["spec"])?;
    if projection.is_empty() {
        return Ok(data);
    }
    let declared = entry["spec"]["projections"]
        .items()
        .iter()
        .find(|it| it["name"] == projection);
    let projection = declared.ok_or_else(|| missing(entry.name(), projection))?;
    project(
        projection["expression"].text(),
        ("jmesPath", projection["jmesPath"].text()),
        &data,
    )
    .map_err(Error::Failed)
}

fn fetch(world: &dyn World, spec: &Value) -> Result<Value, Error> {
    if let Some(wanted) = spec.get("kubernetesResource") {
        let [group, version, resource] = ["group", "version", "resource"].map(|field| wanted[field].text().into());
        let gvr = Gvr {
            group,
            version,
            resource,
        };
        let api = world
            .types(&TypePattern::plural(&gvr.api_version(), &gvr.resource))?
            .into_iter()
            .next();
        let api = api.ok_or_else(|| Error::UnknownType(gvr.to_string()))?;
        return world
            .list(&api, wanted["namespace"].text(), &Selector::default())
            .map(Value::from);
    }
    let call = &spec["apiCall"];
    let data = call["data"]
        .items()
        .iter()
        .map(|pair| (pair["key"].text(), pair["value"].clone()));
    let body = (call["method"] == "POST").then(|| Value::object(data));
    match call["service"]["url"].as_str() {
        Some(url) => world
            .http(&HttpCall {
                url: url.into(),
                body,
                ..HttpCall::default()
            })
            .map(|answer| answer.body),
        None => world.call(&ApiPath::parse(call["urlPath"].text())?, body.as_ref()),
    }
}

/// Evaluates a projection, given as for [`Projection::compile`].
pub fn project(expression: &str, jmes_path: (&str, &str), data: &Value) -> Result<Value, String> {
    let mut problems = Problems::default();
    let projection = Projection::compile(expression, jmes_path, &Path::root(), &mut problems);
    let environment = FixedEnvironment {
        now: Timestamp::now(),
        seed: fastrand::u64(..),
    };
    projection.ok_or_else(|| problems.summary())?.apply(data, &environment)
}
