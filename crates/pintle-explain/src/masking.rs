//! Keeps the values of Secrets out of an explanation, and with them whatever expressions have computed from them.

use std::collections::{BTreeSet, HashSet};

use pintle_engine::trace::{Course, Kind, Step};
use pintle_engine::{Effect, MASK, gather_secrets};
use pintle_value::{LAST_APPLIED, Str, Value};

/// A shorter value is masked only where it stands alone: within longer text it occurs by chance.
const SHORTEST_PART: usize = 4;

/// Secret strings and numbers, as text.
#[derive(Default)]
pub(crate) struct Secrets {
    whole: HashSet<Str>,
    /// Those that are also looked for within text, the longest last.
    parts: BTreeSet<(usize, Str)>,
}

impl Secrets {
    /// Learns from everything that the rules have read, written and computed.
    pub(crate) fn of(courses: &[Course]) -> Self {
        let mut secrets = Self::default();
        for Course { request, steps, verdicts, .. } in courses {
            let steps = steps.iter().flat_map(Step::walk);
            let read = steps.flat_map(|step| step.inputs.iter().map(|(_, input)| input).chain(&step.value));
            let written = verdicts.iter().flat_map(|verdict| match &verdict.effect {
                Effect::None => Vec::new(),
                Effect::Patched(object) => vec![object],
                Effect::Target(target) => vec![&target.before, &target.after],
                Effect::Generated(all) => all.iter().flat_map(|it| it.source.iter().chain([&it.object])).collect(),
            });
            read.chain(written).chain([request.object(), request.old_object()]).for_each(|value| secrets.take(value));
        }
        if !secrets.whole.is_empty() {
            courses.iter().flat_map(|course| &course.steps).for_each(|step| secrets.follow(step));
        }
        secrets
    }

    /// Takes the data of a Secret, or of a list of them.
    fn take(&mut self, value: &Value) {
        let listed =
            value["items"].items().iter().filter(|item| value.kind() == "SecretList" || item.kind() == "Secret");
        let single = value.items().iter().chain([value]).filter(|object| object.kind() == "Secret");
        for secret in single.chain(listed) {
            let data = secret["data"].entries().chain(secret["stringData"].entries()).map(|(_, stored)| stored);
            self.whole.extend(data.chain(secret.annotations().get(LAST_APPLIED)).filter_map(scalar));
            let (mut typed, mut forms) = (secret.clone(), Vec::new());
            typed.set(&["kind"], "Secret");
            gather_secrets(&typed, &mut forms);
            forms.into_iter().for_each(|form| self.add(form));
        }
    }

    fn add(&mut self, secret: Str) {
        if secret.len() >= SHORTEST_PART {
            self.parts.insert((secret.len(), secret.clone()));
        }
        self.whole.insert(secret);
    }

    fn is_secret(&self, text: &str) -> bool {
        self.whole.contains(text) || self.parts.iter().any(|(_, part)| text.contains(part.as_str()))
    }

    /// What an expression makes from a secret is a secret, unless it only passes it on or spells it out itself.
    fn follow(&mut self, step: &Step) {
        step.steps.iter().for_each(|step| self.follow(step));
        let mut given = HashSet::new();
        let inputs = step.inputs.iter().filter(|(name, _)| name != Step::DOCUMENT).map(|(_, input)| input);
        let turns = step.steps.iter().filter(|step| matches!(step.kind, Kind::Element)).flat_map(|turn| &turn.steps);
        match step.kind {
            Kind::Query => inputs.for_each(|input| texts(input, &mut given)),
            Kind::Expression => {
                let operands = step.steps.iter().chain(turns).flat_map(|step| &step.value);
                operands.for_each(|operand| texts(operand, &mut given));
            }
            _ => {}
        }
        if given.iter().any(|(text, _)| self.is_secret(text)) {
            let mut made = HashSet::new();
            step.value.iter().for_each(|value| texts(value, &mut made));
            for (text, is_key) in made {
                let quotes = if is_key { &[""][..] } else { &["'", "\""] };
                let is_spelled = quotes.iter().any(|quote| step.text.contains(&format!("{quote}{text}{quote}")));
                if !is_spelled && ![true, false].iter().any(|as_key| given.contains(&(text.clone(), *as_key))) {
                    self.add(text);
                }
            }
        }
    }

    /// Masks secrets within a text. What `public` spells out is no secret.
    pub(crate) fn text(&self, text: &str, public: &str) -> String {
        let parts = self.parts.iter().rev().map(|(_, part)| part.as_str());
        parts.fold(text.to_owned(), |text, part| {
            if text.contains(part) && !public.contains(part) { text.replace(part, MASK) } else { text }
        })
    }

    pub(crate) fn value(&self, value: &Value) -> Value {
        self.successor(value, value)
    }

    /// Masks a value, and marks the secrets in it that differ from those of `earlier`, so that a diff shows them.
    pub(crate) fn successor(&self, value: &Value, earlier: &Value) -> Value {
        match value {
            _ if self.whole.is_empty() => value.clone(),
            Value::Array(items) => {
                Value::array(items.iter().enumerate().map(|(at, item)| self.successor(item, &earlier[at])))
            }
            Value::Object(members) => Value::object(
                members.iter().map(|(key, member)| (self.key(key), self.successor(member, &earlier[key.as_str()]))),
            ),
            _ => match self.scalar(value) {
                masked if value != earlier && masked == self.scalar(earlier) => {
                    format!("{} (changed)", masked.text()).into()
                }
                masked => masked,
            },
        }
    }

    fn key(&self, key: &str) -> Str {
        if self.whole.contains(key) { MASK.into() } else { key.into() }
    }

    fn scalar(&self, value: &Value) -> Value {
        match scalar(value) {
            Some(text) if self.whole.contains(&text) => MASK.into(),
            Some(text) if self.is_secret(&text) => self.text(&text, "").into(),
            _ => value.clone(),
        }
    }
}

/// A number, or a string that is not empty. A boolean is how a policy decides, and is never masked.
fn scalar(value: &Value) -> Option<Str> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Int(_) | Value::Float(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Collects each scalar and each key, with whether it is a key.
fn texts(value: &Value, found: &mut HashSet<(Str, bool)>) {
    found.extend(scalar(value).map(|text| (text, false)));
    value.items().iter().for_each(|item| texts(item, found));
    for (key, member) in value.entries() {
        found.insert((key.clone(), true));
        texts(member, found);
    }
}
