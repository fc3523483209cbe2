//! Draws policies and resources. The same topic and seed always give the same batch.
//!
//! Values come from small pools that policies and resources share, so that a policy often applies to a resource.

mod cel;
mod cel_expressions;
mod conditions;
mod dice;
mod matching;
mod mutations;
mod patterns;
mod resources;

use dice::Dice;
use pintle_value::{Value, json};

use super::batch::{Batch, Case};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Topic {
    /// `pattern` and `anyPattern` with anchors, on Pods and through autogen
    Patterns,
    /// The leaves of patterns, against odd values
    Leaves,
    /// The operators of conditions, against odd values
    Operators,
    /// JMESPath, variables and context entries
    Expressions,
    /// `validate.foreach`
    Loops,
    /// `match`, `exclude` and exceptions
    Matching,
    /// `patchStrategicMerge`
    Merges,
    /// `patchesJson6902`
    Patches,
    /// CEL's operators and functions, against odd values
    CelExpressions,
    /// ValidatingPolicy, with conditions, selectors and exceptions
    CelValidation,
    /// ValidatingPolicy through autogen
    CelAutogen,
    /// MutatingPolicy, with conditions and exceptions
    CelMutation,
}

impl Topic {
    pub(super) fn batch(self, seed: u64) -> Batch {
        type Draw<T> = fn(&Dice) -> T;
        // Kyverno's time for a batch grows with the square of its mutations, and it compiles CEL for each resource.
        let (policies, case, subjects, resource): (_, Draw<Case>, _, Draw<Value>) = match self {
            Self::Patterns => (200, patterns::anchored, 20, resources::workload),
            Self::Leaves => (200, patterns::leaf, 40, resources::widget),
            Self::Operators => (200, conditions::operators, 40, resources::widget),
            Self::Expressions => (250, conditions::expressions, 30, resources::widget),
            Self::Loops => (150, conditions::loops, 20, resources::workload),
            Self::Matching => (200, matching::case, 40, resources::any),
            Self::Merges => (12, mutations::merge, 10, resources::workload),
            Self::Patches => (12, mutations::patch, 10, resources::pod),
            Self::CelExpressions => (150, cel_expressions::case, 12, resources::widget),
            Self::CelValidation => (150, cel::validating, 8, resources::pod),
            Self::CelAutogen => (60, cel::with_autogen, 8, resources::workload),
            Self::CelMutation => (8, cel::mutating, 4, resources::pod),
        };
        let dice = Dice::new(seed);
        let named = |index| {
            let mut object = resource(&dice);
            object.set(&["metadata", "name"], format!("{}-{index}", dice.word("web db cache")));
            object
        };
        let subjects: Vec<_> = (0..subjects).map(named).collect();
        (0..policies).map(|_| (case(&dice), subjects.clone())).collect()
    }
}

/// The values file, which says what labels the namespaces have.
pub(super) fn values() -> Value {
    json!({
        "apiVersion": "cli.kyverno.io/v1alpha1",
        "kind": "Values",
        "metadata": {"name": "values"},
        "namespaceSelector": [
            {"name": "shop", "labels": {"app": "web", "tier": "1"}},
            {"name": "shop-test", "labels": {"app": "db"}},
            {"name": "lab", "labels": {"example.com/team": "a"}},
        ],
    })
}

/// A ClusterPolicy. Its rules are given names, and those without a `match` one for `kind`.
fn cluster_policy(kind: &str, rules: impl IntoIterator<Item = Value>) -> Case {
    let complete = |(index, mut rule): (usize, Value)| {
        rule.set(&["name"], format!("r{index}"));
        if rule["match"].is_null() {
            rule.set(&["match"], json!({"any": [{"resources": {"kinds": [kind]}}]}));
        }
        rule
    };
    let spec = json!({"background": false, "rules": Value::array(rules.into_iter().enumerate().map(complete))});
    let policy =
        json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "p"}, "spec": spec});
    Case {
        policy,
        exception: Value::Null,
    }
}

/// The items of the list that these keys lead to.
pub(super) fn items_mut<'a>(value: &'a mut Value, keys: &[&str]) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    match keys.iter().try_fold(value, |value, key| value.get_mut(key)) {
        Some(Value::Array(items)) => items.make_mut().iter_mut(),
        _ => Default::default(),
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn the_seed_alone_decides_a_batch() {
        for topic in Topic::value_variants() {
            assert_eq!(topic.batch(1), topic.batch(1), "{topic:?}");
            assert_ne!(topic.batch(1), topic.batch(2), "{topic:?}");
        }
    }
}
