//! Namespaced policies that read or write quotas, RBAC or Secrets.

use pintle_files::Policies;
use pintle_policy::permissions;

use crate::Lint;

const HINT: &str = "a cluster takes it only from an author who has the same permissions";

pub(crate) fn check(policies: &Policies) -> Vec<Lint> {
    let mut lints = Vec::new();
    for policy in policies.set.policies() {
        let Some(origin) = policies.origin(policy) else {
            continue;
        };
        for (at, warning) in permissions::sensitive(policy) {
            lints.push((
                "sensitive-reach",
                origin.error(&at, warning).into_warning().hint(Some(HINT)),
            ));
        }
    }
    lints
}
