//! Exceptions that name the checks, and each exempt one other Pod. Half are for each family.

use anyhow::{Context, Result};
use pintle_value::{Value, json};

use super::Settings;
use super::server::{Server, with_share};
use crate::bench::table::{Table, with_commas};
use crate::bench::workload::Family;

pub(super) fn run(settings: &Settings) -> Result<Table> {
    let server = Server::start(settings, &["--enablePolicyException=true", "--exceptionNamespace=*"])?;
    let violations = &server.workload.violations;
    let violation = |number: usize| violations.get(number % violations.len());
    let mut table = Table::new("Exceptions for other Pods");
    table.push("0", server.figures()?);
    let mut present = 0;
    for pairs in settings.sizes(5000) {
        let work = server.work(|| {
            Family::ALL.into_iter().try_for_each(|family| {
                server.create_one_by_one(present..pairs, |number| {
                    exception(
                        family,
                        number,
                        violation(number).map_or("", |violation| &violation.check),
                    )
                })?;
                let mut exempt = violation(pairs - 1).context("there are no checks")?.pod.clone();
                exempt.set(&["metadata", "name"], name(pairs - 1));
                let webhook = server.webhook(family)?;
                let is_exempt = || Ok(matches!(webhook.refusal(&exempt), Ok(None)));
                Ok(server.sandbox.wait("the last exception to take effect", is_exempt)?)
            })
        })?;
        let work = with_share(work, 2 * (pairs - present));
        table.push(with_commas(2 * pairs), server.figures()?.into_iter().chain(work));
        present = pairs;
    }
    Ok(table)
}

fn name(number: usize) -> String {
    format!("legacy-{number}")
}

fn exception(family: Family, number: usize, policy: &str) -> (String, Value) {
    let name = name(number);
    let (version, spec) = match family {
        Family::Classic => {
            let resources = json!({ "kinds": ["Pod"], "namespaces": ["default"], "names": [name] });
            let exceptions = json!([{ "policyName": policy, "ruleNames": ["check"] }]);
            (
                "kyverno.io/v2",
                json!({ "exceptions": exceptions, "match": { "any": [{ "resources": resources }] } }),
            )
        }
        Family::Cel => {
            let condition = json!({ "name": "pod", "expression": format!("object.metadata.name == '{name}'") });
            let policies = json!([{ "kind": "ValidatingPolicy", "name": policy }]);
            (
                "policies.kyverno.io/v1",
                json!({ "policyRefs": policies, "matchConditions": [condition] }),
            )
        }
    };
    let exception =
        json!({ "apiVersion": version, "kind": "PolicyException", "metadata": { "name": name }, "spec": spec });
    (
        format!("/apis/{version}/namespaces/default/policyexceptions"),
        exception,
    )
}
