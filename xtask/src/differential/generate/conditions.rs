//! Conditions, expressions, context entries and loops.

use pintle_value::{Value, json};

use super::dice::Dice;
use super::patterns::{near, pattern};
use super::resources::{ODD, container_shape, pod_shape};
use super::{Case, cluster_policy};

const OPERATORS: &str =
    "Equals Equals NotEquals NotEquals AnyIn AllIn AnyNotIn AllNotIn GreaterThan GreaterThanOrEquals
    LessThan LessThanOrEquals DurationGreaterThan DurationLessThanOrEquals";

/// `A` and `B` stand for operands.
const EXPRESSIONS: &str = r"
    A
    A || B
    A && B
    !(A)
    A == B
    A != B
    A < B
    [A, B]
    [A, B][]
    {z: A, a: B}
    A | [0]
    A | [-1]
    A | [::-1]
    A | [?k == 'a'].v
    A | [*].k
    A | k.a
    abs(A)
    avg(A)
    ceil(A)
    floor(A)
    contains(A, 'a')
    starts_with(A, B)
    ends_with(A, B)
    join(',', A)
    length(A)
    max(A)
    min(A)
    sum(A)
    merge({a: A})
    not_null(A, B)
    reverse(A)
    sort(A)
    sort(keys(A))
    sort_by(A, &v)
    max_by(A, &v)
    map(&to_string(@), A)
    to_array(A)
    to_number(A)
    to_string(A)
    type(A)
    add(A, B)
    subtract(A, B)
    multiply(A, B)
    divide(A, B)
    modulo(A, B)
    round(A, `1`)
    compare(A, B)
    equal_fold(A, B)
    replace(A, 'a', B, `1`)
    replace_all(A, B, 'x')
    to_upper(A)
    to_lower(A)
    trim(A, B)
    trim_prefix(A, B)
    split(A, B)
    truncate(A, `2`)
    pattern_match(A, B)
    regex_match('^[a-z1]+$', A)
    regex_replace_all('([a1])', A, '${1}x')
    regex_replace_all_literal('[a1]', A, B)
    label_match(A, B)
    to_boolean(A)
    base64_encode(A)
    base64_decode(base64_encode(A))
    path_canonicalize(A)
    semver_compare(A, '>=1.3.0')
    parse_json(A)
    parse_yaml(A)
    lookup(A, B)
    items(A, 'k', 'v')
    object_from_lists(A, B)
    sha256(A)
    time_add('2024-01-02T03:04:05Z', A)
    time_truncate('2024-01-02T03:04:05Z', A)
    time_to_cron(A)
    time_diff(A, '2024-02-03T00:00:00Z')
    image_normalize(A)
";

pub(super) fn operators(dice: &Dice) -> Case {
    let value = match dice.roll(0..=3) {
        0 => "{{ request.object.spec.b }}".into(),
        _ => dice.pick(ODD.items()),
    };
    let condition = json!({"key": "{{ request.object.spec.a }}", "operator": dice.word(OPERATORS), "value": value});
    cluster_policy(
        "Widget",
        [json!({"validate": {"deny": {"conditions": {"all": [condition]}}}})],
    )
}

/// The rule fails with the expression's value in its message, or else gives an error.
pub(super) fn expressions(dice: &Dice) -> Case {
    let call = |a: &str, b: &str| {
        let fill = |letter| match letter {
            'A' => a.to_owned(),
            'B' => b.to_owned(),
            other => other.to_string(),
        };
        dice.line(EXPRESSIONS).chars().map(fill).collect::<String>()
    };
    let (a, b) = (
        "request.object.spec.a",
        dice.word("request.object.spec.b request.object.spec.a 'a' '1' `2` '1m' '1Ki'"),
    );
    let mut rule = json!({});
    let expression = match dice.roll(0..=5) {
        0 => call(&format!("({})", call(a, b)), b),
        1 => {
            let mut variable = match dice.percent(50) {
                true => json!({"jmesPath": call(a, b)}),
                false => json!({"value": "{{ request.object.spec }}", "jmesPath": call("a", "b")}),
            };
            if dice.percent(50) {
                variable.set(&["default"], dice.pick(ODD.items()));
            }
            rule.set(&["context"], json!([{"name": "v", "variable": variable}]));
            "v".into()
        }
        _ => call(a, b),
    };
    let text = format!("={{{{ {expression} }}}}");
    let condition = json!({"key": text, "operator": "NotEquals", "value": "x"});
    rule.set(
        &["validate"],
        json!({"message": text, "deny": {"conditions": {"all": [condition]}}}),
    );
    cluster_policy("Widget", [rule])
}

