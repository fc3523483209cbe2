//! Functions that match a value against a pattern.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use pintle_value::regex::{self, Regex};
use pintle_value::{Str, Value, Wildcard};
use url::{Host, ParseError, Url};

use super::types::*;
use super::{Arguments, Function};
use crate::Error;

/// What a pattern that is not a constant costs, in steps.
pub(super) const COMPILE_STEPS: usize = 1000;
/// Few searches are in all states at every byte, so many count as one step.
const STATES_PER_STEP: usize = 32;
const MAX_CACHED: usize = 64;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("is_external_url", &[STRING], BOOLEAN, is_external_url)
        .doc("Whether none of the addresses of the URL's host is loopback or private. A host name is looked up in DNS.")
        .example("is_external_url('https://10.1.2.3/')", "false"),
    Function::new("label_match", &[OBJECT, OBJECT], BOOLEAN, label_match)
        .doc("Whether the second object has every key of the first, with the same value.")
        .example("label_match({app: 'web'}, {app: 'web', tier: 'front'})", "true"),
    Function::new("pattern_match", &[STRING, SCALAR], BOOLEAN, pattern_match)
        .doc("Whether the second argument matches the first, in which `*` stands for any text and `?` for one character.")
        .example("pattern_match('team-?-*', 'team-a-dev')", "true"),
    Function::new("regex_match", &[REGEX, SCALAR], BOOLEAN, |args| Ok(regex(args)?.is_match(&args.scalar(1)).into()))
        .doc("Whether the regular expression, in Go's syntax, matches anywhere in the second argument.")
        .example(r"regex_match('^\d+$', `8080`)", "true"),
    Function::new("regex_replace_all", &[REGEX, SCALAR, SCALAR], STRING, |args| {
        replace(args, |regex, text, template| regex.replace_all(text, template).as_ref().into())
    })
    .doc("The second argument with each match replaced by the third, in which `$1`, `${1}` and `${name}` stand for groups.")
    .example("regex_replace_all('^old/(.*)', 'old/app', 'new/$1')", r#""new/app""#),
    Function::new("regex_replace_all_literal", &[REGEX, SCALAR, SCALAR], STRING, |args| {
        replace(args, |regex, text, literal| regex.replace_all_literal(text, literal).as_ref().into())
    })
    .doc("The second argument with each match replaced by the third, as it is.")
    .example("regex_replace_all_literal('[0-9]+', 'v12', '$1')", r#""v$1""#),
    Function::new("semver_compare", &[STRING, STRING], BOOLEAN, |args| {
        args.check(pintle_builtins::semver::in_range(args.text(0), args.text(1))).map(Value::from)
    })
    .doc(
        "Whether the version is in the range: comparisons with `<`, `<=`, `>`, `>=`, `=` or `!`, joined by spaces (and) \
         or `||` (or), with `x` as a wildcard. Text that is not a version counts as 0.0.0.",
    )
    .example("semver_compare('1.4.2', '>=1.4.x <2.0.0')", "true"),
];

/// Compiles through a small cache: an expression with a nested variable is compiled anew for each request, though
/// its pattern seldom changes.
pub(super) fn compile(pattern: &str) -> Result<Arc<Regex>, regex::Error> {
    static CACHE: Mutex<BTreeMap<Str, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    let lock = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = lock().get(pattern) {
        return Ok(Arc::clone(regex));
    }
    let regex = Arc::new(Regex::new(pattern)?);
    let mut cache = lock();
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.insert(pattern.into(), Arc::clone(&regex));
    Ok(regex)
}

/// The first argument, compiled. Accounts for the worst that a search of the second can take.
fn regex(args: &Arguments) -> Result<Arc<Regex>, Error> {
    let regex = match &args.call.regex {
        Some(constant) => Arc::clone(constant),
        None => {
            args.budget().step(regex::folding_weight(args.text(0)))?;
            let compiled = compile(args.text(0));
            let weight = compiled
                .as_ref()
                .map_or_else(regex::Error::weight, |regex| regex.weight());
            args.budget().step(COMPILE_STEPS + 4 * weight)?;
            args.check(compiled)?
        }
    };
    args.budget()
        .step(args.text(1).len().saturating_mul(regex.weight()) / STATES_PER_STEP)?;
    Ok(regex)
}

fn replace(args: &Arguments, replace: fn(&Regex, &str, &str) -> Value) -> Result<Value, Error> {
    let regex = regex(args)?;
    let text = args.scalar(1);
    let replacement = args.scalar(2);
    args.budget().allocate(regex.replacement_bound(&text, &replacement))?;
    Ok(replace(&regex, &text, &replacement))
}

pub(super) fn pattern_match(args: &Arguments) -> Result<Value, Error> {
    Ok(Wildcard::test(args.text(0), &args.scalar(1)).into())
}

fn label_match(args: &Arguments) -> Result<Value, Error> {
    Ok(args
        .deep(0)?
        .entries()
        .all(|(key, value)| args.value(1).get(key) == Some(value))
        .into())
}

fn is_external_url(args: &Arguments) -> Result<Value, Error> {
    let url = args.check(Url::parse(args.text(0)))?;
    // A URL of a scheme that the parser does not know leaves an address as text.
    let addresses = match args.check(url.host_str().ok_or(ParseError::EmptyHost).and_then(Host::parse))? {
        Host::Ipv4(address) => vec![address.into()],
        Host::Ipv6(address) => vec![address.into()],
        Host::Domain(name) => args.check(args.interpreter.environment.resolve_host(&name))?,
    };
    let is_internal = |address: &IpAddr| match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
    };
    Ok((!addresses.iter().any(is_internal)).into())
}
