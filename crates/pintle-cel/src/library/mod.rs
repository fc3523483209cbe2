//! Every function, declared once: its signatures are both what the checker enforces and what the reference shows.

/// Declares a [`Library`]. Each function has its documentation, examples that must be true, its signatures, and one
/// arm per shape of arguments. An arm gives a `Val`, and may use `?`.
macro_rules! library {
    (
        $(#[doc = $about:literal])+
        $name:ident($title:literal, needs $needs:expr $(, unless $unless:expr)?) |$cx:ident|;
        $(
            $(#[doc = $doc:literal])+
            $(#[example = $example:literal])*
            $(#[reads = $reads:ident])?
            $($signature:literal),+ { $($pattern:pat $(if $guard:expr)? => $body:expr),+ $(,)? }
        )+
    ) => {
        pub(super) static $name: super::Library = super::Library {
            title: $title,
            doc: concat!($($about, "\n"),+),
            needs: $needs,
            unless: crate::Libraries::empty()$(.union($unless))?,
            functions: &[$(super::Function {
                doc: concat!($($doc, "\n"),+),
                examples: &[$($example),*],
                signatures: &[$($signature),+],
                reads: crate::Reads::empty()$(.union(crate::Reads::$reads))?,
                run: |$cx, args| {
                    let _ = $cx;
                    Ok(match *args {
                        $($pattern $(if $guard)? => $body,)+
                        _ => return Err(crate::Error::NoSuchOverload),
                    })
                },
            }),+],
        };
    };
}

mod authorizer;
mod conversions;
mod data;
mod formats;
mod images;
mod interpolation;
mod lists;
mod math;
mod network;
mod operators;
mod outside;
mod patterns;
mod quantities;
mod reference;
mod responses;
mod signature;
mod strings;
mod times;
mod tokens;
mod urls;
mod versions;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub(crate) use authorizer::{Check, request_check};
pub(crate) use formats::Format;
pub(crate) use images::Image;
pub(crate) use lists::sort_by_key;
pub(crate) use network::Cidr;
pub use reference::{examples, reference};
pub(crate) use urls::Url;
pub(crate) use versions::Semver;

use crate::val::Val;
use crate::{Activation, Error, Libraries, Reads};
use signature::Signature;

/// Gives [`Error::NoSuchOverload`] if the arguments are not its kind, so that the next candidate is tried.
pub(crate) type Run = for<'a> fn(&Activation<'a>, &[Val<'a>]) -> Result<Val<'a>, Error>;

struct Library {
    title: &'static str,
    doc: &'static str,
    needs: Libraries,
    unless: Libraries,
    functions: &'static [Function],
}

pub(crate) struct Function {
    doc: &'static str,
    examples: &'static [&'static str],
    signatures: &'static [&'static str],
    pub reads: Reads,
    pub run: Run,
}

/// In the order of the reference.
static LIBRARIES: &[&Library] = &[
    &operators::OPERATORS,
    &conversions::CONVERSIONS,
    &conversions::OPTIONALS,
    &strings::STRINGS,
    &interpolation::FORMAT,
    &interpolation::SPECIFIED_FORMAT,
    &patterns::PATTERNS,
    &lists::LISTS,
    &math::MATH,
    &times::TIMES,
    &data::ENCODERS,
    &quantities::QUANTITIES,
    &urls::URLS,
    &network::SPECIFIED_ADDRESSES,
    &network::NETWORK,
    &versions::VERSIONS,
    &formats::FORMATS,
    &authorizer::AUTHORIZER,
    &data::PATCHES,
    &outside::RESOURCES,
    &outside::NAMESPACED_RESOURCES,
    &outside::CALLS,
    &outside::GENERATOR,
    &outside::NAMESPACED_GENERATOR,
    &images::IMAGES,
    &images::VERIFICATION,
    &data::DATA,
    &times::CLOCK,
    &data::CERTIFICATES,
    &data::USERS,
    &responses::ENVOY,
    &responses::HTTP,
    &tokens::TOKENS,
];

/// One signature of a function.
pub(crate) struct Overload {
    library: &'static Library,
    pub function: &'static Function,
    pub signature: Signature,
}

impl Overload {
    pub(crate) fn name(&self) -> &'static str {
        self.signature.name
    }

    fn is_in(&self, libraries: Libraries) -> bool {
        libraries.contains(self.library.needs) && !libraries.intersects(self.library.unless)
    }
}

static BY_NAME: LazyLock<BTreeMap<&str, Vec<Overload>>> = LazyLock::new(|| {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for library in LIBRARIES {
        for function in library.functions {
            for signature in function.signatures.iter().flat_map(|text| Signature::parse(text)) {
                by_name.entry(signature.name).or_default().push(Overload {
                    library,
                    function,
                    signature,
                });
            }
        }
    }
    by_name
});

pub(crate) fn overloads(name: &str, libraries: Libraries) -> impl Iterator<Item = &'static Overload> + use<> {
    BY_NAME
        .get(name)
        .into_iter()
        .flatten()
        .filter(move |overload| overload.is_in(libraries))
}

pub(crate) fn names<'n>(libraries: Libraries) -> impl Iterator<Item = &'n str> {
    BY_NAME
        .values()
        .flatten()
        .filter(move |overload| overload.is_in(libraries))
        .map(|overload| overload.name())
}
