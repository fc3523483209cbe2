//! ValidatingAdmissionPolicies and their bindings.
//!
//! The API server's CEL has fewer functions than Kyverno's or Pintle's. It also accepts a function in a new expression
//! only from the release after the one that added it, so that a cluster can be rolled back.

use pintle_cel::syntax::{self, Kind};
use pintle_policy::Policy;
use pintle_value::{Str, Value, format_str, json};

use crate::cel::{Call, Expr, Op};
use crate::document::{document, metadata, spec};
use crate::draft::Draft;
use crate::findings::{Caveat, Result, unsupported};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// The minor version of Kubernetes in which the API became stable.
const OLDEST: u32 = 30;

/// The newest minor version that a converted policy may need. The tests ask a server of this version.
const NEWEST: u32 = 34;

/// The libraries that Pintle has, and that no API server has.
const ABSENT: [&str; 4] = ["base64", "cel", "math", "regex"];

/// Functions and whole libraries, with the first minor version that accepts them in a new expression.
const ADDED: [(u32, &str); 5] = [
    (31, "cidr ip isCIDR isIP"),
    (32, "fieldSelector labelSelector format."),
    (33, "existsOne transformList transformMap transformMapEntry"),
    (34, "first last isSemver semver optional.unwrap unwrapOpt"),
    (35, "distinct flatten reverse slice sort sortBy lists."),
];

/// The first minor version that accepts `all` and `exists` with an index.
const TWO_VARIABLES: u32 = 33;

/// A ValidatingAdmissionPolicy and its binding.
pub(crate) fn documents(draft: &Draft, name: &str, original: &Policy) -> Result<Vec<Value>> {
    if !original.settings.admission {
        return unsupported("the API server runs a policy only at admission");
    }
    let mut draft = draft.map(&without_flatten);
    let namespace = &original.id.namespace;
    let name = if namespace.is_empty() {
        name.to_owned()
    } else {
        format!("{namespace}-{name}")
    };
    let mut binding = json!({"policyName": name});
    for field in ["validationActions", "paramRef"] {
        if let Some(value) = draft.settings.unset(&[field]) {
            binding.set(&[field], value);
        }
    }
    if !namespace.is_empty() {
        // A namespace selector alone would match every cluster-scoped object too.
        let mut rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*/*"]});
        rule.set(&["scope"], "Namespaced");
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        binding.set(&["matchResources", "resourceRules"], Value::array([rule]));
        binding.set(&["matchResources", "namespaceSelector"], selector);
    }
    draft
        .settings
        .set(&["failurePolicy"], format!("{:?}", original.settings.failure_policy));
    let mut spec = spec(&draft);
    spec.unset(&["autogen"]);
    let metadata = metadata(&original.source, &name, "");
    Ok(vec![
        document(API_VERSION, "ValidatingAdmissionPolicy", metadata, spec),
        document(
            API_VERSION,
            "ValidatingAdmissionPolicyBinding",
            json!({"name": name}),
            binding,
        ),
    ])
}

/// Writes `size(lists.flatten())` as a sum of sizes.
fn without_flatten(expr: &Expr) -> Expr {
    let expr = expr.map_args(&without_flatten);
    if let (Op::Call(Call { name: "size", .. }), [list]) = expr.parts()
        && let (Op::Call(Call { name: "flatten", .. }), [lists]) = list.parts()
    {
        let item = lists.item_var();
        return lists
            .project(&item, Expr::literal(true), item.expr().len())
            .method("sum", []);
    }
    expr
}

/// Refuses a policy that calls a function which the API server lacks. Gives a caveat if only newer servers have one.
pub(crate) fn check_dialect(policy: &Value) -> Result<Option<Caveat>> {
    let mut newest = (OLDEST, Str::default());
    let trees: Vec<_> = expressions(&policy["spec"])
        .into_iter()
        .filter_map(|text| syntax::parse(text).ok())
        .collect();
    let mut pending: Vec<_> = trees.iter().collect();
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        let Kind::Call { target, name, args } = &node.kind else {
            continue;
        };
        let library = match target.as_deref().map(|target| &target.kind) {
            Some(Kind::Ident(library)) => library.as_str(),
            _ => "",
        };
        let qualified = format_str!("{library}.{name}");
        if ABSENT.contains(&library) {
            return unsupported(format_args!("the API server's CEL has no `{qualified}`"));
        }
        if matches!(name.as_str(), "all" | "exists" | "exists_one") && args.len() == 3 {
            newest = newest.max((TWO_VARIABLES, format_str!("{name}(index, item, ...)")));
        }
        for (minor, entries) in ADDED {
            for entry in entries.split(' ') {
                if entry == name.as_str() {
                    newest = newest.max((minor, name.clone()));
                } else if entry == qualified || entry.strip_suffix('.') == Some(library) {
                    newest = newest.max((minor, qualified.clone()));
                }
            }
        }
    }
    match newest {
        (OLDEST, _) => Ok(None),
        (minor, function) if minor <= NEWEST => Ok(Some(Caveat::NeedsKubernetes { minor, function })),
        (minor, function) => unsupported(format_args!("no API server before 1.{minor} accepts `{function}`")),
    }
}

/// The text of each `expression`, `messageExpression` and `valueExpression`.
fn expressions(value: &Value) -> Vec<&str> {
    let mut found: Vec<_> = value.items().iter().flat_map(expressions).collect();
    for (key, member) in value.entries() {
        if key.ends_with("xpression") {
            found.push(member.text());
        } else {
            found.extend(expressions(member));
        }
    }
    found
}
