//! Tells a policy's author which permission keeps a refused write from setting off a mutate-existing rule.

use std::collections::BTreeSet;

use pintle_api::Problems;
use pintle_cluster::{Cluster, Error};
use pintle_policy::{Phase, Policy};
use pintle_value::Path;

use crate::Options;
use crate::rights::{self, Right};

pub(super) async fn examine(
    policy: &Policy,
    cluster: &Cluster,
    options: &Options,
    problems: &mut Problems,
) -> Result<(), Error> {
    let Some(user) = options
        .accounts
        .background
        .as_ref()
        .filter(|_| policy.settings.admission)
    else {
        return Ok(());
    };
    let rules = policy
        .rules
        .iter()
        .filter(|rule| rule.action.phase() == Phase::MutateExisting);
    let named = rules
        .flat_map(|rule| rule.matcher.coverage())
        .filter(|it| it.types.name.pattern().literal().is_some());
    let types = named.flat_map(|coverage| cluster.discovery().types(&coverage.types));
    let needed: BTreeSet<_> = types
        .map(|api| Right::new("get", &api.with_subresource(""), &policy.id.namespace, ""))
        .collect();
    for Right { group, resource, .. } in
        rights::missing(&cluster.client().unthrottled(), user, needed.into_iter().collect()).await?
    {
        let message = format!(
            "{user} may not get {resource}, so a write that something other than Pintle refuses still triggers this policy"
        );
        problems.warning(&Path::root().key("spec"), message).hint(format!(
            "add a ClusterRole with the label rbac.kyverno.io/aggregate-to-background-controller: \"true\" and the rule \
             {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [get]}}"
        ));
    }
    Ok(())
}
