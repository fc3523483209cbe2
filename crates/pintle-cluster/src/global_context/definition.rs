//! Checks and compiles a GlobalContextEntry.

use std::time::Duration;

use pintle_api::Problems;
use pintle_api::classic::Method;
use pintle_api::global_context::{ApiCall, Spec};
use pintle_engine::world::{ApiPath, HttpCall};
use pintle_policy::Projection;
use pintle_policy::matcher::TypePattern;
use pintle_value::{Gvr, Path, Str, Value, duration};

/// A call is repeated no faster than this, whatever the entry says.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// A checked GlobalContextEntry.
pub struct Definition {
    pub(super) origin: Origin,
    pub(super) projections: Vec<(Str, Projection)>,
}

pub(super) enum Origin {
    Objects {
        types: TypePattern,
        namespace: Str,
    },
    Call {
        target: Target,
        interval: Duration,
        attempts: u32,
    },
}

pub(super) enum Target {
    Api(ApiPath, Option<Value>),
    Service(HttpCall),
}

impl Definition {
    /// `None` if an error was reported.
    pub fn compile(document: &Value, problems: &mut Problems) -> Option<Self> {
        let path = Path::root().key("spec");
        let spec: Spec = pintle_api::parse(&document["spec"], &path, problems)?;
        let mut projections: Vec<(Str, Projection)> = Vec::new();
        for (index, projection) in spec.projections.iter().enumerate() {
            let path = path.key("projections").index(index);
            let name = &projection.name;
            if name.is_empty() || name == document.name() || projections.iter().any(|(other, _)| other == name) {
                problems.error(
                    &path.key("name"),
                    "a projection needs a name of its own, other than the entry's",
                );
            }
            let compiled = Projection::compile(
                &projection.expression,
                ("jmesPath", &projection.jmes_path),
                &path,
                problems,
            );
            projections.extend(compiled.map(|compiled| (name.clone(), compiled)));
        }
        let origin = match (spec.kubernetes_resource, spec.api_call) {
            (Some(objects), None) => {
                let served = Gvr {
                    group: objects.group,
                    version: objects.version,
                    resource: objects.resource,
                };
                let types = TypePattern::plural(&served.api_version(), &served.resource);
                Some(Origin::Objects {
                    types,
                    namespace: objects.namespace,
                })
            }
            (None, Some(call)) => compile_call(&call, &path.key("apiCall"), problems),
            _ => refuse(
                problems,
                &path,
                "exactly one of kubernetesResource and apiCall is required",
            ),
        };
        if problems.has_errors() {
            return None;
        }
        Some(Self {
            origin: origin?,
            projections,
        })
    }
}

fn compile_call(call: &ApiCall, path: &Path, problems: &mut Problems) -> Option<Origin> {
    let is_post = call.method() == Method::Post;
    if !is_post && !call.data.is_empty() {
        problems.error(&path.key("method"), "the method must be POST when there is data");
    }
    let body = is_post.then(|| {
        Value::object(
            call.data
                .iter()
                .map(|member| (member.key.clone(), member.value.clone())),
        )
    });
    let interval = call
        .refresh_interval()
        .parse::<duration::Duration>()
        .ok()
        .and_then(|interval| interval.to_std());
    let Some(interval) = interval.filter(|interval| !interval.is_zero()) else {
        return refuse(
            problems,
            &path.key("refreshInterval"),
            "a duration above zero is required, such as 10m",
        );
    };
    let target = match (&call.service, call.url_path.as_str()) {
        (Some(service), "") => Target::Service(HttpCall {
            put: false,
            url: service.url.to_string(),
            headers: service
                .headers
                .iter()
                .map(|header| (header.key.clone(), header.value.clone()))
                .collect(),
            body,
            ca_bundle: Some(service.ca_bundle.clone()).filter(|bundle| !bundle.is_empty()),
            send_token: true,
        }),
        (Some(_), _) | (None, "") => return refuse(problems, path, "exactly one of urlPath and service is required"),
        (None, url_path) => match ApiPath::parse(url_path) {
            Ok(url_path) => Target::Api(url_path, body),
            Err(error) => return refuse(problems, &path.key("urlPath"), error),
        },
    };
    let attempts = call.retry_limit().try_into().unwrap_or(1);
    Some(Origin::Call {
        target,
        interval: interval.max(SHORTEST_INTERVAL),
        attempts,
    })
}

fn refuse(problems: &mut Problems, path: &Path, message: impl std::fmt::Display) -> Option<Origin> {
    problems.error(path, message);
    None
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn every_fault_is_named_with_its_place() {
        let call = json!({ "urlPath": "/api", "data": [{ "key": "a", "value": 1 }], "refreshInterval": "0s" });
        let projections = json!([{ "name": "a", "jmesPath": "items" }, { "name": "a", "jmesPath": "items[" }]);
        let mut problems = Problems::default();
        let document = json!({ "spec": { "apiCall": call, "projections": projections } });
        assert!(Definition::compile(&document, &mut problems).is_none());
        let places: Vec<_> = problems.errors().map(|problem| problem.path.to_string()).collect();
        let expected = [
            "spec.projections[1].name",
            "spec.projections[1].jmesPath",
            "spec.apiCall.method",
            "spec.apiCall.refreshInterval",
        ];
        assert_eq!(places, expected);
    }
}
