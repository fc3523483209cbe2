//! The violations behind one condition of a `deny`.

use pintle_policy::classic::condition::{Condition, Operator};
use pintle_policy::classic::scalar::Relation;
use pintle_policy::classic::template::Document;
use pintle_value::Value;

use super::violations::Violations;
use crate::classic::error::Error;
use crate::classic::operator;
use crate::classic::scope::render;
use crate::classic::scope::{Scope, inputs};

pub(super) fn list(
    condition: &Condition,
    scope: Scope<'_>,
    location: &str,
    found: &mut Violations,
) -> Result<(), Error> {
    let key = render::document(scope, &condition.key)?;
    let value = render::document(scope, &condition.value)?;
    scope.run.spend(operator::cost(&key, condition.operator, &value))?;
    let holds = |key: &Value, value: &Value| operator::holds(key, condition.operator, value);
    let describe = |document, result| describe(document, result, condition.operator, scope);
    match (condition.operator, &*key) {
        _ if !holds(&key, &value) => {}
        (Operator::Order(_) | Operator::Duration(_), _) => found.add_amount(location, &key, condition.operator),
        (operator, Value::Array(items)) if operator != Operator::Equals => {
            let offending = items
                .iter()
                .filter(|item| operator == Operator::NotEquals || holds(item, &value));
            offending.for_each(|item| found.add(format!("{location} = {item}")));
        }
        (Operator::AnyIn | Operator::AllIn, forbidden) => {
            let identity = format!("{location} = {forbidden}{}", describe(&condition.key, &key)?);
            // The key may be the fixed side, as in `true AnyIn containers[].privileged`.
            let count = value
                .items()
                .iter()
                .filter(|item| holds(&key, &Value::array([*item])))
                .count();
            (0..count.max(1)).for_each(|_| found.add(identity.clone()));
        }
        // A count may move towards the one that is wanted.
        (Operator::NotEquals, Value::Int(_) | Value::Float(_))
            if inputs::of_document(scope, &condition.key)?.is_computed =>
        {
            let is_above = operator::holds(&key, Operator::Order(Relation::Greater), &value);
            let relation = if is_above { Relation::Greater } else { Relation::Less };
            found.add_amount(&format!("{location} {relation:?}"), &key, Operator::Order(relation));
        }
        _ => found.add(format!(
            "{location}{} /{}",
            describe(&condition.key, &key)?,
            describe(&condition.value, &value)?
        )),
    }
    Ok(())
}

/// What one side of a condition adds to the identity of its violation. A plain field adds nothing.
fn describe(document: &Document, result: &Value, operator: Operator, scope: Scope<'_>) -> Result<String, Error> {
    let inputs = inputs::of_document(scope, document)?;
    if !inputs.is_computed {
        return Ok(String::new());
    }
    // These are the same however many fields are wrong.
    let tells_nothing = operator == Operator::Equals || matches!(result, Value::Bool(_));
    let telling = if tells_nothing {
        Value::from(inputs.values)
    } else {
        result.clone()
    };
    scope.run.spend(render::size(&telling)? / 8)?;
    Ok(format!(" of {telling}"))
}
