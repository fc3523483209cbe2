//! Warns of `validate.cel` expressions that read a field which the rule's kind does not have.

use pintle_api::Problems;
use pintle_cluster::Cluster;
use pintle_engine::world::ApiPath;
use pintle_policy::Policy;
use pintle_policy::cel::undefined_fields;
use pintle_policy::matcher::ApiType;
use pintle_value::Value;

/// The largest OpenAPI document that is read.
const MAX_DOCUMENT: usize = 16 << 20;

/// Looks at the rules that match exactly one served type: with several, an expression may be meant for only some.
pub(super) async fn examine(policy: &Policy, served: &[ApiType], cluster: &Cluster, problems: &mut Problems) {
    for rule in &policy.rules {
        let expressions = policy.embedded_expressions(&rule.name);
        if expressions.is_empty() {
            continue;
        }
        let coverage = rule.matcher.coverage();
        let is_matched = |api: &&ApiType| api.subresource.is_empty() && coverage.iter().any(|it| it.types.matches(api));
        let [api] = served.iter().filter(is_matched).collect::<Vec<_>>()[..] else {
            continue;
        };
        // This is only advice, so a document that cannot be read does not hold the policy back.
        let Some(openapi) = openapi(api, cluster).await else {
            continue;
        };
        for (path, expression) in expressions {
            for (field, span) in undefined_fields(expression, &api.gvk(), &openapi) {
                let message = format!("undefined field '{field}'; the schema of {api} does not have it there");
                problems.warning(&path, message).span(span.start..span.end);
            }
        }
    }
}

async fn openapi(api: &ApiType, cluster: &Cluster) -> Option<Value> {
    let root = if api.group.is_empty() { "api" } else { "apis" };
    let path = ApiPath::parse(&format!("/openapi/v3/{root}/{}", api.api_version())).ok()?;
    cluster.client().call(&path, None, MAX_DOCUMENT).await.ok()
}
