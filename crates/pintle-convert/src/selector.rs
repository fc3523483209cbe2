//! Label selectors and annotations, whose keys and values may have wildcards.

use pintle_policy::matcher::Selector;
use pintle_schema::Type;

use crate::cel::Expr;
use crate::findings::Result;
use crate::term::Term;

pub(crate) fn has_entry(map: &Term, key: &str, value: &str) -> Result<Expr> {
    if !key.contains(['*', '?']) {
        return map
            .field(key)
            .test(&Expr::literal(false), &|found| Ok(found.is_like_constant(value)));
    }
    Ok(map.or_value(&Expr::map([])).keys().some(|own| {
        let is_covered = Term::new(own.clone(), Type::Name).is_like_constant(key);
        Expr::and([is_covered, map.member(own).assume_present().is_like_constant(value)])
    }))
}

pub(crate) fn selects(selector: &Selector, labels: &Term) -> Result<Expr> {
    let written = selector.to_value();
    let entries = written["matchLabels"]
        .entries()
        .map(|(key, value)| has_entry(labels, key, value.text()));
    let expressions = written["matchExpressions"].items().iter().map(|expression| {
        let label = labels.field(expression["key"].text());
        let values = &expression["values"];
        let is_listed = |label: &Term| {
            Ok(if values.is_null() {
                Expr::literal(true)
            } else {
                label.value.is_in(&Expr::literal(values))
            })
        };
        let found = label.test(&Expr::literal(false), &is_listed)?;
        Ok(if matches!(expression["operator"].text(), "In" | "Exists") {
            found
        } else {
            found.not()
        })
    });
    Ok(Expr::and(entries.chain(expressions).collect::<Result<Vec<_>>>()?))
}
