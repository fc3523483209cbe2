//! URLs, split as Go splits them: nothing is normalised, unlike in a browser.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::val::Opaque;
use crate::val::Val::{self, Bool, Own, Str};
use crate::{Activation, Error, Libraries};

/// What may not stand in a path as it is written.
const UNWRITABLE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
/// What is escaped when a path has to be written anew.
const ESCAPED: &AsciiSet = &UNWRITABLE
    .add(b'!')
    .add(b'#')
    .add(b'%')
    .add(b'\'')
    .add(b'(')
    .add(b')')
    .add(b'*')
    .add(b'?')
    .add(b'[')
    .add(b']');

library! {
    /// A URL is absolute, or is an absolute path. A part that it lacks is the empty string.
    URLS("URLs", needs Libraries::KUBERNETES) |cx|;

    /// The URL that the string spells.
    #[example = "url('https://example.com/a') == url('https://example.com/a')"]
    "url(string) -> kubernetes.URL" {
        [Str(text)] => cx.own(Opaque::Url(Url::parse(text).map_err(|cause| {
            Error::Invalid(format!("URL parse error during conversion from string: {cause}"))
        })?)),
    }

    /// Whether the string spells a URL.
    #[example = "isURL('/healthz') && !isURL('example.com')"]
    "isURL(string) -> bool" {
        [Str(text)] => Bool(Url::parse(text).is_ok()),
    }

    /// The scheme, in lower case.
    #[example = "url('HTTPS://example.com').getScheme() == 'https'"]
    "<kubernetes.URL>.getScheme() -> string" {
        [Own(Opaque::Url(url))] => cx.string(url.scheme.to_ascii_lowercase())?,
    }

    /// The host with its port.
    #[example = "url('https://[::1]:8443/').getHost() == '[::1]:8443'"]
    "<kubernetes.URL>.getHost() -> string" {
        [Own(Opaque::Url(url))] => cx.string(decode(url.host))?,
    }

    /// The host without its port or brackets.
    #[example = "url('https://[::1]:8443/').getHostname() == '::1'"]
    "<kubernetes.URL>.getHostname() -> string" {
        [Own(Opaque::Url(url))] => {
            let (name, _) = split_port(url.host);
            cx.string(decode(name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name)))?
        },
    }

    /// The port.
    #[example = "url('https://example.com:8443').getPort() == '8443'"]
    "<kubernetes.URL>.getPort() -> string" {
        [Own(Opaque::Url(url))] => Str(split_port(url.host).1),
    }

    /// The path, escaped.
    #[example = "url('https://example.com/a b').getEscapedPath() == '/a%20b'"]
    "<kubernetes.URL>.getEscapedPath() -> string" {
        [Own(Opaque::Url(url))] => match Cow::from(utf8_percent_encode(url.path, UNWRITABLE)) == url.path {
            true => Str(url.path),
            false => cx.string(percent_encoding::percent_encode(&Cow::from(percent_decode_str(url.path)), ESCAPED))?,
        },
    }

    /// The values of each query parameter.
    #[example = "url('/?a=1&a=2&b').getQuery() == {'a': ['1', '2'], 'b': ['']}"]
    "<kubernetes.URL>.getQuery() -> map(string, list(string))" {
        [Own(Opaque::Url(url))] => query(cx, url.query)?,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Url<'a> {
    text: &'a str,
    scheme: &'a str,
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Url<'a> {
    /// Kubernetes checks the text as a request's target, which has no fragment, and then reads it as a reference.
    pub(super) fn parse(text: &'a str) -> Result<Self, String> {
        let (reference, fragment) = text.split_once('#').unwrap_or((text, ""));
        let parsed = Self::split(text, true)
            .and(check_escapes(fragment))
            .and(Self::split(reference, false));
        parsed
            .map(|url| Self { text, ..url })
            .map_err(|cause| format!("parse {text:?}: {cause}"))
    }

    fn split(text: &'a str, request: bool) -> Result<Self, String> {
        if text.contains(|c: char| c.is_ascii_control()) {
            return Err("net/url: invalid control character in URL".to_owned());
        }
        let is_scheme = |scheme: &str| {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
        };
        let (scheme, rest) = text
            .split_once(':')
            .filter(|(scheme, _)| is_scheme(scheme))
            .unwrap_or(("", text));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut url = Self {
            text,
            scheme,
            host: "",
            path: rest,
            query,
        };
        match rest.strip_prefix("//") {
            Some(rest) if !scheme.is_empty() || !(request || rest.starts_with('/')) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (url.host, url.path) = (host(authority)?, path);
            }
            _ if rest.starts_with('/') || text == "*" => {}
            _ if !scheme.is_empty() => url.path = "",
            _ if text.is_empty() => return Err("empty url".to_owned()),
            _ if text.starts_with(':') => return Err("missing protocol scheme".to_owned()),
            _ => return Err("invalid URI for request".to_owned()),
        }
        check_escapes(url.path).map(|()| url)
    }
}

impl fmt::Display for Url<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}

fn host(authority: &str) -> Result<&str, String> {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let outside = |allowed: &str, c: char| !c.is_ascii_alphanumeric() && !allowed.contains(c);
    let after_name = match host.strip_prefix('[') {
        Some(bracketed) => bracketed.rsplit_once(']').ok_or("missing ']' in host")?.1,
        None => host.rfind(':').map_or("", |colon| host.split_at(colon).1),
    };
    if !after_name.is_empty() && !after_name.strip_prefix(':').is_some_and(is_port) {
        return Err(format!("invalid port {after_name:?} after host"));
    }
    if let Some(bad) = host
        .chars()
        .find(|c| c.is_ascii() && outside("-._~!$&'()*+,;=:[]<>\"%", *c))
    {
        return Err(format!("invalid character \"{bad}\" in host name"));
    }
    // Only what is not ASCII may be escaped in a host, apart from the `%` before a zone.
    if let Some(escape) = host
        .split('%')
        .skip(1)
        .find(|escape| !escape.starts_with("25") && *escape < "8")
    {
        return Err(bad_escape(escape));
    }
    if user.contains(|c| outside("-._:~!$&'()*+,;=%@", c)) {
        return Err("net/url: invalid userinfo".to_owned());
    }
    check_escapes(authority).map(|()| host)
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .unwrap_or((host, ""))
}

fn check_escapes(text: &str) -> Result<(), String> {
    let valid =
        |escape: &&str| matches!(escape.as_bytes(), [a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    text.split('%')
        .skip(1)
        .find(|escape| !valid(escape))
        .map_or(Ok(()), |escape| Err(bad_escape(escape)))
}

fn bad_escape(escape: &str) -> String {
    format!("invalid URL escape \"%{}\"", escape.chars().take(2).collect::<String>())
}

fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

/// Leaves out the parameters that are malformed.
fn query<'a>(cx: &Activation<'a>, query: &str) -> Result<Val<'a>, Error> {
    let mut parameters = std::collections::BTreeMap::<_, Vec<_>>::new();
    for pair in query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.contains(';') && check_escapes(pair).is_ok())
    {
        let pair = pair.replace('+', " ");
        let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
        cx.spend(16)?;
        parameters
            .entry(cx.text(&decode(key))?)
            .or_default()
            .push(cx.string(decode(value))?);
    }
    let mut entries = cx.vec(parameters.len())?;
    for (key, values) in parameters {
        entries.push((Str(key), cx.list(values)?));
    }
    Ok(Val::Pairs(entries.into_bump_slice()))
}
