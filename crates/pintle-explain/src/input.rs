//! What is to be explained: objects in files or in a cluster, saved AdmissionReviews, and bare documents.

use anyhow::{Context, anyhow};
use pintle_api::near_miss;
use pintle_engine::trace::{RuleTrace, Trace};
use pintle_engine::{Origin as RequestOrigin, Outcome, Request};
use pintle_files::{Diagnostic, Diagnostics, Manifest, Origin, Source};
use pintle_offline::OfflineCluster;
use pintle_policy::matcher::{ApiType, Payload, TypePattern};
use pintle_policy::{PolicySet, Reads};
use pintle_value::{Path, Value};

pub struct Input {
    /// As it was given, before any mutation.
    pub(crate) object: Value,
    /// Where `object` is written; `None` for what came from a cluster.
    pub(crate) origin: Option<Origin>,
    /// `None` for a plain object, whose request the flags describe.
    request: Option<Request>,
}

/// The trace of each rule for one input, and the outcomes that would refuse it.
pub struct Run {
    pub rule_traces: Vec<RuleTrace>,
    pub refusals: Vec<Outcome>,
}

impl Input {
    /// The objects and the saved AdmissionReviews in a file.
    pub fn read(source: &Source, offline: &OfflineCluster, found: &mut Diagnostics) -> Vec<Self> {
        let mut inputs = Vec::new();
        for manifest in source.objects(found) {
            if manifest.value.kind() == "AdmissionReview" {
                inputs.extend(found.keep(review(&manifest, offline)));
            } else {
                found.extend(offline.types.check_spelling(&manifest));
                let object = offline.types.with_default_namespace(manifest.value);
                inputs.push(Self::object(object, Some(manifest.origin)));
            }
        }
        inputs
    }

    /// A plain object, with the place where it is written.
    pub fn object(object: Value, origin: Option<Origin>) -> Self {
        Self {
            object,
            origin,
            request: None,
        }
    }

    /// A document for policies in JSON mode.
    pub fn payload(Manifest { value, origin }: Manifest) -> Self {
        Self {
            request: Some(Request::payload(Payload::Json, value.clone())),
            object: value,
            origin: Some(origin),
        }
    }

    /// The object `KIND/NAME` of the connected cluster.
    pub fn stored(name: &str, namespace: &str, offline: &OfflineCluster) -> anyhow::Result<Self> {
        let object = stored(name, namespace, offline).with_context(|| format!("cannot read {name}"))?;
        Ok(Self::object(object, None))
    }

    /// Evaluates it in an [`OfflineCluster`] that has a trace. Unless `has_user`, the roles of a review's user come
    /// from the cluster.
    pub fn run(&self, offline: &mut OfflineCluster, policies: &PolicySet, has_user: bool) -> anyhow::Result<Run> {
        let reads_roles = policies
            .entries()
            .iter()
            .any(|entry| entry.reads.contains(Reads::ROLES));
        if reads_roles
            && !has_user
            && let Some(cluster) = &offline.cluster
        {
            let user = self.request.as_ref().map_or(Value::NULL, Request::user);
            let bound = cluster.roles(user).context("cannot read the user's roles")?;
            offline.user.roles = bound.roles;
            offline.user.cluster_roles = bound.cluster_roles;
        }
        let object_results = match &self.request {
            Some(request) => offline.evaluate_request(policies, request.clone()),
            None => offline.evaluate_object(policies, &self.object, None),
        };
        Ok(Run {
            rule_traces: offline.trace.iter().flat_map(Trace::take).collect(),
            refusals: object_results.refusals,
        })
    }
}

fn review(manifest: &Manifest, offline: &OfflineCluster) -> Result<Input, Box<Diagnostic>> {
    let path = Path::root().key("request");
    let refuse = |error| {
        manifest
            .origin
            .error(&path, format!("this AdmissionReview cannot be replayed: {error}"))
    };
    let mut request = Request::from_review(manifest.value["request"].clone()).map_err(refuse)?;
    // For a subresource, a review names only the kind of its body.
    let api = request.api();
    let parent = TypePattern::plural(&api.api_version(), &api.plural);
    if let Some(parent) = offline
        .types
        .all()
        .find(|known| !api.subresource.is_empty() && parent.matches(known))
    {
        request = request.with_parent_kind(parent.kind.clone());
    }
    let key = if request.object().is_null() {
        "oldObject"
    } else {
        "object"
    };
    let Manifest { value, origin } = manifest.part(&path.key(key), request.subject().clone());
    Ok(Input {
        object: value,
        origin: Some(origin),
        request: Some(request),
    })
}

/// Reads `KIND/NAME`, where the kind may be in any case, plural, and followed by `.GROUP`.
fn stored(written: &str, namespace: &str, offline: &OfflineCluster) -> anyhow::Result<Value> {
    let (kind, name) = written
        .split_once('/')
        .filter(|(_, name)| !name.is_empty())
        .context("expected KIND/NAME")?;
    let (kind, group) = kind
        .split_once('.')
        .map_or((kind, None), |(kind, group)| (kind, Some(group)));
    let is_meant = |api: &&ApiType| {
        [&api.kind, &api.plural]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(kind))
            && group.is_none_or(|group| api.group == group)
    };
    let api = offline.types.all().find(is_meant).ok_or_else(|| {
        let hint = near_miss(kind, offline.types.all().map(|api| api.plural.as_str()));
        anyhow!(
            "the cluster has no such kind{}",
            hint.map(|it| format!("; did you mean {it:?}?")).unwrap_or_default()
        )
    })?;
    let namespace = if api.namespaced { namespace } else { "" };
    let object = offline
        .cluster
        .as_ref()
        .context("there is no cluster")?
        .get(api, namespace, name)?;
    object.ok_or_else(|| match namespace {
        "" => anyhow!("there is no such object"),
        _ => anyhow!("there is no such object in namespace {namespace}"),
    })
}

/// `CREATE Pod shop/web by alice`.
pub(crate) fn title(request: &Request) -> String {
    if matches!(request.origin, RequestOrigin::Payload(_)) {
        return "JSON payload".into();
    }
    let joined = |parts: [&str; 2]| parts.join("/").trim_matches('/').to_owned();
    let kind = joined([&request.api().kind, &request.api().subresource]);
    let user = Some(request.username())
        .filter(|name| !name.is_empty())
        .map(|name| format!(" by {name}"));
    format!(
        "{} {kind} {}{}",
        request.operation(),
        joined([request.namespace(), request.name()]),
        user.unwrap_or_default()
    )
}
