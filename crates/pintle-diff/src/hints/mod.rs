//! The fields that policies look at, and the constants that they compare them with.
//!
//! A field is a path of keys into a [`Case`](crate::Case). Lists are left out of it, since the schema says where they
//! are. Where there is no schema, a field is a list if some policy treats it as one.

mod cel;
mod classic;

use pintle_policy::classic::Body;
use pintle_policy::classic::attestors::{Member, Quorum};
use pintle_policy::classic::template::Prepared;
use pintle_policy::matcher::{Identity, Matcher, Selector};
use pintle_policy::{Guard, PolicySet, Program, Reads};
use pintle_value::{Str, Value};

use crate::case::DEFAULT_TEXT;
use crate::{values, world};

pub(crate) type Field = Vec<Str>;

pub(crate) fn field(keys: &[&str]) -> Field {
    keys.iter().copied().map(Str::new).collect()
}

#[derive(Default)]
pub(crate) struct Hints {
    /// Each field with the constants that it is compared with. A field comes after its parents.
    pub(crate) fields: Vec<(Field, Vec<Value>)>,
    pub(crate) lists: Vec<Field>,
    pub(crate) signatures: Vec<Value>,
    pub(crate) has_roles: bool,
}

/// The fields and constants from which the value of an expression may come.
#[derive(Clone, Default)]
struct Origins {
    fields: Vec<Field>,
    /// Maps whose keys it may give.
    keys_of: Vec<Field>,
    constants: Vec<Value>,
    /// Whether it is a list that the expression has made of those, and not a field that is a list itself.
    is_collected: bool,
}

/// Past this many, the further origins of one expression are not followed.
const MAX_ORIGINS: usize = 64;

/// Fields that lie deeper than this are not changed.
const MAX_DEPTH: usize = 32;

impl Origins {
    fn at(keys: &[&str]) -> Self {
        Self {
            fields: vec![field(keys)],
            ..Self::default()
        }
    }

    fn constant(value: &Value) -> Self {
        let constants = if value.as_array().is_some() {
            value.items().to_vec()
        } else {
            vec![value.clone()]
        };
        Self {
            constants,
            ..Self::default()
        }
    }

    fn join(all: impl IntoIterator<Item = Self>) -> Self {
        let mut joined = Self::default();
        for origins in all {
            origins.fields.into_iter().for_each(|it| add(&mut joined.fields, it));
            origins.keys_of.into_iter().for_each(|it| add(&mut joined.keys_of, it));
            origins
                .constants
                .into_iter()
                .for_each(|it| add(&mut joined.constants, it));
            joined.is_collected |= origins.is_collected;
        }
        joined.fields.truncate(MAX_ORIGINS);
        joined
    }

    fn collected(self, is_collected: bool) -> Self {
        Self { is_collected, ..self }
    }