/// `any` and `all` over the fields of `root`, which has this shape.
pub(super) fn conditions(dice: &Dice, root: &str, shape: &Value) -> Value {
    let condition = || {
        let mut path = root.to_owned();
        let mut field = shape.clone();
        while field.as_object().is_some() {
            let key = dice.pick(&field.entries().map(|(key, _)| key.to_string()).collect::<Vec<_>>());
            path += &if key.contains('/') {
                format!(".\"{key}\"")
            } else {
                format!(".{key}")
            };
            field = field[key.as_str()].clone();
        }
        let (key, operator, value) = match super::resources::entry_shape(&field) {
            Some(_) => (
                format!("length({path} || `[]`)"),
                dice.word("Equals GreaterThan"),
                Value::Int(1),
            ),
            None if field[0].as_array().is_some() => (
                format!("{path} || `[]`"),
                dice.word("AnyIn AllIn AnyNotIn AllNotIn"),
                dice.pick(field.items()),
            ),
            None if dice.percent(10) => (path, "NotEquals", near(dice, &field)),
            None => (
                format!("{path} || ''"),
                dice.word("Equals NotEquals"),
                dice.pick(field.items()),
            ),
        };
        let mut condition = json!({"key": format!("{{{{ {key} }}}}"), "operator": operator, "value": value});
        if dice.percent(30) {
            condition.set(&["message"], dice.word("one two"));
        }
        condition
    };
    let groups = dice.pick::<&[&str]>(&[&["any"], &["all"], &["all"], &["any", "all"]]);
    Value::object(
        groups
            .iter()
            .map(|group| (*group, dice.list(u32::from(dice.percent(95))..=2, condition))),
    )
}

pub(super) fn loops(dice: &Dice) -> Case {
    let mut rule = json!({"validate": {"message": "No", "foreach": dice.list(1..=2, || over_containers(dice))}});
    if dice.percent(30) {
        rule.set(&["preconditions"], conditions(dice, "request.object", pod_shape()));
    }
    if dice.percent(20) {
        rule.set(
            &["reportProperties"],
            json!({"where": "{{ request.namespace }}", "failMessage": "see the wiki"}),
        );
    }
    cluster_policy("Pod", [rule])
}

fn over_containers(dice: &Dice) -> Value {
    let container = container_shape();
    let lists = "containers initContainers [containers,initContainers][] containers[?name=='app'] containers[0]";
    let mut each = json!({"list": format!("request.object.spec.{}", dice.word(lists))});
    if dice.percent(30) {
        each.set(&["preconditions"], conditions(dice, "element", container));
    }
    match dice.roll(0..=5) {
        0 | 1 => each.set(&["pattern"], pattern(dice, container)),
        2 => each.set(&["anyPattern"], dice.list(2..=2, || pattern(dice, container))),
        3 => {
            let field = dice.word("ports env");
            let deny = json!({"conditions": conditions(dice, dice.word("element element1"), &container[field][0])});
            each.set(
                &["foreach"],
                json!([{"list": format!("element.{field}"), "deny": deny}]),
            );
        }
        _ => each.set(&["deny", "conditions"], conditions(dice, "element", container)),
    }
    each
}
