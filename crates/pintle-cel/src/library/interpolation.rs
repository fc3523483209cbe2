//! `format`, in the version that Kubernetes and Kyverno have and in the one that the specification describes.

use super::conversions::utf8;
use super::strings::quote;
use crate::val::Val::{self, Bool, Bytes, Double, Duration, Int, Str, Time, Uint};
use crate::{Activation, Error, Libraries, limits};

const LONGEST_PRECISION: usize = 100;

library! {
    /// The list of arguments may mix types.
    FORMAT("Formatting", needs Libraries::KUBERNETES, unless Libraries::SPECIFICATION) |cx|;

    /// Fills in one argument for each clause: `%s` any value, `%d` an integer, `%f` and `%e` a number, with a precision
    /// as in `%.2f`, `%x` and `%X` an integer or string in hexadecimal, `%o` octal and `%b` binary. `%%` is `%`.
    #[example = "'%s has %d replicas'.format(['web', 3]) == 'web has 3 replicas'"]
    #[example = r#"'%s'.format([['a', 'b']]) == '["a", "b"]'"#]
    #[example = "'%.1f %.0f'.format([-123456.78, 999.9]) == '-123,456.8 1,000'"]
    "<string>.format(list(dyn)) -> string" {
        [Str(template), arguments] => Formatter { cx, kubernetes: true }.format(template, arguments)?,
    }
}

library! {
    /// The specification prints the members of lists and maps as it prints any other value.
    SPECIFIED_FORMAT("Formatting", needs Libraries::SPECIFICATION) |cx|;

    /// Fills in one argument for each clause.
    #[example = "'%s'.format([['a', 'b']]) == '[a, b]'"]
    "<string>.format(list(dyn)) -> string" {
        [Str(template), arguments] => Formatter { cx, kubernetes: false }.format(template, arguments)?,
    }
}

struct Formatter<'c, 'a> {
    cx: &'c Activation<'a>,
    /// Whether the members of lists and maps are printed as literals, and `%f` groups thousands.
    kubernetes: bool,
}

