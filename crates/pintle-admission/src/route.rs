//! The paths of the webhooks, which are Kyverno's, and the policies that each one stands for.

use std::sync::Arc;

use pintle_policy::{FailurePolicy, Id, Kind, Phase, Policy, WebhookStem};
use pintle_value::Str;

use crate::options::Options;
use crate::webhooks::Members;

/// Whether a webhook is mutating or validating. The API server calls all mutating ones first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WebhookType {
    Mutate,
    Validate,
}

impl WebhookType {
    pub(crate) const ALL: [Self; 2] = [Self::Mutate, Self::Validate];

    /// Whether rules of a phase run in these webhooks. Background work is recorded last, when the object is final.
    pub(crate) fn runs(self, phase: Phase) -> bool {
        match phase {
            Phase::Mutate => self == Self::Mutate,
            Phase::VerifyImages => true,
            Phase::Validate | Phase::MutateExisting | Phase::Generate => self == Self::Validate,
            Phase::Delete => false,
        }
    }

    /// How the paths and names of a kind's webhooks of this type begin, if it has any.
    pub(crate) fn stem(self, kind: Kind) -> Option<WebhookStem> {
        kind.webhook_stem(self == Self::Mutate)
    }

    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }

    pub(crate) fn configuration_kind(self) -> &'static str {
        match self {
            Self::Mutate => "MutatingWebhookConfiguration",
            Self::Validate => "ValidatingWebhookConfiguration",
        }
    }
}

impl From<WebhookType> for pintle_engine::Stage {
    fn from(webhook_type: WebhookType) -> Self {
        match webhook_type {
            WebhookType::Mutate => Self::Mutating,
            WebhookType::Validate => Self::Validating,
        }
    }
}

/// The webhooks that check Pintle's own kinds and labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Check {
    Policy,
    CleanupPolicy,
    Exception,
    CelException,
    ContextEntry,
    TtlLabel,
    /// These two admit everything. Tools that look for Kyverno's configurations expect them.
    PolicyDefaults,
    Monitor,
}

impl Check {
    pub(crate) const ALL: [Self; 8] = [
        Self::PolicyDefaults,
        Self::Monitor,
        Self::Exception,
        Self::CelException,
        Self::ContextEntry,
        Self::CleanupPolicy,
        Self::TtlLabel,
        Self::Policy,
    ];

    /// Kyverno serves cleanup policies at the bare `/validate` of another process, which here is for resources.
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Policy => "/policyvalidate",
            Self::CleanupPolicy => "/cleanupvalidate",
            Self::Exception => "/exceptionvalidate",
            Self::CelException => "/celexception/validate",
            Self::ContextEntry => "/globalcontextvalidate",
            Self::TtlLabel => "/verifyttl",
            Self::PolicyDefaults => "/policymutate",
            Self::Monitor => "/verifymutate",
        }
    }

    pub(crate) fn webhook_type(self) -> WebhookType {
        if matches!(self, Self::PolicyDefaults | Self::Monitor) {
            WebhookType::Mutate
        } else {
            WebhookType::Validate
        }
    }
}

/// The start of the path of a webhook that stands in for those which the API server refuses.
pub(crate) fn refused_stem(kind: Kind, webhook_type: WebhookType) -> String {
    format!("/refused/{}/{}", webhook_type.verb(), kind.plural)
}

/// A failure policy as it is written in the names and paths of webhooks.
pub(crate) fn in_lower_case(failure_policy: FailurePolicy) -> &'static str {
    match failure_policy {
        FailurePolicy::Fail => "fail",
        FailurePolicy::Ignore => "ignore",
    }
}

/// A path as Kyverno writes it, without any list of a shared webhook's [`Members`].
pub(crate) fn without_members(path: &str) -> String {
    match PolicyRoute::parse(path, "") {
        Some((webhook_type, PolicyRoute::Members(failure_policy, _))) => {
            format!("/{}/{}", webhook_type.verb(), in_lower_case(failure_policy))
        }
        _ => path.to_owned(),
    }
}

/// The policies that a resource webhook's path asks for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum PolicyRoute {
    /// Those that share a webhook, with this failure policy or with either.
    Shared(Option<FailurePolicy>),
    /// Those that the shared webhook with this failure policy was written for, whatever their settings are now.
    Members(FailurePolicy, Members),
    /// Sorted.
    Named(Vec<Id>),
    /// Sorted. The API server refuses their own webhooks, so they give `error` for what they match.
    Refused(Vec<Id>),
}

