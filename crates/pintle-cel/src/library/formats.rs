//! Kubernetes' named formats, with the API server's own complaints.

use std::sync::LazyLock;

use base64::Engine;
use regex::Regex;

use super::Url;
use super::data::BASE64;
use crate::val::Val::{self, Own, Str};
use crate::val::{Opaque, Timestamp};
use crate::{Activation, Libraries};

library! {
    /// Checks that a string is a name, label value or other form that Kubernetes knows.
    FORMATS("Named formats", needs Libraries::KUBERNETES) |cx|;

    /// What is wrong with the string, if anything.
    #[example = "!format.dns1123Label().validate('web-1').hasValue()"]
    "<kubernetes.NamedFormat>.validate(string) -> optional(list(string))" {
        [Own(Opaque::Format(format)), Str(text)] => {
            let violations = format.violations(text).iter().map(|violation| cx.string(violation)).collect::<Result<Vec<_>, _>>()?;
            cx.optional(if violations.is_empty() { None } else { Some(cx.list(violations)?) })
        },
    }

    /// The format with the name of one of the functions below, if there is one.
    #[example = "format.named('uuid').hasValue() && !format.named('colour').hasValue()"]
    "format.named(string) -> optional(kubernetes.NamedFormat)" {
        [Str(name)] => cx.optional(NAMES.iter().find(|(known, _)| *known == name).map(|(_, format)| format.value(cx))),
    }

    /// Up to 63 lower-case letters, digits and `-`, with no `-` at either end.
    #[example = "format.dns1123Label().validate('a.b').value() == ['must not contain dots']"]
    "format.dns1123Label() -> kubernetes.NamedFormat" { [] => Format::Name(Name::Label).value(cx) }

    /// Such labels joined by dots, up to 253 characters.
    #[example = "!format.dns1123Subdomain().validate('a.example').hasValue()"]
    "format.dns1123Subdomain() -> kubernetes.NamedFormat" { [] => Format::Name(Name::Subdomain).value(cx) }

    /// A label that starts with a letter.
    #[example = "format.dns1035Label().validate('1a').hasValue()"]
    "format.dns1035Label() -> kubernetes.NamedFormat" { [] => Format::Name(Name::LetterLabel).value(cx) }

    /// The start of a `dns1123Label`, as in `generateName`: it may end with `-`.
    #[example = "!format.dns1123LabelPrefix().validate('web-').hasValue()"]
    "format.dns1123LabelPrefix() -> kubernetes.NamedFormat" { [] => Format::Prefix(Name::Label).value(cx) }

    /// The start of a `dns1123Subdomain`.
    #[example = "!format.dns1123SubdomainPrefix().validate('a.web-').hasValue()"]
    "format.dns1123SubdomainPrefix() -> kubernetes.NamedFormat" { [] => Format::Prefix(Name::Subdomain).value(cx) }

    /// The start of a `dns1035Label`.
    #[example = "!format.dns1035LabelPrefix().validate('web-').hasValue()"]
    "format.dns1035LabelPrefix() -> kubernetes.NamedFormat" { [] => Format::Prefix(Name::LetterLabel).value(cx) }

    /// The key of a label or annotation.
    #[example = "!format.qualifiedName().validate('example.com/Team').hasValue()"]
    "format.qualifiedName() -> kubernetes.NamedFormat" { [] => Format::QualifiedName.value(cx) }

    /// The value of a label.
    #[example = "format.labelValue().validate('a b').hasValue()"]
    "format.labelValue() -> kubernetes.NamedFormat" { [] => Format::Name(Name::LabelValue).value(cx) }

    /// What `isURL` accepts.
    #[example = "!format.uri().validate('https://example.com').hasValue()"]
    "format.uri() -> kubernetes.NamedFormat" { [] => Format::Uri.value(cx) }

    /// A UUID.
    #[example = "!format.uuid().validate('123e4567-e89b-12d3-a456-426614174000').hasValue()"]
    "format.uuid() -> kubernetes.NamedFormat" { [] => Format::Uuid.value(cx) }

    /// Base64.
    #[example = "!format.byte().validate('aGk=').hasValue()"]
    "format.byte() -> kubernetes.NamedFormat" { [] => Format::Byte.value(cx) }

    /// A date such as `2025-01-31`.
    #[example = "format.date().validate('2025-02-30').hasValue()"]
    "format.date() -> kubernetes.NamedFormat" { [] => Format::Date.value(cx) }

    /// A time in RFC 3339.
    #[example = "!format.datetime().validate('2025-01-31T00:00:00Z').hasValue()"]
    "format.datetime() -> kubernetes.NamedFormat" { [] => Format::DateTime.value(cx) }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Name(Name),
    Prefix(Name),
    QualifiedName,
    Uri,
    Uuid,
    Byte,
    Date,
    DateTime,
}

const NAMES: [(&str, Format); 13] = [
    ("dns1123Label", Format::Name(Name::Label)),
    ("dns1123Subdomain", Format::Name(Name::Subdomain)),
    ("dns1035Label", Format::Name(Name::LetterLabel)),
    ("dns1123LabelPrefix", Format::Prefix(Name::Label)),
    ("dns1123SubdomainPrefix", Format::Prefix(Name::Subdomain)),
    ("dns1035LabelPrefix", Format::Prefix(Name::LetterLabel)),
    ("qualifiedName", Format::QualifiedName),
    ("labelValue", Format::Name(Name::LabelValue)),
    ("uri", Format::Uri),
    ("uuid", Format::Uuid),
    ("byte", Format::Byte),
    ("date", Format::Date),
    ("datetime", Format::DateTime),
];

