//! Semantic versions.

use std::cmp::Ordering;
use std::fmt;

use semver::{Prerelease, Version};

use crate::val::Opaque;
use crate::val::Val::{self, Bool, Int, Own, Str};
use crate::{Error, Libraries};

library! {
    /// Versions as [semver.org](https://semver.org) defines them. Comparison ignores build metadata.
    VERSIONS("Semantic versions", needs Libraries::KUBERNETES) |cx|;

    /// The version that the string spells. With `true`, a leading `v`, leading zeros and missing parts are accepted.
    #[example = "semver('v1.02', true) == semver('1.2.0')"]
    "semver(string, [bool]) -> kubernetes.Semver" {
        [Str(text), ref lenient @ ..] => {
            let version = parse(text, is_set(lenient)?)?;
            let numbers = [version.major, version.minor, version.patch];
            cx.own(Opaque::Semver(Semver { numbers, prerelease: cx.text(&version.pre)? }))
        },
    }

    /// Whether the string spells a version.
    #[example = "isSemver('1.2.3-rc.1') && !isSemver('v1.2') && isSemver('v1.2', true)"]
    "isSemver(string, [bool]) -> bool" {
        [Str(text), ref lenient @ ..] => Bool(parse(text, is_set(lenient)?).is_ok()),
    }

    /// The first number.
    #[example = "semver('1.2.3').major() == 1"]
    "<kubernetes.Semver>.major() -> int" {
        [Own(Opaque::Semver(version))] => Int(version.numbers[0].cast_signed()),
    }

    /// The second number.
    #[example = "semver('1.2.3').minor() == 2"]
    "<kubernetes.Semver>.minor() -> int" {
        [Own(Opaque::Semver(version))] => Int(version.numbers[1].cast_signed()),
    }

    /// The third number.
    #[example = "semver('1.2.3').patch() == 3"]
    "<kubernetes.Semver>.patch() -> int" {
        [Own(Opaque::Semver(version))] => Int(version.numbers[2].cast_signed()),
    }

    /// -1, 0 or 1, as the version is older than, the same as or newer than the other.
    #[example = "semver('1.0.0+a').compareTo(semver('1.0.0+b')) == 0"]
    "<kubernetes.Semver>.compareTo(kubernetes.Semver) -> int" {
        [Own(Opaque::Semver(a)), Own(Opaque::Semver(b))] => Int(a.order(b) as i64),
    }

    /// Whether the version is older than the other.
    #[example = "semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))"]
    "<kubernetes.Semver>.isLessThan(kubernetes.Semver) -> bool" {
        [Own(Opaque::Semver(a)), Own(Opaque::Semver(b))] => Bool(a.order(b).is_lt()),
    }

    /// Whether the version is newer than the other.
    #[example = "semver('1.10.0').isGreaterThan(semver('1.9.0'))"]
    "<kubernetes.Semver>.isGreaterThan(kubernetes.Semver) -> bool" {
        [Own(Opaque::Semver(a)), Own(Opaque::Semver(b))] => Bool(a.order(b).is_gt()),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Semver<'a> {
    numbers: [u64; 3],
    prerelease: &'a str,
}

impl Semver<'_> {
    fn order(&self, other: &Self) -> Ordering {
        let prerelease = |version: &Self| Prerelease::new(version.prerelease).unwrap_or_default();
        self.numbers
            .cmp(&other.numbers)
            .then_with(|| prerelease(self).cmp(&prerelease(other)))
    }
}

impl fmt::Display for Semver<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([major, minor, patch], dash) = (self.numbers, if self.prerelease.is_empty() { "" } else { "-" });
        write!(f, "{major}.{minor}.{patch}{dash}{}", self.prerelease)
    }
}

fn is_set(flag: &[Val<'_>]) -> Result<bool, Error> {
    match *flag {
        [] => Ok(false),
        [Bool(set)] => Ok(set),
        _ => Err(Error::NoSuchOverload),
    }
}

fn parse(text: &str, lenient: bool) -> Result<Version, Error> {
    if !lenient {
        return Version::parse(text).map_err(Error::invalid);
    }
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if rest.starts_with(|c: char| c.is_ascii_digit()) || part.len() < 2 && rest == part => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> = text
        .strip_prefix('v')
        .unwrap_or(text)
        .splitn(3, '.')
        .map(without_zeros)
        .collect();
    if parts.len() < 3 && text.contains(['+', '-']) {
        return Err(Error::invalid(
            "short version cannot contain PreRelease/Build meta data",
        ));
    }
    parts.resize(3, "0".to_owned());
    parse(&parts.join("."), false)
}