impl PolicyRoute {
    /// Reads a path. Namespaced CEL policies are named without their namespace, which is the request's.
    pub(crate) fn parse(path: &str, namespace: &str) -> Option<(WebhookType, Self)> {
        let is_refused = path.starts_with("/refused/");
        let mut stems = WebhookType::ALL
            .into_iter()
            .flat_map(|webhook_type| Kind::ALL.map(|kind| (kind, webhook_type)));
        let (kind, webhook_type, rest) = stems.find_map(|(kind, webhook_type)| {
            let start = if is_refused {
                refused_stem(kind, webhook_type)
            } else {
                webhook_type.stem(kind)?.path
            };
            let rest = path.strip_prefix(&start)?;
            (rest.is_empty() || rest.starts_with('/')).then_some((kind, webhook_type, rest))
        })?;
        let segments: Vec<_> = rest.split('/').skip(1).collect();
        let id = |kind: Kind, namespace: &str, name: &str| Id {
            kind,
            namespace: if kind.namespaced {
                namespace.into()
            } else {
                Str::default()
            },
            name: name.into(),
        };
        let mut ids: Vec<_> = segments.iter().map(|name| id(kind, namespace, name)).collect();
        ids.sort();
        let wanted = match (kind.shares_webhook_path(), segments.as_slice()) {
            _ if is_refused => Self::Refused(ids),
            (true, []) => Self::Shared(None),
            (true, ["fail"]) => Self::Shared(Some(FailurePolicy::Fail)),
            (true, ["ignore"]) => Self::Shared(Some(FailurePolicy::Ignore)),
            (true, [_, "finegrained", name]) => Self::Named(vec![id(kind, "", name)]),
            (true, [_, "finegrained", home, name]) => Self::Named(vec![id(Kind::named("Policy")?, home, name)]),
            (true, ["fail", listed @ ..]) => Self::Members(FailurePolicy::Fail, Members::parse(listed)?),
            (true, ["ignore", listed @ ..]) => Self::Members(FailurePolicy::Ignore, Members::parse(listed)?),
            (true, _) | (_, []) => return None,
            _ => Self::Named(ids),
        };
        Some((webhook_type, wanted))
    }

    pub(crate) fn ids(&self) -> &[Id] {
        if let Self::Named(ids) | Self::Refused(ids) = self {
            ids
        } else {
            &[]
        }
    }

    /// An included policy, as this webhook runs it.
    pub(crate) fn prepare(&self, policy: &Arc<Policy>) -> Arc<Policy> {
        match self {
            Self::Refused(_) => policy
                .failing("the API server refuses the policy's webhook; its status says why")
                .into(),
            Self::Shared(_) | Self::Members(..) | Self::Named(_) => Arc::clone(policy),
        }
    }

    /// Whether the webhook runs a policy. Under `--autoUpdateWebhooks=false`, every policy uses the shared webhooks.
    pub(crate) fn includes(&self, policy: &Policy, options: &Options) -> bool {
        let is_included = match self {
            Self::Named(ids) | Self::Refused(ids) => ids.binary_search(&policy.id).is_ok(),
            Self::Members(_, members) if options.auto_update_webhooks => members.contains(&policy.id),
            Self::Members(failure_policy, _) => Self::Shared(Some(*failure_policy)).includes(policy, options),
            Self::Shared(failure_policy) => {
                let shares = policy.id.kind.shares_webhook_path() && policy.settings.webhook_conditions.is_empty();
                (shares || !options.auto_update_webhooks && !policy.id.kind.is_native())
                    && failure_policy.is_none_or(|wanted| wanted == options.failure_policy(policy))
            }
        };
        is_included && policy.settings.admission
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(path: &str) -> Option<(WebhookType, Vec<String>)> {
        PolicyRoute::parse(path, "shop")
            .map(|(webhook_type, wanted)| (webhook_type, wanted.ids().iter().map(Id::to_string).collect()))
    }

    #[test]
    fn paths_name_their_policies() {
        for (path, webhook_type, policies) in [
            ("/validate/fail", WebhookType::Validate, &[][..]),
            (
                "/mutate/ignore/finegrained/a",
                WebhookType::Mutate,
                &["ClusterPolicy a"],
            ),
            (
                "/validate/fail/finegrained/home/a",
                WebhookType::Validate,
                &["Policy home/a"],
            ),
            (
                "/vpol/b/a",
                WebhookType::Validate,
                &["ValidatingPolicy a", "ValidatingPolicy b"],
            ),
            (
                "/nivpol/mutate/a",
                WebhookType::Mutate,
                &["NamespacedImageValidatingPolicy shop/a"],
            ),
            (
                "/refused/mutate/policies/b/a",
                WebhookType::Mutate,
                &["Policy shop/a", "Policy shop/b"],
            ),
            ("/existing/mpol/a", WebhookType::Validate, &["MutatingPolicy a"]),
        ] {
            assert_eq!(
                named(path),
                Some((webhook_type, policies.iter().map(ToString::to_string).collect())),
                "{path}"
            );
        }
        for path in [
            "/",
            "/vpol",
            "/validatex",
            "/validate/other",
            "/validate/fail/other",
            "/validate/fail/only/x",
        ] {
            assert_eq!(named(path), None, "{path}");
        }
    }
}
