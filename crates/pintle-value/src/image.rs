//! Container image references: `[registry/]path[:tag][@digest]`.

use std::fmt;

pub const DEFAULT_REGISTRY: &str = "docker.io";
const MAX_PATH_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The host and port. Empty if the reference names none and no default applies.
    pub registry: String,
    /// The repository within the registry, as written: Docker Hub's `library/` is not added.
    pub path: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad image {:?}: {fault}", format!("{image:.512}"))]
pub struct Error {
    pub image: String,
    pub fault: Fault,
}

/// The part of a reference that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("invalid reference format: the registry is not a host name or address")]
    Registry,
    #[error("invalid reference format: the repository must be up to 255 lowercase letters, digits and separators")]
    Path,
    #[error("invalid reference format: the tag must be up to 128 letters, digits, '_', '.' and '-'")]
    Tag,
    #[error("invalid reference format: the digest must be sha256, sha384 or sha512 with its lowercase hex digits")]
    Digest,
}

impl Reference {
    /// Parses `text`, filling in `default_registry` (which may be empty), and the tag `latest` if there is no digest.
    pub fn parse(text: &str, default_registry: &str) -> Result<Self, Error> {
        let mut reference = Self::parse_exact(text)?;
        if reference.registry.is_empty() {
            default_registry.clone_into(&mut reference.registry);
        }
        if reference.identifier().is_empty() {
            reference.tag = Some("latest".into());
        }
        Ok(reference)
    }

    /// Parses `text` and fills in nothing.
    pub fn parse_exact(text: &str) -> Result<Self, Error> {
        let (rest, digest) = text
            .split_once('@')
            .map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (registry, rest) = match rest.split_once('/') {
            Some((first, rest)) if names_a_host(first) => (Some(first), rest),
            _ => (None, rest),
        };
        let (path, tag) = rest
            .split_once(':')
            .map_or((rest, None), |(path, tag)| (path, Some(tag)));
        let checks = [
            (registry.is_none_or(is_registry), Fault::Registry),
            (
                path.len() <= MAX_PATH_BYTES && path.split('/').all(is_path_segment),
                Fault::Path,
            ),
            (tag.is_none_or(is_tag), Fault::Tag),
            (digest.is_none_or(is_digest), Fault::Digest),
        ];
        if let Some((_, fault)) = checks.into_iter().find(|(holds, _)| !holds) {
            return Err(Error {
                image: text.into(),
                fault,
            });
        }
        let registry = registry.unwrap_or_default().into();
        Ok(Self {
            registry,
            path: path.into(),
            tag: tag.map(Into::into),
            digest: digest.map(Into::into),
        })
    }

    /// The last segment of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The digest, or else the tag, or else nothing.
    pub fn identifier(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or_default()
    }

    /// `registry/path`.
    pub fn repository(&self) -> String {
        if self.registry.is_empty() {
            self.path.clone()
        } else {
            format!("{}/{}", self.registry, self.path)
        }
    }

    /// `registry/path:tag`, whether or not there is a digest.
    pub fn with_tag(&self) -> String {
        format!("{}:{}", self.repository(), self.tag.as_deref().unwrap_or_default())
    }
}

/// `registry/path@digest`, or without a digest `registry/path:tag`.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository())?;
        match (&self.digest, &self.tag) {
            (Some(digest), _) => write!(f, "@{digest}"),
            (None, Some(tag)) => write!(f, ":{tag}"),
            (None, None) => Ok(()),
        }
    }
}

/// Docker's rule for telling a registry from the first segment of a path.
fn names_a_host(segment: &str) -> bool {
    segment == "localhost" || segment.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

fn is_registry(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if !port.is_empty() && port.bytes().all(|c| c.is_ascii_digit()) => host,
        _ => text,
    };
    if let Some(address) = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        return address.parse::<std::net::Ipv6Addr>().is_ok();
    }
    host.split('.').all(|label| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
    })
}

fn is_path_segment(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|c| c == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    (1..=MAX_TAG_BYTES).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"_.-".contains(&c))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!(
            (algorithm, hex.len()),
            ("sha256", 64) | ("sha384", 96) | ("sha512", 128)
        ) && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_in_defaults() {
        let shown = |text: &str| Reference::parse(text, DEFAULT_REGISTRY).unwrap().to_string();
        assert_eq!(shown("nginx"), "docker.io/nginx:latest");
        assert_eq!(shown("team/a__b--c:v1.2"), "docker.io/team/a__b--c:v1.2");
        assert_eq!(shown("localhost/app"), "localhost/app:latest");
        assert_eq!(shown("[::1]:5000/app"), "[::1]:5000/app:latest");
        assert_eq!(Reference::parse("nginx", "").unwrap().to_string(), "nginx:latest");
    }

    #[test]
    fn a_digest_wins_over_a_tag() {
        let digest = format!("sha256:{}", "a".repeat(64));
        let image = Reference::parse(&format!("r.example:5000/a/b:v1@{digest}"), DEFAULT_REGISTRY).unwrap();
        assert_eq!(image.to_string(), format!("r.example:5000/a/b@{digest}"));
        assert_eq!(
            (image.name(), image.with_tag().as_str()),
            ("b", "r.example:5000/a/b:v1")
        );
    }

    #[test]
    fn names_the_faulty_part() {
        let fault = |text| Reference::parse_exact(text).unwrap_err().fault;
        assert_eq!(["", "Nginx", "a//b", "a..b", "a b"].map(fault), [Fault::Path; 5]);
        assert_eq!(["a:", "a:-x", "a:b:c"].map(fault), [Fault::Tag; 3]);
        assert_eq!(["a@sha256:12", "-a.io/b"].map(fault), [Fault::Digest, Fault::Registry]);
    }
}
