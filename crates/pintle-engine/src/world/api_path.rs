use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pintle_policy::matcher::ApiType;
use pintle_value::Str;

use super::Error;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// A path on the API server. It is checked in this parsed form and sent as rebuilt from it, so that what was checked
/// is what the server sees.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ApiPath {
    segments: Vec<Str>,
    query: Vec<(Str, Str)>,
}

impl ApiPath {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (path, query) = text.split_once('?').unwrap_or((text, ""));
        let decode = |part: &str| Str::from(percent_decode_str(part).decode_utf8_lossy());
        let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let pair = pair.replace('+', " ");
            let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
            (decode(key), decode(value))
        });
        Self::checked(path.split('/').map(decode), query.collect())
    }

    /// The path of a collection, or with a name of an object or its subresource. Without a namespace, a collection
    /// spans all namespaces.
    pub fn of(api: &ApiType, namespace: &str, name: &str) -> Result<Self, Error> {
        let root = if api.group.is_empty() { "api" } else { "apis" };
        let [marker, namespace] = if api.namespaced && !namespace.is_empty() {
            ["namespaces", namespace]
        } else {
            [""; 2]
        };
        let subresource = if name.is_empty() { "" } else { &api.subresource };
        let segments = [
            root,
            &api.group,
            &api.version,
            marker,
            namespace,
            &api.plural,
            name,
            subresource,
        ];
        Self::checked(segments.into_iter().map(Str::new), Vec::new())
    }

    fn checked(segments: impl Iterator<Item = Str>, query: Vec<(Str, Str)>) -> Result<Self, Error> {
        let segments: Vec<_> = segments.filter(|segment| !segment.is_empty()).collect();
        if segments
            .iter()
            .any(|segment| matches!(segment.as_str(), "." | "..") || segment.contains('/'))
        {
            let cause = "a segment may not be \".\" or \"..\", or hold a slash";
            return Err(Error::Path {
                path: format!("/{}", segments.join("/")),
                cause,
            });
        }
        Ok(Self { segments, query })
    }

    /// Adds a parameter, unless its value is empty.
    #[must_use]
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.query
            .extend((!value.is_empty()).then(|| (key.into(), value.into())));
        self
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.query
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
    }

    /// The group and version that the path is under, and the segments after them.
    pub fn split(&self) -> Option<(&str, &str, &[Str])> {
        match self.segments.as_slice() {
            [root, version, rest @ ..] if root == "api" => Some(("", version, rest)),
            [root, group, version, rest @ ..] if root == "apis" => Some((group, version, rest)),
            _ => None,
        }
    }

    /// The namespace that the path stays within, which takes in that Namespace object itself.
    pub fn namespace(&self) -> Option<&str> {
        match self.split()? {
            (_, _, [marker, namespace, ..]) if marker == "namespaces" => Some(namespace),
            _ => None,
        }
    }
}

impl fmt::Display for ApiPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encode = |text| utf8_percent_encode(text, ESCAPED);
        if self.segments.is_empty() {
            f.write_str("/")?;
        }
        self.segments
            .iter()
            .try_for_each(|segment| write!(f, "/{}", encode(segment)))?;
        self.query.iter().enumerate().try_for_each(|(position, (key, value))| {
            write!(
                f,
                "{}{}={}",
                if position == 0 { '?' } else { '&' },
                encode(key),
                encode(value)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_rebuilt_from_its_parts() {
        let path = ApiPath::parse("apis//apps/v1/namespaces/sh%6Fp/deployments/?labelSelector=app in (a,b)").unwrap();
        assert_eq!(path.namespace(), Some("shop"));
        assert_eq!(
            path.to_string(),
            "/apis/apps/v1/namespaces/shop/deployments?labelSelector=app%20in%20%28a%2Cb%29"
        );
    }

    #[test]
    fn a_namespace_counts_only_in_its_own_place() {
        for text in [
            "/api/v1/secrets?x=/namespaces/shop/",
            "/api/v1/nodes/a/proxy/namespaces/shop",
            "/api/v1/namespaces",
        ] {
            assert_eq!(ApiPath::parse(text).unwrap().namespace(), None, "{text}");
        }
    }

    #[test]
    fn cannot_climb() {
        for text in [
            "/api/v1/namespaces/shop/../other",
            "/api/v1/namespaces/shop/%2e%2e",
            "/api/v1/namespaces/shop/a%2Fb",
        ] {
            assert!(ApiPath::parse(text).is_err(), "{text}");
        }
        assert!(
            ApiPath::of(
                &ApiType::new("v1", "Secret", "secrets", true),
                "shop",
                "../../other/secrets/a"
            )
            .is_err()
        );
    }
}
