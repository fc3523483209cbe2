//! How the lists and maps of Kubernetes' built-in kinds merge.
//!
//! The table comes from the API server's OpenAPI document (`cargo xtask schema`). It holds only the fields that merge
//! in some way other than the default: a list is replaced whole, and a map merges key by key.

#[rustfmt::skip]
mod table;

/// The merge behaviour of one object type's fields.
#[derive(Debug)]
pub struct Schema {
    /// Sorted by name.
    fields: &'static [(&'static str, Field)],
}

/// The merge behaviour of one field.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// How server-side apply merges the field.
    pub apply: Merge,
    /// How a strategic merge patch merges the field. Never [`Merge::AtomicMap`].
    pub patch: Merge,
    /// The field's type, or for a list the type of its entries.
    pub schema: &'static Schema,
}

/// One way to merge a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// A list is replaced whole, and a map merges key by key.
    Plain,
    /// A map that is replaced whole.
    AtomicMap,
    /// A list of scalars that holds each value once.
    Set,
    /// A list of maps that these keys identify. The API server fills in a missing `protocol` as `TCP`.
    Keyed(&'static [&'static str]),
}

impl Schema {
    /// The schema of a type that has no field of note, or that is unknown.
    pub const PLAIN: &'static Self = &Self { fields: &[] };

    /// The schema of a kind. Of a custom resource only `metadata` is known.
    pub fn of(api_version: &str, kind: &str) -> &'static Self {
        static CUSTOM: Schema = Schema {
            fields: &[(
                "metadata",
                Field {
                    apply: Merge::Plain,
                    patch: Merge::Plain,
                    schema: &table::META_V1_OBJECTMETA,
                },
            )],
        };
        let found = table::KINDS.binary_search_by_key(&(api_version, kind), |(name, _)| *name);
        found
            .ok()
            .and_then(|index| table::KINDS.get(index))
            .map_or(&CUSTOM, |(_, schema)| schema)
    }

    /// Whether an API group is one of Kubernetes' own, so that the table describes its kinds.
    pub fn knows_group(group: &str) -> bool {
        table::KINDS
            .iter()
            .any(|((api_version, _), _)| api_version.rsplit_once('/').map_or("", |it| it.0) == group)
    }

    /// The behaviour of a field, which is the default one if the field is unknown.
    pub fn field(&self, name: &str) -> Field {
        let found = self.fields.binary_search_by_key(&name, |(name, _)| name);
        let plain = Field {
            apply: Merge::Plain,
            patch: Merge::Plain,
            schema: Self::PLAIN,
        };
        found
            .ok()
            .and_then(|index| self.fields.get(index))
            .map_or(plain, |(_, field)| *field)
    }
}

#[cfg(test)]
mod tests {
    use super::{Merge, Schema};

    #[test]
    fn finds_merge_keys_through_nested_types() {
        let pod = Schema::of("apps/v1", "Deployment")
            .field("spec")
            .schema
            .field("template")
            .schema
            .field("spec")
            .schema;
        let ports = pod.field("containers").schema.field("ports");
        assert_eq!(ports.patch, Merge::Keyed(&["containerPort", "protocol"]));
        assert_eq!(pod.field("tolerations").patch, Merge::Plain);
        assert_eq!(pod.field("nodeSelector").apply, Merge::AtomicMap);
        assert_eq!(pod.field("nodeSelector").patch, Merge::Plain);
    }

    #[test]
    fn knows_only_the_metadata_of_a_custom_resource() {
        let custom = Schema::of("example.com/v1", "Deployment");
        assert_eq!(custom.field("metadata").schema.field("finalizers").patch, Merge::Set);
        assert_eq!(custom.field("spec").schema.field("containers").patch, Merge::Plain);
    }
}