impl Format {
    fn value<'a>(self, cx: &Activation<'a>) -> Val<'a> {
        cx.own(Opaque::Format(self))
    }

    fn violations(self, text: &str) -> Vec<String> {
        static UUID: Pattern = LazyLock::new(|| whole("(?i-u)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"));
        let unless = |valid: bool, violation: &str| if valid { Vec::new() } else { vec![violation.to_owned()] };
        match self {
            Self::Name(name) => name.violations(text),
            Self::Prefix(name) => match text.strip_suffix('-') {
                // The API server takes the last two characters for one letter.
                Some(start) if !start.is_empty() => name.violations(&format!(
                    "{}a",
                    start.split_at(start.floor_char_boundary(start.len() - 1)).0
                )),
                _ => name.violations(text),
            },
            Self::QualifiedName => qualified_name(text),
            Self::Uri => Url::parse(text).err().into_iter().collect(),
            Self::Uuid => unless(fits(&UUID, text), "does not match the UUID format"),
            Self::Byte => unless(
                !text.is_empty() && text.len().is_multiple_of(4) && BASE64.decode(text).is_ok(),
                "invalid base64",
            ),
            Self::Date => unless(
                text.len() == 10 && Timestamp::parse(&format!("{text}T00:00:00Z")).is_ok(),
                "invalid date",
            ),
            Self::DateTime => unless(Timestamp::parse(&text.to_ascii_uppercase()).is_ok(), "invalid datetime"),
        }
    }
}

type Pattern = LazyLock<Option<Regex>>;

fn whole(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("^(?:{pattern})$")).ok()
}

fn fits(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Name {
    Label,
    Subdomain,
    LetterLabel,
    LabelValue,
    /// What follows the slash in a qualified name.
    Part,
}

const ENDS: &str = "must start and end with an alphanumeric character";

impl Name {
    const ALL: [Self; 5] = [
        Self::Label,
        Self::Subdomain,
        Self::LetterLabel,
        Self::LabelValue,
        Self::Part,
    ];

    fn pattern(self) -> &'static str {
        match self {
            Self::Label => "[a-z0-9]([-a-z0-9]*[a-z0-9])?",
            Self::Subdomain => r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*",
            Self::LetterLabel => "[a-z]([-a-z0-9]*[a-z0-9])?",
            Self::LabelValue => "(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?",
            Self::Part => "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]",
        }
    }

    fn fits(self, text: &str) -> bool {
        static PATTERNS: LazyLock<[Option<Regex>; 5]> = LazyLock::new(|| Name::ALL.map(|name| whole(name.pattern())));
        PATTERNS.get(self as usize).is_some_and(|pattern| fits(pattern, text))
    }

    fn rule(self) -> String {
        let lower = "must consist of lower case alphanumeric characters";
        let any = "consist of alphanumeric characters, '-', '_' or '.'";
        let (rule, examples): (_, &[_]) = match self {
            Self::Label => (
                format!("a lowercase RFC 1123 label {lower} or '-', and {ENDS}"),
                &["my-name", "123-abc"],
            ),
            Self::Subdomain => (
                format!("a lowercase RFC 1123 subdomain {lower}, '-' or '.', and {ENDS}"),
                &["example.com"],
            ),
            Self::LetterLabel => {
                let ends = "start with an alphabetic character, and end with an alphanumeric character";
                (
                    format!("a DNS-1035 label {lower} or '-', {ends}"),
                    &["my-name", "abc-123"],
                )
            }
            Self::LabelValue => (
                format!("a valid label must be an empty string or {any}, and {ENDS}"),
                &["MyValue", "my_value", "12345"],
            ),
            Self::Part => (format!("must {any}, and {ENDS}"), &["MyName", "my.name", "123-abc"]),
        };
        let examples = examples
            .iter()
            .map(|example| format!("'{example}', "))
            .collect::<Vec<_>>()
            .join(" or ");
        format!(
            "{rule} (e.g. {examples}regex used for validation is '{}')",
            self.pattern()
        )
    }

    fn violations(self, text: &str) -> Vec<String> {
        let longest = if self == Self::Subdomain { 253 } else { 63 };
        let unit = if matches!(self, Self::LabelValue | Self::Part) {
            "bytes"
        } else {
            "characters"
        };
        let length = (text.len() > longest).then(|| format!("must be no more than {longest} {unit}"));
        let shape = (!self.fits(text)).then(|| match self {
            Self::Label if Self::Subdomain.fits(text) => "must not contain dots".to_owned(),
            _ => self.rule(),
        });
        length.into_iter().chain(shape).collect()
    }
}

fn qualified_name(text: &str) -> Vec<String> {
    let (prefix, name) = text
        .split_once('/')
        .map_or((None, text), |(prefix, name)| (Some(prefix), name));
    if name.contains('/') {
        let prefix = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
        return vec![format!("a valid label key {} {prefix}", Name::Part.rule())];
    }
    let empty = || "must be non-empty".to_owned();
    let of_prefix = prefix.map(|prefix| {
        if prefix.is_empty() {
            vec![empty()]
        } else {
            Name::Subdomain.violations(prefix)
        }
    });
    let of_name = name
        .is_empty()
        .then(empty)
        .into_iter()
        .chain(Name::Part.violations(name));
    let of_prefix = of_prefix
        .into_iter()
        .flatten()
        .map(|violation| format!("prefix part {violation}"));
    of_prefix
        .chain(of_name.map(|violation| format!("name part {violation}")))
        .collect()
}
