//! ValidatingPolicy, MutatingPolicy and their PolicyException.

use pintle_value::{Value, json};

use super::dice::Dice;
use super::resources::pod_shape;
use super::{Case, mutations};

const CHECKS: &str = r"
    bool(object.spec.hostNetwork)
    has(object.spec.hostNetwork) && object.spec.hostNetwork
    object.spec.?priority.orValue(0) > 0
    object.spec.securityContext.runAsUser != 0
    bool(object.spec.?securityContext.?runAsNonRoot.orValue(false))
    'app' in object.metadata.labels
    object.metadata.?labels.?app.orValue('') in ['web', 'db']
    int(object.metadata.labels.tier) < 2
    object.metadata.namespace.startsWith('shop')
    request.operation == 'CREATE' && !has(oldObject.spec)
    request.name.startsWith('web') || request.oldObject != null
    size(object.spec.containers) > 1
    object.spec.containers.all(c, c.image.contains(':'))
    object.spec.containers.exists(c, c.securityContext.privileged)
    object.spec.containers.exists_one(c, c.name.matches('^(app|logs)$'))
    object.spec.containers.all(c, c.?ports.orValue([]).all(p, p.containerPort > 100))
    object.spec.containers.all(c, quantity(c.resources.limits.memory).isLessThan(quantity('1Gi')))
    object.spec.containers.all(c, image(c.image).registry() == 'ghcr.io')
    object.spec.containers.map(c, c.name).isSorted()
    object.spec.containers.all(c, c.image in exceptions.allowedImages || c.name in exceptions.allowedValues)
    sets.intersects(object.spec.containers.map(c, c.name), ['proxy'])
    variables.all.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))
    variables.all.filter(c, has(c.env)).size() == 1
    duration(object.metadata.annotations.note) > duration('5m')
";

const TEXTS: &str = r"
    variables.all.map(c, c.image).join(', ')
    variables.all.map(c, c.name).distinct().sort().join('+').upperAscii()
    variables.all.map(c, image(c.image).repository() + '@' + image(c.image).identifier()).join(' ')
    object.spec.containers[0].image.split(':')[0].replace('/', '-')
    object.spec.containers[0].image.findAll('[0-9]+').join('.')
    object.spec.containers[0].image.substring(1, 4) + string(object.spec.containers[0].image.indexOf(':'))
    '%s has %d'.format([object.spec.containers[0].name, size(variables.all)])
    string(double(object.spec.?priority.orValue(3)) / 8.0)
    string(math.greatest(variables.all.map(c, size(c.name))))
    string(variables.all.map(c, c.?args.orValue([])).flatten().size())
    strings.quote(object.metadata.?annotations.?note.orValue(''))
    base64.encode(bytes(object.spec.containers[0].name))
";

const CONFIGURATIONS: &str = r"
    Object{metadata: Object.metadata{labels: {'app': 'web', 'new': 'x'}}}
    Object{metadata: Object.metadata{annotations: {'count': string(size(object.spec.containers))}}}
    Object{spec: Object.spec{hostNetwork: false, priority: 5}}
    Object{spec: Object.spec{securityContext: Object.spec.securityContext{runAsUser: 1000}}}
    Object{spec: Object.spec{nodeSelector: {'disk': 'ssd'}}}
    Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'spot', operator: 'Exists'}]}}
    Object{spec: Object.spec{containers: [Object.spec.containers{name: 'proxy', image: 'envoy'}]}}
    Object{spec: Object.spec{initContainers: [Object.spec.initContainers{name: 'logs', image: 'a'}, Object.spec.initContainers{name: 'app', image: 'b'}]}}
    Object{spec: Object.spec{volumes: [Object.spec.volumes{name: 'tmp', emptyDir: Object.spec.volumes.emptyDir{}}]}}
    Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, imagePullPolicy: 'Always'})}}
    Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{name: c.name, env: [Object.spec.containers.env{name: 'MODE', value: c.name}]})}}
    Object{spec: Object.spec{containers: object.spec.containers.filter(c, has(c.ports)).map(c, Object.spec.containers{name: c.name, args: ['-q']})}}
    has(object.spec.priority) ? Object{} : Object{spec: Object.spec{priority: 1}}
";

pub(super) fn policy(kind: &str, mut spec: Value) -> Value {
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    if spec["matchConstraints"]["resourceRules"].is_null() {
        spec.set(&["matchConstraints", "resourceRules"], Value::array([pods]));
    }
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": {"name": "p"}, "spec": spec})
}

fn check(dice: &Dice) -> String {
    match dice.roll(0..=4) {
        0 => format!(
            "({}) {} ({})",
            dice.line(CHECKS),
            dice.word("&& || =="),
            dice.line(CHECKS)
        ),
        1 => format!("!({})", dice.line(CHECKS)),
        _ => dice.line(CHECKS).into(),
    }
}

/// Kyverno has neither `variables` nor `exceptions` in all conditions.
fn conditions(dice: &Dice) -> Value {
    let expression = std::iter::repeat_with(|| check(dice))
        .find(|check| !check.contains("variables") && !check.contains("exceptions"));
    json!([{"name": "c", "expression": expression}])
}