impl<'a> Formatter<'_, 'a> {
    fn format(&self, mut template: &str, arguments: Val<'a>) -> Result<Val<'a>, Error> {
        let arguments = self.cx.items(arguments)?;
        let mut text = String::new();
        let mut used = 0;
        while let Some((plain, rest)) = template.split_once('%') {
            text.push_str(plain);
            let (precision, verb);
            (precision, verb, template) = clause(rest)?;
            if verb == '%' {
                text.push('%');
                continue;
            }
            let argument = arguments
                .get(used)
                .ok_or_else(|| Error::Invalid(format!("index {used} out of range")))?;
            let formatted = self.argument(verb, precision, argument)?;
            self.cx.reserve(formatted.len())?;
            text.push_str(&formatted);
            used += 1;
        }
        self.cx.concat(&[&text, template])
    }

    fn argument(&self, verb: char, precision: usize, value: Val<'a>) -> Result<String, Error> {
        let integer = match value {
            Int(number) => Some((if number < 0 { "-" } else { "" }, number.unsigned_abs())),
            Uint(number) => Some(("", number)),
            _ => None,
        };
        Ok(match (verb, value, integer, value.as_double()) {
            ('s', ..) => self.text(value, limits::VALUE_DEPTH)?,
            ('d' | 'f' | 'e', Double(number), ..) if !number.is_finite() => unbounded(number).to_owned(),
            ('d', _, Some(_), _) => value.to_string(),
            ('f', .., Some(number)) if self.kubernetes => grouped(&format!("{number:.precision$}")),
            ('f', .., Some(number)) => format!("{number:.precision$}"),
            ('e', .., Some(number)) => scientific(number, precision),
            ('b', Bool(value), ..) => u8::from(value).to_string(),
            ('b', _, Some((sign, magnitude)), _) => format!("{sign}{magnitude:b}"),
            ('o', _, Some((sign, magnitude)), _) => format!("{sign}{magnitude:o}"),
            ('x', _, Some((sign, magnitude)), _) => format!("{sign}{magnitude:x}"),
            ('x', Str(text), ..) => hex::encode(text),
            ('x', Bytes(bytes), ..) => hex::encode(bytes),
            ('X', ..) => self.argument('x', precision, value)?.to_ascii_uppercase(),
            _ => return Err(refusal(verb, value)),
        })
    }

    fn text(&self, value: Val<'a>, depth: usize) -> Result<String, Error> {
        let depth = depth.checked_sub(1).ok_or(Error::DepthLimit)?;
        let text = if let Some(list) = value.as_list() {
            let items = list
                .iter()
                .map(|item| self.member(item, depth))
                .collect::<Result<Vec<_>, _>>()?;
            format!("[{}]", items.join(", "))
        } else if let Some(map) = value.as_map() {
            let colon = if self.kubernetes { ":" } else { ": " };
            let entries = map
                .iter()
                .map(|(key, value)| Ok([self.member(key, depth)?, self.member(value, depth)?]));
            let mut entries = entries.collect::<Result<Vec<_>, Error>>()?;
            entries.sort();
            format!(
                "{{{}}}",
                entries
                    .iter()
                    .map(|entry| entry.join(colon))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        } else {
            self.scalar(value)?
        };
        self.cx.reserve(32 + text.len()).map(|()| text)
    }

    fn scalar(&self, value: Val<'a>) -> Result<String, Error> {
        Ok(match value {
            Double(number) if !self.kubernetes && !number.is_finite() => unbounded(number).to_owned(),
            Double(number) if !self.kubernetes => number.to_string(),
            Bytes(bytes) => utf8(bytes)?.to_owned(),
            Val::Optional(_) | Val::Own(_) => return Err(refusal('s', value)),
            _ => value.to_string(),
        })
    }

    fn member(&self, value: Val<'a>, depth: usize) -> Result<String, Error> {
        let text = self.text(value, depth)?;
        Ok(match value {
            _ if !self.kubernetes => text,
            Str(_) => quote(&text),
            Bytes(_) => format!("b{}", quote(&text)),
            Time(_) => format!("timestamp(\"{text}\")"),
            Duration(_) => format!("duration(\"{text}\")"),
            Double(number) if number.is_finite() => format!("{number:.6}"),
            Double(_) => quote(&text),
            _ => text,
        })
    }
}

/// Reads what follows a `%`: the precision, the verb, and the text after it.
fn clause(text: &str) -> Result<(usize, char, &str), Error> {
    let bad = |cause: String| Error::Invalid(format!("could not parse formatting clause: {cause}"));
    let (precision, rest) = match text.strip_prefix('.') {
        None => (Some(6), text),
        Some(text) => {
            let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
            (
                digits.parse().ok().filter(|precision| *precision <= LONGEST_PRECISION),
                rest,
            )
        }
    };
    let precision =
        precision.ok_or_else(|| bad(format!("the precision must be a number up to {LONGEST_PRECISION}")))?;
    let mut rest = rest.chars();
    match rest.next() {
        Some(verb) if "%sdfebxXo".contains(verb) => Ok((precision, verb, rest.as_str())),
        Some(verb) => Err(bad(format!("unrecognized formatting clause \"{verb}\""))),
        None => Err(Error::invalid("unexpected end of string")),
    }
}

fn unbounded(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

/// Puts a comma between the thousands of a number that is written out.
fn grouped(number: &str) -> String {
    let mut text = number.to_owned();
    let sign = usize::from(number.starts_with('-'));
    let point = number.find('.').unwrap_or(number.len());
    for position in (sign + 1..=point).rev().step_by(3).skip(1) {
        text.insert(position, ',');
    }
    text
}

fn scientific(number: f64, precision: usize) -> String {
    let text = format!("{number:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
}

fn refusal(verb: char, value: Val<'_>) -> Error {
    let rule = match verb {
        'd' => "decimal clause can only be used on integers",
        'f' => "fixed-point clause can only be used on doubles",
        'e' => "scientific clause can only be used on doubles",
        'b' => "only integers and bools can be formatted as binary",
        'o' => "octal clause can only be used on integers",
        'x' => "only integers, byte buffers, and strings can be formatted as hex",
        _ => {
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, durations, and timestamps"
        }
    };
    Error::Invalid(format!(
        "error during formatting: {rule}, was given {}",
        value.type_name()
    ))
}
