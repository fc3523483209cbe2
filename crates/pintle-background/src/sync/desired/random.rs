//! The random values of the objects that one evaluation asks for.
//!
//! Values are drawn in the order of evaluation, so under one seed they would pass from one object to another when a
//! loop gains or loses an element. A new object therefore draws from a seed that also covers the names of all the
//! objects. One that exists keeps the values that it has, whatever they came from.

use std::collections::BTreeMap;

use pintle_value::{Str, Value, format_str};

use crate::Id;
use crate::evaluate::Evaluated;
use crate::generated::{Generator, Manifest, shape};

/// One object's content under one seed.
#[derive(Clone, Debug)]
pub(in crate::sync) struct Drawing {
    /// Stands for the seed and the order of the draws. Empty if the values cannot be drawn again.
    pub(in crate::sync) name: Str,
    pub(in crate::sync) content: Value,
}

/// One object under two seeds. The fields in which the two differ are its random ones.
#[derive(Clone, Debug)]
pub(in crate::sync) struct Drawings {
    /// What a new object gets.
    own: Drawing,
    /// Under the seed of the rule and trigger alone, as copies of format version 1 have it.
    plain: Drawing,
}

impl Drawings {
    /// The drawing of this name, or else that for a new object.
    pub(in crate::sync) fn choose(&self, name: &str) -> Drawing {
        if self.plain.name == name {
            &self.plain
        } else {
            &self.own
        }
        .clone()
    }

    /// The desired content with the random values that `live` has.
    pub(in crate::sync) fn keeping(&self, live: &Value) -> Drawing {
        let content = shape::with_random_values_of(live, &self.own.content, &self.plain.content);
        let known = [&self.own, &self.plain]
            .into_iter()
            .find(|drawing| drawing.content == content);
        Drawing {
            name: known.map(|drawing| drawing.name.clone()).unwrap_or_default(),
            content,
        }
    }
}

/// Evaluates once more, with `generate`. An object whose name is itself random has no drawings.
pub(super) fn draw(
    generator: &Generator<'_>,
    evaluated: &Evaluated,
    generate: impl FnOnce(u128) -> Vec<Manifest>,
) -> BTreeMap<Id, Drawings> {
    let plain = generator.manifests(evaluated);
    let names: Vec<_> = plain.iter().map(|manifest| manifest.id.to_string()).collect();
    let seed = generator.keys.hash(&[
        &generator.seed.to_string(),
        &evaluated.draws.to_string(),
        &names.join("\n"),
    ]);
    let own = generate(seed);
    let has_same_names = own
        .iter()
        .map(|manifest| &manifest.id)
        .eq(plain.iter().map(|manifest| &manifest.id));
    let name = generator.keys.sign(&["drawing", &seed.to_string()]);
    let drawing = |kind: char, manifest: &Manifest| Drawing {
        name: format_str!("{kind}{name:.8}"),
        content: manifest.content.clone(),
    };
    let pairs = own.iter().zip(&plain).filter(|(own, plain)| own.id == plain.id);
    let drawings = pairs.map(|(own, plain)| {
        // Objects with random names come from the plain seed, and the others may refer to them.
        let (own, plain) = if has_same_names { (own, plain) } else { (plain, own) };
        (
            own.id.clone(),
            Drawings {
                own: drawing('o', own),
                plain: drawing('p', plain),
            },
        )
    });
    drawings.collect()
}
