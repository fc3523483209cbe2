//! Public keys from key management services, and registry logins from the identity that a cloud gives the Pod.
//!
//! A provider is asked only about its own registries and keys, so nothing here runs unless an image or a policy names one.

pub(crate) mod aws;
pub(crate) mod azure;
pub(crate) mod google;
pub(crate) mod vault;

use pintle_value::Value;

use crate::http::Clients;
use crate::{Environment, Error, Images, Result};

#[derive(Clone, Copy)]
pub(crate) struct Cloud<'a> {
    environment: &'a Environment,
    clients: &'a Clients,
}

impl<'a> Cloud<'a> {
    pub(crate) fn new(images: &'a Images) -> Self {
        Self {
            environment: &images.options.environment,
            clients: &images.clients,
        }
    }

    /// The content of the file that a variable names, if it is set.
    async fn file(self, variable: &str) -> Result<Option<String>> {
        let Some(path) = self.environment.get(variable) else {
            return Ok(None);
        };
        read_file(path).await.map(Some).map_err(|error| error.during(variable))
    }
}

async fn read_file(path: &str) -> Result<String> {
    let text = tokio::fs::read_to_string(path)
        .await
        .map_err(|cause| Error::Refused(format!("{path}: {cause}")))?;
    Ok(text.trim().into())
}

/// A field that an answer must have.
fn required(answer: &Value, field: &str) -> Result<String> {
    answer[field]
        .as_str()
        .map(str::to_owned)
        .ok_or_else(|| Error::Refused(format!("the answer has no {field}")))
}

/// Whether a part of a key's name can go into a URL's path as it is.
fn is_plain(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('.')
        && part
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte))
}