    fn keys(self) -> Self {
        Self {
            keys_of: self.fields,
            is_collected: true,
            ..Self::default()
        }
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

impl Hints {
    pub(crate) fn read(&mut self, set: &PolicySet) {
        self.has_roles |= set.entries().iter().any(|entry| entry.reads.contains(Reads::ROLES));
        for policy in set.policies() {
            for rule in policy.rules.iter().filter(|rule| !rule.derived) {
                self.matcher(&rule.matcher);
                let overrides = rule.action.enforcement().into_iter().flat_map(|it| &it.overrides);
                overrides.for_each(|(matcher, _)| self.matcher(matcher));
                let source = policy.path_of(rule).find(&policy.source).unwrap_or(Value::NULL);
                if policy.id.kind.is_classic() {
                    classic::rule(self, source);
                }
                cel::spec(self, source);
                self.signers(&rule.program);
            }
        }
        for exception in set.exceptions() {
            self.matcher(&exception.matcher);
            match exception.guard {
                Some(Guard::Classic(_)) => classic::rule(self, &exception.source["spec"]),
                _ => cel::spec(self, &exception.source["spec"]),
            }
        }
    }

    fn note(&mut self, field: &[Str], constants: &[Value]) {
        if field.len() > MAX_DEPTH || field.first().is_none_or(|root| root == "request") {
            return;
        }
        if !self.fields.iter().any(|(known, _)| known == field) {
            if let Some((_, parent)) = field.split_last() {
                self.note(parent, &[]);
            }
            self.fields.push((field.to_vec(), Vec::new()));
        }
        for (_, known) in self.fields.iter_mut().filter(|(known, _)| known == field) {
            constants.iter().for_each(|constant| add(known, constant.clone()));
        }
    }

    /// A member of each origin. The parts of `request` and `images` are parts of the case.
    fn member(&mut self, parent: &Origins, key: &str) -> Origins {
        let member = |parent: &Field| match (parent.iter().map(Str::as_str).collect::<Vec<_>>().as_slice(), key) {
            (["request"], "name" | "namespace") => field(&["object", "metadata", key]),
            (["request"], "object" | "oldObject" | "userInfo" | "roles" | "clusterRoles") => field(&[key]),
            (["request", "namespaceObject", "metadata"], "labels") => field(&["namespaceLabels"]),
            (["request", "images"], _) => field(&["object", "spec", key, "image"]),
            ([.., "image"], _) if parent.len() > 1 && key != "reference" => parent.clone(),
            (["stored", _], "items") => parent.clone(),
            (["image"], "configData") => field(&["image", "config"]),
            (keys, _) => field(&[keys, &[key]].concat()),
        };
        let fields: Vec<_> = parent.fields.iter().map(member).collect();
        fields.iter().for_each(|field| self.note(field, &[]));
        let constants = parent
            .constants
            .iter()
            .filter_map(|constant| constant.get(key))
            .map(Origins::constant);
        Origins::join(constants.chain([Origins {
            fields,
            ..Origins::default()
        }]))
    }

    /// The items of a list.
    fn items(&mut self, list: Origins) -> Origins {
        if !list.is_collected {
            for field in &list.fields {
                add(&mut self.lists, field.clone());
            }
        }
        list.collected(false)
    }

    /// Notes that these are compared with one another.
    fn link(&mut self, all: impl IntoIterator<Item = Origins>) -> Origins {
        let joined = Origins::join(all);
        joined
            .fields
            .iter()
            .for_each(|field| self.note(field, &joined.constants));
        for map in &joined.keys_of {
            let keys = joined
                .constants
                .iter()
                .filter_map(Value::as_str)
                .flat_map(values::instances);
            keys.chain([DEFAULT_TEXT.into()])
                .for_each(|key| self.entry(map, &key, &[]));
        }
        joined
    }

    /// An entry of a map, whose key may have wildcards.
    fn entry(&mut self, map: &[Str], key: &str, constants: &[Value]) {
        let key = key.replace(['*', '?'], "x");
        if !key.is_empty() {
            self.note(&[map, &[key.into()]].concat(), constants);
        }
    }

    fn selector(&mut self, map: &[&str], selector: &Selector) {
        let written = selector.to_value();
        for (key, value) in written["matchLabels"].entries() {
            self.entry(&field(map), key, std::slice::from_ref(value));
        }
        for expression in written["matchExpressions"].items() {
            self.entry(&field(map), expression["key"].text(), expression["values"].items());
        }
    }

    fn matcher(&mut self, matcher: &Matcher) {
        let texts =
            |patterns: &[pintle_value::Wildcard]| patterns.iter().map(|it| it.as_str().into()).collect::<Vec<_>>();
        let names = |names: &[Str]| names.iter().map(Value::from).collect::<Vec<_>>();
        match matcher {
            Matcher::All(clauses) | Matcher::Any(clauses) => clauses.iter().for_each(|clause| self.matcher(clause)),
            Matcher::Not(clause) => self.matcher(clause),
            Matcher::At(placed) => self.matcher(&placed.1),
            Matcher::Names(wanted) => self.note(&field(&["object", "metadata", "name"]), &texts(wanted)),
            Matcher::Namespaces(wanted) => {
                ["namespace", "name"]
                    .iter()
                    .for_each(|key| self.note(&field(&["object", "metadata", key]), &texts(wanted)));
            }
            Matcher::Annotations(wanted) => wanted.iter().for_each(|(key, value)| {
                self.entry(
                    &field(&["object", "metadata", "annotations"]),
                    key.as_str(),
                    &[value.as_str().into()],
                );
            }),
            Matcher::Labels(selector) => self.selector(&["object", "metadata", "labels"], selector),
            Matcher::EitherLabels(selector) => {
                ["object", "oldObject"]
                    .iter()
                    .for_each(|root| self.selector(&[root, "metadata", "labels"], selector));
            }
            Matcher::NamespaceLabels { selector, .. } => {
                self.selector(&["namespaceLabels"], selector);
                self.selector(&["object", "metadata", "labels"], selector);
            }
            Matcher::User {
                identity: Identity::Subjects { users, groups },
                ..
            } => {
                self.note(&field(&["userInfo", "username"]), &texts(users));
                self.note(&field(&["userInfo", "groups"]), &texts(groups));
            }
            Matcher::User {
                identity: Identity::Roles(roles),
                ..
            } => self.note(&field(&["roles"]), &names(roles)),
            Matcher::User {
                identity: Identity::ClusterRoles(roles),
                ..
            } => self.note(&field(&["clusterRoles"]), &names(roles)),
            Matcher::Types(_) | Matcher::Operations(_) | Matcher::Payload(_) => {}
        }
    }

    /// The images that a classic rule verifies, and a signature for each of its attestors.
    fn signers(&mut self, program: &Program) {
        fn signatures(quorum: &Quorum) -> Vec<Value> {
            let each = quorum.members.iter().flat_map(|member| match member {
                Member::Signer(_, signer) => vec![world::signature_by(signer)],
                Member::Nested(inner) => signatures(inner),
            });
            each.collect()
        }
        let Program::Classic(program) = program else { return };
        let Body::VerifyImages(checks) = &program.body else {
            return;
        };
        for check in checks {
            let images = check
                .images
                .iter()
                .chain(&check.skipped)
                .map(|image| image.as_str().replace('*', "x"));
            let pinned = |image: String| [format!("{image}@{}", world::DIGEST).into(), image.into()];
            let images: Vec<Value> = images.flat_map(pinned).collect();
            for list in ["containers", "initContainers", "ephemeralContainers"] {
                self.note(&field(&["object", "spec", list, "image"]), &images);
            }
            let Prepared::Ready(Ok(required)) = &check.required_signatures else {
                continue;
            };
            let quorums = required
                .signatures
                .iter()
                .chain(required.attestations.iter().flat_map(|(_, quorums)| quorums));
            quorums
                .flat_map(signatures)
                .for_each(|signature| add(&mut self.signatures, signature));
        }
    }
}