pub(super) fn validating(dice: &Dice) -> Case {
    let mut spec = validating_spec(dice);
    spec.set(&["autogen", "podControllers", "controllers"], json!([]));
    let mut exception = Value::Null;
    if dice.percent(40) {
        exception = self::exception(dice, "ValidatingPolicy", conditions(dice));
    }
    Case {
        policy: policy("ValidatingPolicy", spec),
        exception,
    }
}

/// Its exceptions read no `spec`, which is the controller's alone in Kyverno 1.19.
pub(super) fn with_autogen(dice: &Dice) -> Case {
    let mut spec = validating_spec(dice);
    if dice.percent(30) {
        let controllers = dice.value("[[deployments], [cronjobs], [statefulsets, cronjobs]]");
        spec.set(&["autogen", "podControllers", "controllers"], controllers);
    }
    let mut exception = Value::Null;
    if dice.percent(25) {
        let expression = dice.line(
            "object.metadata.namespace == 'lab'
            object.metadata.name.startsWith('web')
            object.metadata.labels.app == 'db'",
        );
        exception = self::exception(
            dice,
            "ValidatingPolicy",
            json!([{"name": "c", "expression": expression}]),
        );
    }
    Case {
        policy: policy("ValidatingPolicy", spec),
        exception,
    }
}

fn exception(dice: &Dice, kind: &str, conditions: Value) -> Value {
    let mut spec = json!({"policyRefs": [{"kind": kind, "name": "p"}], "matchConditions": conditions});
    match dice.roll(0..=5) {
        0 => spec.set(&["images"], json!(["nginx", "nginx:latest"])),
        1 => spec.set(&["allowedValues"], json!(["app", "logs"])),
        2 => spec.set(&["reportResult"], "pass"),
        _ => {}
    }
    let metadata = json!({"name": "p", "namespace": "shop"});
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "PolicyException", "metadata": metadata, "spec": spec})
}

fn validating_spec(dice: &Dice) -> Value {
    let validation = || match dice.roll(0..=2) {
        0 => json!({"expression": check(dice)}),
        1 => json!({"expression": check(dice), "message": "No"}),
        _ => json!({"expression": check(dice), "messageExpression": format!("'is ' + {}", dice.line(TEXTS))}),
    };
    let all = json!({"name": "all", "expression": "object.spec.containers + object.spec.?initContainers.orValue([])"});
    let mut spec =
        json!({"validationActions": ["Deny"], "variables": [all], "validations": dice.list(1..=2, validation)});
    if dice.percent(25) {
        spec.set(&["matchConditions"], conditions(dice));
    }
    if dice.percent(15) {
        spec.set(
            &["auditAnnotations"],
            json!([{"key": "seen", "valueExpression": format!("'' + {}", dice.line(TEXTS))}]),
        );
    }
    if dice.percent(15) {
        spec.set(
            &["matchConstraints", "objectSelector"],
            json!({"matchLabels": {"app": "web"}}),
        );
    }
    if dice.percent(10) {
        let selector =
            dice.value("[{matchLabels: {app: web}}, {matchExpressions: [{key: tier, operator: DoesNotExist}]}]");
        spec.set(&["matchConstraints", "namespaceSelector"], selector);
    }
    if dice.percent(25) {
        spec.set(&["failurePolicy"], "Ignore");
    }
    spec
}

pub(super) fn mutating(dice: &Dice) -> Case {
    let mutation = || {
        if dice.percent(50) {
            return json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": dice.line(CONFIGURATIONS)}});
        }
        let step = |operation: &Value| {
            let fields: Vec<_> = operation
                .entries()
                .map(|(field, value)| format!("{field}: {}", literal(value)))
                .collect();
            format!("JSONPatch{{{}}}", fields.join(", "))
        };
        let steps: Vec<_> = mutations::operations(dice, "", pod_shape())
            .items()
            .iter()
            .map(step)
            .collect();
        json!({"patchType": "JSONPatch", "jsonPatch": {"expression": format!("[{}]", steps.join(", "))}})
    };
    let autogen = json!({"podControllers": {"controllers": []}});
    let mut spec = json!({"autogen": autogen, "mutations": dice.list(1..=3, mutation)});
    if dice.percent(15) {
        spec.set(&["matchConditions"], conditions(dice));
    }
    let mut exception = Value::Null;
    if dice.percent(15) {
        exception = self::exception(dice, "MutatingPolicy", conditions(dice));
    }
    Case {
        policy: policy("MutatingPolicy", spec),
        exception,
    }
}

/// A value in CEL, where the members of a list or a map must all have one type.
fn literal(value: &Value) -> String {
    let items: Vec<_> = value
        .items()
        .iter()
        .map(|item| format!("dyn({})", literal(item)))
        .collect();
    let members: Vec<_> = value
        .entries()
        .map(|(key, member)| format!("'{key}': dyn({})", literal(member)))
        .collect();
    match value {
        Value::Array(_) => format!("[{}]", items.join(", ")),
        Value::Object(_) => format!("{{{}}}", members.join(", ")),
        scalar => scalar.to_string(),
    }
}
