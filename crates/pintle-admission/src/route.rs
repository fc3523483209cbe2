//! The paths of the webhooks, which are Kyverno's, and the policies that each one stands for.

use std::sync::Arc;

use pintle_policy::{FailurePolicy, Family, Id, Kind, Phase, Policy};
use pintle_value::Str;

use crate::Options;

/// The API server's two rounds of webhooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Mutate,
    Validate,
}

impl Stage {
    pub(crate) const ALL: [Self; 2] = [Self::Mutate, Self::Validate];

    /// Whether rules of a phase have work in this stage. Background work is recorded last, when the object is final.
    pub(crate) fn runs(self, phase: Phase) -> bool {
        match phase {
            Phase::Mutate => self == Self::Mutate,
            Phase::VerifyImages => true,
            Phase::Validate | Phase::MutateExisting | Phase::Generate => self == Self::Validate,
            Phase::Delete => false,
        }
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

impl From<Stage> for pintle_engine::Stage {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Mutate => Self::Mutating,
            Stage::Validate => Self::Validating,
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

    pub(crate) fn stage(self) -> Stage {
        if matches!(self, Self::PolicyDefaults | Self::Monitor) {
            Stage::Mutate
        } else {
            Stage::Validate
        }
    }
}

/// The start of the path, and of the name, of the webhooks for a kind of policy.
pub(crate) fn stem(kind: Kind, stage: Stage) -> Option<(String, String)> {
    let (n, verb) = (if kind.namespaced { "n" } else { "" }, stage.verb());
    Some(match (kind.family, stage) {
        (Family::Classic, _) => (format!("/{verb}"), verb.into()),
        (Family::Validating, Stage::Validate) => (format!("/{n}vpol"), format!("{n}vpol.validate")),
        (Family::Generating, Stage::Validate) => (format!("/{n}gpol"), format!("{n}gpol.validate")),
        (Family::Mutating, Stage::Mutate) => (format!("/{n}mpol"), format!("{n}mpol.validate")),
        (Family::Mutating, Stage::Validate) => (format!("/existing/{n}mpol"), format!("{n}mpol.existing")),
        (Family::ImageValidating, _) => (format!("/{n}ivpol/{verb}"), format!("ivpol.{verb}")),
        _ => return None,
    })
}

/// The start of the path of a webhook that stands in for those which the API server refuses.
pub(crate) fn refused_stem(kind: Kind, stage: Stage) -> String {
    format!("/refused/{}/{}", stage.verb(), kind.plural)
}

pub(crate) fn spell(failure_policy: FailurePolicy) -> &'static str {
    match failure_policy {
        FailurePolicy::Fail => "fail",
        FailurePolicy::Ignore => "ignore",
    }
}

/// The policies that a resource webhook's path asks for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// Those that share a webhook, with this failure policy or with either.
    Shared(Option<FailurePolicy>),
    /// Sorted.
    Named(Vec<Id>),
    /// Sorted. The API server refuses their own webhooks, so they give `error` for what they match.
    Refused(Vec<Id>),
}

impl Wanted {
    /// Reads a path. Namespaced CEL policies are named without their namespace, which is the request's.
    pub(crate) fn parse(path: &str, namespace: &str) -> Option<(Stage, Self)> {
        let is_refused = path.starts_with("/refused/");
        let mut stems = Stage::ALL
            .into_iter()
            .flat_map(|stage| Kind::ALL.map(|kind| (kind, stage)));
        let (kind, stage, rest) = stems.find_map(|(kind, stage)| {
            let rest = path.strip_prefix(&if is_refused {
                refused_stem(kind, stage)
            } else {
                stem(kind, stage)?.0
            })?;
            (rest.is_empty() || rest.starts_with('/')).then_some((kind, stage, rest))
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
        let wanted = match (kind.family, segments.as_slice()) {
            _ if is_refused => Self::Refused(ids),
            (Family::Classic, []) => Self::Shared(None),
            (Family::Classic, ["fail"]) => Self::Shared(Some(FailurePolicy::Fail)),
            (Family::Classic, ["ignore"]) => Self::Shared(Some(FailurePolicy::Ignore)),
            (Family::Classic, [_, "finegrained", name]) => Self::Named(vec![id(kind, "", name)]),
            (Family::Classic, [_, "finegrained", home, name]) => {
                Self::Named(vec![id(Kind::named("Policy")?, home, name)])
            }
            (Family::Classic, _) | (_, []) => return None,
            _ => Self::Named(ids),
        };
        Some((stage, wanted))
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
            Self::Shared(_) | Self::Named(_) => Arc::clone(policy),
        }
    }

    /// Whether the webhook runs a policy. Webhooks that are left to the user are shared by every policy.
    pub(crate) fn includes(&self, policy: &Policy, options: &Options) -> bool {
        let wanted = match self {
            Self::Named(ids) | Self::Refused(ids) => ids.binary_search(&policy.id).is_ok(),
            Self::Shared(failure_policy) => {
                let shares = policy.id.kind.family == Family::Classic && policy.settings.webhook_conditions.is_empty();
                (shares || !options.auto_update_webhooks && !policy.id.kind.is_native())
                    && failure_policy.is_none_or(|wanted| wanted == options.failure_policy(policy))
            }
        };
        wanted && policy.settings.admission
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(path: &str) -> Option<(Stage, Vec<String>)> {
        Wanted::parse(path, "shop").map(|(stage, wanted)| (stage, wanted.ids().iter().map(Id::to_string).collect()))
    }

    #[test]
    fn paths_name_their_policies() {
        for (path, stage, policies) in [
            ("/validate/fail", Stage::Validate, &[][..]),
            ("/mutate/ignore/finegrained/a", Stage::Mutate, &["ClusterPolicy a"]),
            ("/validate/fail/finegrained/home/a", Stage::Validate, &["Policy home/a"]),
            (
                "/vpol/b/a",
                Stage::Validate,
                &["ValidatingPolicy a", "ValidatingPolicy b"],
            ),
            (
                "/nivpol/mutate/a",
                Stage::Mutate,
                &["NamespacedImageValidatingPolicy shop/a"],
            ),
            (
                "/refused/mutate/policies/b/a",
                Stage::Mutate,
                &["Policy shop/a", "Policy shop/b"],
            ),
            ("/existing/mpol/a", Stage::Validate, &["MutatingPolicy a"]),
        ] {
            assert_eq!(
                named(path),
                Some((stage, policies.iter().map(ToString::to_string).collect())),
                "{path}"
            );
        }
        for path in ["/", "/vpol", "/validatex", "/validate/other"] {
            assert_eq!(named(path), None, "{path}");
        }
    }
}
