//! Finds the images of a resource.

use pintle_policy::classic::images::Extractor;
use pintle_value::image::Reference;
use pintle_value::{Str, Value, patch};

use super::error::Error;
use super::run::Run;
use super::scope::render;
use crate::images::{GROUPS, pod_spec};

/// One image, and where it was found.
pub(super) struct Image {
    /// `containers`, `initContainers`, `ephemeralContainers`, or an extractor's name.
    pub(super) group: Str,
    pub(super) key: Str,
    /// A JSON Pointer.
    pub(super) pointer: String,
    pub(super) reference: Reference,
}

/// The `images` variable, which does not exist for a resource without images.
pub(super) fn variable(extractors: &[Extractor], run: &Run<'_>) -> Result<Option<Value>, Error> {
    let mut groups = None::<Value>;
    for image in extract(extractors, run)? {
        groups
            .get_or_insert_default()
            .set(&[&image.group, &image.key], describe(&image));
    }
    Ok(groups)
}

/// An image as variables show it.
pub(super) fn describe(Image { pointer, reference, .. }: &Image) -> Value {
    let fields = [
        ("registry", reference.registry.clone()),
        ("name", reference.name().to_owned()),
        ("path", reference.path.clone()),
        ("tag", reference.tag.clone().unwrap_or_default()),
        ("digest", reference.digest.clone().unwrap_or_default()),
        ("reference", reference.to_string()),
        ("referenceWithTag", reference.with_tag()),
        ("jsonPointer", pointer.clone()),
    ];
    Value::object(fields.into_iter().filter(|(_, text)| !text.is_empty()))
}

/// The images of the request's object, by the rule's extractors for its kind or else by the built-in ones.
pub(super) fn extract(extractors: &[Extractor], run: &Run<'_>) -> Result<Vec<Image>, Error> {
    let resource = run.cx.request.subject();
    let options = run.cx.policy_access.world().options();
    let registry = if options.default_registry_mutation {
        options.default_registry.as_str()
    } else {
        ""
    };
    let mut chosen: Vec<_> = extractors
        .iter()
        .filter(|extractor| extractor.kind == resource.kind())
        .cloned()
        .collect();
    if chosen.is_empty() {
        chosen = built_in(resource.kind());
    }
    let mut images = Vec::new();
    for extractor in chosen {
        for (place, holder) in holders(resource, &extractor) {
            let written = &holder[extractor.field.as_str()];
            if written.text().trim().is_empty() {
                continue;
            }
            let text = extractor.projection.iter().try_fold(written.clone(), |text, query| {
                render::project(run.scope(), query, &text)
            })?;
            let text = text.as_str().ok_or(Error::Type {
                expected: "an image",
                found: text.type_name(),
            })?;
            let pointer = format!("{place}/{}", patch::escape(&extractor.field));
            let key = extractor
                .key
                .as_ref()
                .and_then(|key| holder[key.as_str()].as_str())
                .unwrap_or(&pointer)
                .into();
            let reference = Reference::parse(text, registry).map_err(Error::invalid)?;
            images.push(Image {
                group: extractor.group.clone(),
                key,
                pointer,
                reference,
            });
        }
    }
    Ok(images)
}

fn built_in(kind: &str) -> Vec<Extractor> {
    let Some(pod) = pod_spec(kind) else { return Vec::new() };
    let extractor = |group: &'static str| Extractor {
        kind: kind.into(),
        group: group.into(),
        path: pod.iter().copied().chain([group, "*"]).map(Str::new_static).collect(),
        key: Some("name".into()),
        filter: None,
        field: "image".into(),
        projection: None,
    };
    GROUPS.map(extractor).into()
}

/// The values that an extractor's path leads to, each with its JSON Pointer.
fn holders<'a>(resource: &'a Value, extractor: &Extractor) -> Vec<(String, &'a Value)> {
    let last_wildcard = extractor.path.iter().rposition(|step| step == "*");
    extractor
        .path
        .iter()
        .enumerate()
        .fold(vec![(String::new(), resource)], |found, (position, step)| {
            let is_taken = move |item: &Value| match (&extractor.key, &extractor.filter) {
                (Some(key), Some(filter)) if last_wildcard == Some(position) => item[key.as_str()] == filter.as_str(),
                _ => true,
            };
            let children = found.into_iter().flat_map(|(place, value)| {
                let items = value.items().iter().enumerate().filter(move |(_, item)| is_taken(item));
                let items = items.map(|(index, item)| (index.to_string(), item));
                let members = value
                    .entries()
                    .filter(|(key, _)| step == "*" || *key == step)
                    .map(|(key, member)| (patch::escape(key), member));
                let named = items.filter(|(index, _)| step == "*" || *step == *index).chain(members);
                named.map(move |(token, child)| (format!("{place}/{token}"), child))
            });
            children.collect()
        })
}
