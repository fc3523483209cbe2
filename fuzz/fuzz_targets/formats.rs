//! Input: the name of one of the small formats, and on the next two lines a text in it and a second argument.
#![no_main]

use std::fmt::{Debug, Display};

use pintle_builtins::time::Time;
use pintle_builtins::{random, semver};
use pintle_engine::world::ApiPath;
use pintle_policy::Schedule;
use pintle_policy::matcher::{Selector, TypePattern};
use pintle_value::duration::Duration;
use pintle_value::image::Reference;
use pintle_value::quantity::Quantity;
use pintle_value::regex::Regex;
use pintle_value::{Wildcard, yaml};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.splitn(3, '\n');
    let [format, text, other] = std::array::from_fn(|_| lines.next().unwrap_or_default());
    match format {
        "quantity" => quantity(text, other),
        "duration" => assert_reads_back(text, |text| text.parse::<Duration>().ok()),
        "path" => assert_reads_back(text, |text| ApiPath::parse(text).ok()),
        "image" => image(text),
        "regex" => regex(text, other),
        "wildcard" => wildcard(text, other),
        "time" => time(text, other),
        "selector" => selector(text, other),
        "range" => drop(semver::in_range(other, text)),
        "kind" => drop(TypePattern::parse(text).map(|pattern| pattern.to_string())),
        "schedule" => drop(text.parse::<Schedule>()),
        _ => {}
    }
});

fn assert_reads_back<T: Debug + Display + PartialEq>(text: &str, parse: impl Fn(&str) -> Option<T>) {
    let Some(read) = parse(text) else { return };
    assert_eq!(parse(&read.to_string()).as_ref(), Some(&read), "written as {read}");
}

fn quantity(left: &str, right: &str) {
    assert_reads_back(left, |text| text.parse::<Quantity>().ok());
    let (Ok(left), Ok(right)) = (left.parse::<Quantity>(), right.parse::<Quantity>()) else {
        return;
    };
    assert_eq!(left.cmp(&right), right.cmp(&left).reverse());
    if let Some(difference) = left.checked_sub(right) {
        assert_eq!(difference.signum().cmp(&0), left.cmp(&right));
    }
    for operation in [
        Quantity::checked_add,
        Quantity::checked_mul,
        Quantity::checked_div,
        Quantity::checked_rem,
    ] {
        let _ = operation(left, right).map(|result| (result.to_string(), result.to_i64(), result.to_f64()));
    }
}

fn image(text: &str) {
    let Ok(mut image) = Reference::parse(text, "docker.io") else {
        return;
    };
    if image.digest.is_some() {
        image.tag = None;
    }
    assert_eq!(Reference::parse_exact(&image.to_string()), Ok(image));
}

fn regex(pattern: &str, text: &str) {
    let _ = random::matching(pattern, 1);
    if !pattern.contains(r"\E") && pattern.len() < 1000 {
        assert!(
            Regex::new(&format!(r"^\Q{pattern}\E$")).unwrap().is_match(pattern),
            "quoted text matches itself"
        );
    }
    let Ok(regex) = Regex::new(pattern) else { return };
    assert!(regex.replace_all(text, text).len() <= regex.replacement_bound(text, text));
    assert_eq!(regex.replace_all(text, "${0}"), text);
}

fn wildcard(pattern: &str, text: &str) {
    fn by_definition(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            (['*', rest @ ..], _) => (0..=text.len()).any(|skipped| by_definition(rest, &text[skipped..])),
            ([wanted, rest @ ..], [found, after @ ..]) => [*found, '?'].contains(wanted) && by_definition(rest, after),
            _ => pattern.is_empty() && text.is_empty(),
        }
    }
    let matched = Wildcard::new(pattern).matches(text);
    // The definition takes exponential time.
    if pattern.len() <= 12 && text.len() <= 12 {
        let [pattern, text] = [pattern, text].map(|text| text.chars().collect::<Vec<_>>());
        assert_eq!(matched, by_definition(&pattern, &text));
    }
}

fn time(layout: &str, text: &str) {
    let Ok(time) = Time::parse(layout, text) else { return };
    let _ = (time.to_string(), time.to_cron());
}

fn selector(selector: &str, labels: &str) {
    let (Ok(selector), Ok(labels)) = (yaml::parse(selector), yaml::parse(labels)) else {
        return;
    };
    let Ok(selector) = Selector::parse(&selector) else {
        return;
    };
    let _ = (selector.matches(&labels), selector.query(), selector.to_string());
    assert!(Selector::labels(&labels).matches(&labels), "labels select themselves");
}
