//! The leaves of a pattern: `"?*"`, `">=2 & <10"`, `"1Gi-4Gi"`, `"a | b"`.

use pintle_value::duration::Duration;
use pintle_value::quantity::Quantity;
use pintle_value::{Value, Wildcard};

/// What a scalar must be.
#[derive(Clone, Debug)]
pub struct Scalar {
    /// The leaf as it was written. A value that equals it always matches.
    pub source: Value,
    /// For a string, its alternatives, each of which is a list of terms that must all hold.
    pub alternatives: Box<[Box<[Term]>]>,
}

#[derive(Clone, Debug)]
pub enum Term {
    Compare(Relation, Operand),
    Range(Range),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// The right-hand side of a comparison, in each of the ways that it can be read.
#[derive(Clone, Debug)]
pub struct Operand {
    pub text: Wildcard,
    pub duration: Option<Duration>,
    pub quantity: Option<Quantity>,
}

/// `low-high`, which includes both ends, or its opposite `low!-high`.
#[derive(Clone, Debug)]
pub struct Range {
    pub low: Operand,
    pub high: Operand,
    pub outside: bool,
}

impl Scalar {
    pub fn new(source: &Value) -> Self {
        let alternatives = source.as_str().into_iter().flat_map(|text| text.split('|'));
        let alternatives = alternatives.map(|terms| terms.split('&').map(|term| Term::new(term.trim())).collect());
        Self {
            source: source.clone(),
            alternatives: alternatives.collect(),
        }
    }
}

impl Term {
    fn new(text: &str) -> Self {
        const SIGNS: [(&str, Relation); 5] = [
            (">=", Relation::GreaterOrEqual),
            ("<=", Relation::LessOrEqual),
            (">", Relation::Greater),
            ("<", Relation::Less),
            ("!", Relation::NotEqual),
        ];
        let signed = SIGNS
            .iter()
            .find_map(|(sign, relation)| Some((*relation, text.strip_prefix(sign)?)));
        match signed {
            Some((relation, operand)) if text.len() > 1 => Self::Compare(relation, Operand::new(operand.trim())),
            _ => Range::parse(text).map_or_else(|| Self::Compare(Relation::Equal, Operand::new(text)), Self::Range),
        }
    }
}

impl Relation {
    /// Whether the relation holds, given how the left side compares with the right side.
    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl Operand {
    fn new(text: &str) -> Self {
        Self {
            text: Wildcard::new(text),
            duration: text.parse().ok(),
            quantity: text.parse().ok(),
        }
    }
}

impl Range {
    /// Reads two numbers, each with an optional sign and unit, around a `-` or a `!-`.
    pub fn parse(text: &str) -> Option<Self> {
        let after_low = skip_number(text)?;
        let (outside, after_sign) = after_low
            .strip_prefix('!')
            .map_or((false, after_low), |rest| (true, rest));
        let high = after_sign
            .strip_prefix('-')
            .filter(|high| skip_number(high) == Some(""))?;
        Some(Self {
            low: Operand::new(text.strip_suffix(after_low)?),
            high: Operand::new(high),
            outside,
        })
    }
}

fn skip_number(text: &str) -> Option<&str> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let rest = digits.strip_prefix(|first: char| first.is_ascii_digit())?;
    let unit = rest.trim_start_matches(|next: char| next.is_ascii_digit() || next == '.');
    Some(unit.trim_start_matches(|next: char| next.is_ascii_alphabetic()))
}
