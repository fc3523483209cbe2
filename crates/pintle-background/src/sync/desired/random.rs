//! The random values of the objects that one evaluation asks for.
//!
//! Values are drawn in the order of evaluation, so under one seed they would pass from one object to another when a
//! loop gains or loses an element. A new object therefore draws from a seed that also covers the names of all the
//! objects. One that exists keeps the values that it has, whatever they came from.

use std::collections::BTreeMap;

use pintle_value::{Str, Value, format_str};

use crate::Id;
use crate::generated::{Generator, Manifest, shape};

/// One object's content under one seed.
#[derive(Clone, Debug)]
pub(in crate::sync) struct Variant {
    /// Identifies the seed and the order of the draws. Empty if the values cannot be drawn again.
    pub(in crate::sync) name: Str,
    pub(in crate::sync) content: Value,
}

/// One object under two seeds. The fields in which the two differ are its random ones.
#[derive(Clone, Debug)]
pub(in crate::sync) struct Variants {
    /// What a new object gets.
    preferred: Variant,
    /// Usually the content under the seed of the rule and trigger alone, as copies of format version 1 have it.
    other: Variant,
}

impl Variants {
    /// The variant of this name, or else the one for a new object.
    pub(in crate::sync) fn choose(&self, name: &str) -> Variant {
        if self.other.name == name {
            self.other.clone()
        } else {
            self.preferred.clone()
        }
    }

    /// The desired content with the random values that `live` has.
    pub(in crate::sync) fn with_values_of(&self, live: &Value) -> Variant {
        let content = shape::with_random_values_of(live, &self.preferred.content, &self.other.content);
        let known = [&self.preferred, &self.other]
            .into_iter()
            .find(|variant| variant.content == content);
        Variant {
            name: known.map(|variant| variant.name.clone()).unwrap_or_default(),
            content,
        }
    }
}

/// Gives the variants of the `manifests` of an evaluation that drew so many values. `generate` evaluates the rule once
/// more under another seed. An object whose name is itself random has no variants.
pub(super) fn variants(
    generator: &Generator<'_>,
    manifests: &[Manifest],
    draws: u64,
    generate: impl FnOnce(u128) -> Vec<Manifest>,
) -> BTreeMap<Id, Variants> {
    let names: Vec<_> = manifests.iter().map(|manifest| manifest.id.to_string()).collect();
    let seed = generator
        .keys
        .hash(&[&generator.seed.to_string(), &draws.to_string(), &names.join("\n")]);
    let reseeded = generate(seed);
    let has_same_names = reseeded.iter().map(|it| &it.id).eq(manifests.iter().map(|it| &it.id));
    let name = generator.keys.sign(&["drawing", &seed.to_string()]);
    let variant = |prefix: char, manifest: &Manifest| Variant {
        name: format_str!("{prefix}{name:.8}"),
        content: manifest.content.clone(),
    };
    let mut all = BTreeMap::new();
    for (reseeded, first) in reseeded.iter().zip(manifests) {
        if reseeded.id != first.id {
            continue;
        }
        // Objects with random names come from the first seed, and the others may refer to them.
        let (preferred, other) = if has_same_names {
            (reseeded, first)
        } else {
            (first, reseeded)
        };
        let variants = Variants {
            preferred: variant('o', preferred),
            other: variant('p', other),
        };
        all.insert(first.id.clone(), variants);
    }
    all
}
