//! CEL's operators and functions on values of any type.

use pintle_value::{Value, json};

use super::dice::Dice;
use super::{Case, cel};

/// `#1` and `#2` stand for operands of type `dyn`.
const EXPRESSIONS: &str = r"
    #1 == #2
    #1 != #2
    #1 < #2
    #1 >= #2
    #1 + #2
    #1 - #2
    #1 * #2
    #1 / #2
    #1 % #2
    -#1
    #1 || #2
    #1 && #2
    #1 ? 'y' : 'n'
    #1 in #2
    #1[#2]
    #1[?#2].orValue(dyn('none'))
    #1.?k.?a.orValue(dyn(0))
    has(#1.a)
    size(#1)
    int(#1)
    uint(#1)
    double(#1)
    string(#1)
    bool(#1)
    duration(#1)
    timestamp(#1).getDayOfYear()
    type(#1) == type(#2)
    #1.all(x, x == #2)
    #1.exists(x, x > #2)
    #1.exists_one(x, x != #2)
    #1.filter(x, x != #2).size()
    #1.contains(string(#2))
    #1.startsWith(string(#2))
    #1.endsWith(#2)
    #1.matches('^[a-z1]+$')
    string(#1).indexOf(string(#2))
    string(#1).lastIndexOf(string(#2))
    #1.charAt(1)
    #1.substring(1)
    #1.replace(#2, 'x')
    #1.split(#2)
    #1.upperAscii() + #1.trim()
    #1.find('[0-9]+')
    #1.findAll('[a-z]')
    #1.join('-')
    #1.slice(0, 1)
    #1.distinct()
    #1.flatten()
    #1.isSorted()
    #1.sum()
    #1.min()
    sets.contains(#1, #2)
    sets.equivalent(#1, #2)
    math.abs(#1)
    math.ceil(#1)
    math.least(#1, #2)
    isQuantity(#1)
    quantity(#1).compareTo(quantity(#2))
    sign(quantity(#1).add(quantity(#2)))
    isSemver(#1)
    semver(#1, true).isGreaterThan(semver('1.3.0'))
    isIP(#1) || isURL(#1)
    format.dns1123Label().validate(#1).hasValue()
    base64.encode(bytes(#1))
    string(base64.decode(#1))
    strings.quote(#1)
    json.unmarshal(#1)
";

/// The policy fails with the expression's value in its message, or else gives an error.
pub(super) fn case(dice: &Dice) -> Case {
    let second = dice.word("object.spec.b object.spec.b object.spec.a dyn('a') dyn('1') dyn(2) dyn(1.5) dyn('ab')");
    let call = |first: &str| dice.line(EXPRESSIONS).replace("#1", first).replace("#2", second);
    let mut expression = call("object.spec.a");
    if dice.percent(20) {
        expression = call(&format!("dyn({expression})"));
    }
    let widgets = json!({"apiGroups": ["example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["widgets"]});
    let spec = json!({
        "validationActions": ["Deny"],
        "matchConstraints": {"resourceRules": [widgets]},
        "variables": [{"name": "v", "expression": format!("dyn({expression})")}],
        "validations": [{"expression": "size([variables.v]) == 0", "messageExpression": "'=%s'.format([variables.v])"}],
    });
    Case {
        policy: cel::policy("ValidatingPolicy", spec),
        exception: Value::Null,
    }
}
