//! Global context without the controller that keeps it: from a test's mock, or worked out when it is asked for.

use jiff::Timestamp;
use pintle_engine::World;
use pintle_engine::world::{ApiPath, Error, HttpCall};
use pintle_jmespath::{Expression, FixedEnvironment};
use pintle_policy::matcher::{ApiType, Selector, TypePattern};
use pintle_value::{Gvr, Value};

use super::world::View;

pub(super) fn read(world: &View<'_>, name: &str, projection: &str) -> Result<Value, Error> {
    let missing = || Error::NotFound(format!("global context entry {name} has no projection {projection}"));
    if let Some((_, data)) = world.scene.global_context.iter().find(|(mocked, _)| mocked == name) {
        return if projection.is_empty() { Some(data) } else { data.get(projection) }.cloned().ok_or_else(missing);
    }
    let api = ApiType::new("kyverno.io/v2", "GlobalContextEntry", "globalcontextentries", false);
    let inputs = world.scene.inputs.of_kind(&api.kind, &world.scene.types);
    let entry = match inputs.iter().find(|entry| entry.name() == name) {
        Some(entry) => entry.clone(),
        None => world.get(&api, "", name)?.ok_or(Error::Unavailable("global context"))?,
    };
    let data = fetch(world, &entry["spec"])?;
    if projection.is_empty() {
        return Ok(data);
    }
    let projection =
        entry["spec"]["projections"].items().iter().find(|it| it["name"] == projection).ok_or_else(missing)?;
    project(projection["jmesPath"].text(), &data).map_err(|error| Error::Failed(error.to_string()))
}

fn fetch(world: &dyn World, spec: &Value) -> Result<Value, Error> {
    if let Some(wanted) = spec.get("kubernetesResource") {
        let [group, version, resource] = ["group", "version", "resource"].map(|field| wanted[field].text().into());
        let gvr = Gvr { group, version, resource };
        let api = world.types(&TypePattern::plural(&gvr.api_version(), &gvr.resource))?.into_iter().next();
        let api = api.ok_or_else(|| Error::UnknownType(gvr.to_string()))?;
        return world.list(&api, wanted["namespace"].text(), &Selector::default()).map(Value::from);
    }
    let call = &spec["apiCall"];
    let data = call["data"].items().iter().map(|pair| (pair["key"].text(), pair["value"].clone()));
    let body = (call["method"] == "POST").then(|| Value::object(data));
    match call["service"]["url"].as_str() {
        Some(url) => world.http(&HttpCall { url: url.into(), body, ..HttpCall::default() }).map(|answer| answer.body),
        None => world.call(&ApiPath::parse(call["urlPath"].text())?, body.as_ref()),
    }
}

/// Evaluates JMESPath against a document.
pub(crate) fn project(expression: &str, data: &Value) -> anyhow::Result<Value> {
    let environment = FixedEnvironment { now: Timestamp::now(), seed: fastrand::u64(..) };
    Ok(Expression::compile(expression)?.search(data, &environment)?)
}
