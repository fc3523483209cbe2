//! Loads one context entry.

use pintle_policy::classic::context::{Entry, Source};
use pintle_policy::classic::template::Document;
use pintle_value::Value;

use super::Scope;
use super::render;
use crate::classic::error::Error;
use crate::world::{self, ApiPath, HttpCall};

/// The entry's value, or `None` if its source is not available and the user has given a value in its place.
pub(in crate::classic) fn entry(entry: &Entry, scope: Scope<'_>) -> Result<Option<Value>, Error> {
    let is_variable = matches!(entry.source, Source::Value(_) | Source::Query(_));
    let loaded = fetch(&entry.source, scope).and_then(|value| {
        let picking = if is_variable { scope } else { scope.on_look_up() };
        let value = entry
            .projection
            .iter()
            .try_fold(value, |value, query| render::project(picking, query, &value))?;
        match value {
            Value::Null if is_variable => Err(Error::Null),
            value if is_variable => Ok(value),
            value => charge(&value, scope).map(|()| value),
        }
    });

    match loaded {
        Ok(value) => Ok(Some(value)),
        Err(Error::World(world::Error::Unavailable(_))) if scope.run.has_preset(&entry.name) => Ok(None),
        Err(error) if error.is_over_limit() || (is_variable && error.is_outage()) => Err(error),
        // The default is for a call that fails, and these were never made.
        Err(error @ Error::World(world::Error::Confined { .. } | world::Error::Unavailable(_))) => Err(error),
        Err(error) => match &entry.default {
            Some(default) => Ok(Some(render::document(scope, default)?.into_owned())),
            None if is_variable => Err(error),
            None => Err(Error::Source(Box::new(error))),
        },
    }
}

fn fetch(source: &Source, scope: Scope<'_>) -> Result<Value, Error> {
    let policy_access = scope.run.cx.policy_access;
    let body = |body: &Option<Document>| {
        body.as_ref()
            .map(|body| render::document(scope, body).map(|body| body.into_owned()))
            .transpose()
    };
    Ok(match source {
        Source::Value(document) => render::document(scope, document)?.into_owned(),
        Source::Query(query) => render::evaluate(scope, query)?,
        Source::ConfigMap { namespace, name } => {
            let (namespace, name) = (render::text(scope, namespace)?, render::text(scope, name)?);
            let namespace = if namespace.is_empty() { "default" } else { &namespace };
            let missing =
                || world::Error::NotFound(format!("configmaps {name:?} not found in namespace {namespace:?}"));
            let map = policy_access.config_map(namespace, &name)?.ok_or_else(missing)?;
            Value::object(["data", "metadata"].map(|key| (key, &map[key])))
        }
        Source::Api { path, body: data } => {
            policy_access.call(&ApiPath::parse(&render::text(scope, path)?)?, body(data)?.as_ref())?
        }
        Source::Service {
            url,
            body: data,
            headers,
            ca_bundle,
        } => {
            let headers = headers
                .iter()
                .map(|(key, value)| Ok((render::text(scope, key)?, render::text(scope, value)?)));
            let call = HttpCall {
                put: false,
                url: render::text(scope, url)?.into(),
                headers: headers.collect::<Result<_, Error>>()?,
                body: body(data)?,
                ca_bundle: Some(render::text(scope, ca_bundle)?).filter(|bundle| !bundle.is_empty()),
                send_token: true,
            };
            let answer = policy_access.http(&call)?;
            if !(200..300).contains(&answer.status) {
                return Err(world::Error::Failed(format!("HTTP {}: {}", answer.status, answer.body)).into());
            }
            answer.body
        }
        Source::Image { reference, credentials } => {
            let mut data = policy_access.image(&render::text(scope, reference)?, credentials)?;
            // In an `imageRegistry` entry, the resolved name has no tag.
            if let Some(resolved) = data["resolvedImage"].as_str() {
                let untagged = resolved.replace(&format!(":{}@", data["tag"].text()), "@");
                data.set(&["resolvedImage"], untagged);
            }
            data
        }
        Source::Global(name) => {
            let name = render::text(scope, name)?;
            let (entry, projection) = name.split_once('.').unwrap_or((&name, ""));
            policy_access.global_context(entry, projection)?
        }
    })
}

/// Counts a value against the installation's limit on the size of a rule's context.
fn charge(value: &Value, scope: Scope<'_>) -> Result<(), Error> {
    let limit = scope.run.cx.policy_access.world().options().max_context_size;
    if limit > 0 {
        scope
            .run
            .loaded_bytes
            .set(scope.run.loaded_bytes.get() + render::size(value)?);
        if scope.run.loaded_bytes.get() > limit {
            return Err(Error::Limit(limit, "bytes of context (maxContextSize)"));
        }
    }
    Ok(())
}
