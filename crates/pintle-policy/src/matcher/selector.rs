use std::fmt;
use std::str::FromStr;

use pintle_value::{Str, Value, Wildcard};

/// A label selector. In `matchLabels`, keys and values may hold wildcards. An empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    labels: Vec<(Wildcard, Wildcard)>,
    expressions: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Expression {
    key: Str,
    /// Empty for `Exists` and `DoesNotExist`.
    values: Vec<Str>,
    negated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("{0:?} is not a valid label selector operator: use In, NotIn, Exists or DoesNotExist")]
    Operator(Str),
    #[error("operator {0} needs at least one value")]
    MissingValues(Str),
    #[error("operator {0} takes no values")]
    NeedlessValues(Str),
    #[error("{0:?} is not part of a label selector: use forms such as a=1, a!=1, a, !a, a in (1,2) and a notin (1,2)")]
    Term(Str),
}

impl Selector {
    /// Reads `{matchLabels, matchExpressions}`. Null is the empty selector.
    pub fn parse(selector: &Value) -> Result<Self, SelectorError> {
        let expressions = selector["matchExpressions"]
            .items()
            .iter()
            .map(Expression::parse)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            expressions,
            ..Self::labels(&selector["matchLabels"])
        })
    }

    /// The selector that asks for each of an object's keys and values.
    pub fn labels(labels: &Value) -> Self {
        let labels = labels
            .entries()
            .map(|(key, value)| (Wildcard::new(key.clone()), Wildcard::new(text(value))));
        Self {
            labels: labels.collect(),
            expressions: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.expressions.is_empty()
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.labels.iter().all(|(key, value)| Self::has(labels, key, value))
            && self.expressions.iter().all(|expression| expression.matches(labels))
    }

    /// Whether a map of labels or annotations has an entry that matches both patterns.
    pub fn has(map: &Value, key: &Wildcard, value: &Wildcard) -> bool {
        match key.literal() {
            Some(key) => map.get(key).is_some_and(|found| value.matches(&text(found))),
            None => map
                .entries()
                .any(|(name, found)| key.matches(name) && value.matches(&text(found))),
        }
    }

    /// The selector as it is written in a manifest.
    pub fn to_value(&self) -> Value {
        let mut selector = Value::Object(Default::default());
        for (key, value) in &self.labels {
            selector.set(&["matchLabels", key.as_str()], value.as_str());
        }
        if !self.expressions.is_empty() {
            selector.set(
                &["matchExpressions"],
                Value::array(self.expressions.iter().map(Expression::to_value)),
            );
        }
        selector
    }

    /// A `labelSelector` parameter for the API server. It knows no wildcards, so it may return more than matches.
    pub fn query(&self) -> String {
        let labels = self.labels.iter().filter_map(|(key, value)| {
            key.literal().map(|key| {
                value
                    .literal()
                    .map_or_else(|| key.to_string(), |value| format!("{key}={value}"))
            })
        });
        labels
            .chain(self.expressions.iter().map(Expression::query))
            .collect::<Vec<_>>()
            .join(",")
    }
}

/// As kubectl takes it, but with the wildcards.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.labels.iter().map(|(key, value)| format!("{key}={value}"));
        f.write_str(
            &labels
                .chain(self.expressions.iter().map(Expression::query))
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

/// Reads `a=1,b!=2,c,!d,e in (1,2),f notin (3)`, as the API server does. There are no wildcards in it.
impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let expressions =
            terms.map(|term| Expression::read(term.trim()).ok_or_else(|| SelectorError::Term(term.into())));
        Ok(Self {
            labels: Vec::new(),
            expressions: expressions.collect::<Result<_, _>>()?,
        })
    }
}

