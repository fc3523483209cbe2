//! Spares the background controller's writes a call of a webhook that would do nothing with them.
//!
//! A webhook for synchronized resources matches every update of their kind, and so each write of a fan-out. The API
//! server evaluates a condition for all requests that a webhook matches, so one that also validates gets none.

use pintle_policy::{Action, Policy};
use pintle_value::{Value, json};

use crate::options::Options;
use crate::route::WebhookType;

/// `None` unless a rule of the webhook synchronizes, and all of them ignore the background controller's writes.
pub(super) fn condition(policies: &[&Policy], webhook_type: WebhookType, options: &Options) -> Option<Value> {
    let user = options.accounts.background.as_ref()?;
    let mut synchronizes = false;
    for rule in policies.iter().flat_map(|policy| &policy.rules) {
        match &rule.action {
            action if !webhook_type.runs(action.phase()) => {}
            Action::Generate(generation) if generation.skip_own_requests => synchronizes |= generation.synchronize,
            Action::MutateExisting(mutation) if mutation.skip_own_requests => {}
            _ => return None,
        }
    }
    let expression = format!(
        "!has(request.userInfo.username) || request.userInfo.username != {}",
        json!(user)
    );
    synchronizes.then(|| json!({"name": "not-the-background-controller", "expression": expression}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_writes_are_left_out_only_if_no_rule_would_act_on_them() {
        let generate = |synchronize| json!({"synchronize": synchronize, "apiVersion": "v1", "kind": "Secret", "namespace": "a", "name": "b", "data": {}});
        let syncs = json!({"generate": generate(true)});
        let generates_once = json!({"generate": generate(false)});
        let reacts = json!({"generate": generate(true), "skipBackgroundRequests": false});
        let validates = json!({"validate": {"deny": {}}});
        let mut options = Options::example();
        options.accounts.background = Some("background".into());
        for (rules, is_left_out) in [
            (vec![&syncs, &generates_once], true),
            (vec![&generates_once], false),
            (vec![&syncs, &reacts], false),
            (vec![&syncs, &validates], false),
        ] {
            let compile = |rule: &&Value| {
                let mut rule = Value::clone(rule);
                rule.set(&["name"], "rule");
                rule.set(&["match"], json!({"any": [{"resources": {"kinds": ["Namespace"]}}]}));
                let mut policy =
                    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}});
                policy.set(&["spec", "rules"], Value::array([rule]));
                Policy::compile(&policy).unwrap()
            };
            let policies: Vec<_> = rules.iter().map(compile).collect();
            let condition = condition(&Vec::from_iter(&policies), WebhookType::Validate, &options);
            assert_eq!(condition.is_some(), is_left_out, "{rules:?}");
        }
    }
}