impl Expression {
    fn read(term: &str) -> Option<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let (is_absent, term) = term
            .strip_prefix('!')
            .map_or((false, term), |rest| (true, rest.trim_start()));
        let (key, rest) = term.split_at(term.find(|c| !is_plain(c)).unwrap_or(term.len()));
        let signs = [
            ("!=", true),
            ("==", false),
            ("=", false),
            ("notin", true),
            ("in", false),
        ];
        let signed = signs.into_iter().find_map(|(sign, negated)| {
            let operand = rest.trim_start().strip_prefix(sign)?.trim();
            let values = if sign.ends_with('=') {
                operand
            } else {
                operand.strip_prefix('(')?.strip_suffix(')')?
            };
            Some((values.split(',').map(|value| Str::new(value.trim())).collect(), negated))
        });
        let (values, negated): (Vec<_>, _) = match signed {
            Some(signed) if !is_absent => signed,
            _ if rest.is_empty() => (Vec::new(), is_absent),
            _ => return None,
        };
        let is_valid = !key.is_empty() && values.iter().all(|value| value.chars().all(is_plain));
        is_valid.then(|| Self {
            key: key.into(),
            values,
            negated,
        })
    }

    fn parse(expression: &Value) -> Result<Self, SelectorError> {
        let operator = text(&expression["operator"]);
        let values: Vec<_> = expression["values"].items().iter().map(text).collect();
        match operator.as_str() {
            "In" | "NotIn" if values.is_empty() => Err(SelectorError::MissingValues(operator)),
            "Exists" | "DoesNotExist" if !values.is_empty() => Err(SelectorError::NeedlessValues(operator)),
            "In" | "Exists" => Ok(Self {
                key: text(&expression["key"]),
                values,
                negated: false,
            }),
            "NotIn" | "DoesNotExist" => Ok(Self {
                key: text(&expression["key"]),
                values,
                negated: true,
            }),
            _ => Err(SelectorError::Operator(operator)),
        }
    }

    fn matches(&self, labels: &Value) -> bool {
        let found = labels
            .get(&self.key)
            .is_some_and(|value| self.values.is_empty() || self.values.contains(&text(value)));
        found != self.negated
    }

    fn to_value(&self) -> Value {
        let operator = match (self.values.is_empty(), self.negated) {
            (true, false) => "Exists",
            (true, true) => "DoesNotExist",
            (false, false) => "In",
            (false, true) => "NotIn",
        };
        let mut expression = Value::object([("key", self.key.as_str()), ("operator", operator)]);
        if !self.values.is_empty() {
            expression.set(&["values"], Value::array(&self.values));
        }
        expression
    }

    fn query(&self) -> String {
        match (self.values.is_empty(), self.negated) {
            (true, false) => self.key.to_string(),
            (true, true) => format!("!{}", self.key),
            (false, false) => format!("{} in ({})", self.key, self.values.join(",")),
            (false, true) => format!("{} notin ({})", self.key, self.values.join(",")),
        }
    }
}

/// A label's text. In a file that no API server has checked, `enabled: true` is a boolean.
fn text(value: &Value) -> Str {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => Str::default(),
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use pintle_value::json;

    use super::*;

    #[test]
    fn matches_wildcards_and_asks_the_server_for_the_rest() {
        let selector = Selector::parse(&json!({
            "matchLabels": {"app": "shop-*", "*/team": "a", "tier": "web"},
            "matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["dev", "test"]}],
        }))
        .unwrap();
        let mut labels = json!({"app": "shop-1", "corp/team": "a", "tier": "web"});
        assert!(selector.matches(&labels));
        labels.set(&["env"], "dev");
        assert!(!selector.matches(&labels));
        assert_eq!(selector.query(), "app,tier=web,env notin (dev,test)");
    }

    #[test]
    fn reads_the_text_that_kubectl_takes_and_nothing_else() {
        let read = |text: &str| text.parse::<Selector>().map(|selector| selector.query());
        assert_eq!(
            read("a = 1, b!=,! c,d in(1, 2),in").unwrap(),
            "a in (1),b notin (),!c,d in (1,2),in"
        );
        for text in ["a in (1", "a in 1", "a: 1", "a=1,", "=1", "!a=1", "a=(1)", "a b"] {
            assert!(read(text).is_err(), "{text}");
        }
    }

    #[test]
    fn refuses_an_operator_without_its_values() {
        let error = Selector::parse(&json!({"matchExpressions": [{"key": "env", "operator": "In"}]})).unwrap_err();
        assert_eq!(error.to_string(), "operator In needs at least one value");
    }
}
