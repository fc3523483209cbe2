//! Regular expressions.

use pintle_value::regex::{Regex, Search};

use super::strings::at_most;
use crate::val::Val::{self, Bool, Str};
use crate::{Activation, Error, Libraries};

library! {
    /// A `regex` is a string in [RE2 syntax](https://github.com/google/re2/wiki/Syntax). A constant one is compiled once,
    /// with the policy.
    PATTERNS("Regular expressions", needs Libraries::KUBERNETES) |cx|;

    /// Whether the pattern matches anywhere in the string.
    #[example = "'web-1'.matches('^[a-z]+-[0-9]$')"]
    "<string>.matches(regex) -> bool", "matches(string, regex) -> bool" {
        [Str(text), pattern] => Bool(cx.with_regex(pattern, text, |regex| Ok(regex.is_match(text)))?),
    }

    /// The first match, or the empty string.
    #[example = "'v12.3'.find('[0-9]+') == '12'"]
    "<string>.find(regex) -> string" {
        [Str(text), pattern] => cx.with_regex(pattern, text, |regex| Ok(Str(regex.search(text).matches().next().unwrap_or(""))))?,
    }

    /// Every match, or the first few.
    #[example = "'v12.3'.findAll('[0-9]+') == ['12', '3']"]
    "<string>.findAll(regex, [int]) -> list(string)" {
        [Str(text), pattern, ref count @ ..] => cx.with_regex(pattern, text, |regex| {
            cx.list(regex.search(text).matches().take(at_most(count)?).map(Str))
        })?,
    }

    /// The first match, or its group if the pattern has one.
    #[example = "regex.extract('app:1.2', ':(.*)') == optional.of('1.2')"]
    "regex.extract(string, regex) -> optional(string)" {
        [Str(text), pattern] => cx.with_regex(pattern, text, |regex| Ok(cx.optional(extracts(regex, &regex.search(text))?.next().flatten())))?,
    }

    /// Every match, or its group if the pattern has one.
    #[example = "regex.extractAll('a=1,b=2', '=([0-9])') == ['1', '2']"]
    "regex.extractAll(string, regex) -> list(string)" {
        [Str(text), pattern] => cx.with_regex(pattern, text, |regex| cx.list(extracts(regex, &regex.search(text))?.flatten()))?,
    }

    /// Replaces every match, or the first few. In the replacement, `\1` to `\9` stand for groups, `\0` for the match
    /// and `\\` for a backslash.
    #[example = r"regex.replace('docker.io/nginx', '^docker[.]io/(.*)', r'mirror.example/\1') == 'mirror.example/nginx'"]
    "regex.replace(string, regex, string, [int]) -> string" {
        [Str(text), pattern, Str(template), ref count @ ..] => {
            cx.with_regex(pattern, text, |regex| replace(cx, regex, text, template, at_most(count)?))?
        },
    }
}

/// For each match, the whole of it, or its one group unless that is empty.
fn extracts<'a>(regex: &Regex, search: &Search<'_, 'a>) -> Result<impl Iterator<Item = Option<Val<'a>>>, Error> {
    let group = regex.group_count();
    if group > 1 {
        return Err(Error::Invalid(format!(
            "regular expression has more than one capturing group: {:?}",
            regex.as_str()
        )));
    }
    let found = search.groups().map(move |captures| captures.get(group));
    Ok(found.map(move |found| found.filter(|found| group == 0 || !found.is_empty()).map(Str)))
}

fn replace<'a>(cx: &Activation<'a>, regex: &Regex, text: &str, template: &str, count: usize) -> Result<Val<'a>, Error> {
    let bad = |cause: &str| Error::Invalid(format!("invalid replacement string: '{template}' {cause}"));
    let mut parts = Vec::new();
    let mut copied = 0;
    for captures in regex.search(text).groups().take(count) {
        cx.spend(8 + 2 * template.len())?;
        parts.extend(text.get(copied..captures.range().start));
        copied = captures.range().end;
        let mut rest = template;
        while let Some((plain, escape)) = rest.split_once('\\') {
            let mut escape = escape.chars();
            let filled = match escape.next().map(|next| (next, next.to_digit(10))) {
                Some(('\\', _)) => "\\",
                Some((_, Some(group))) if (group as usize) <= regex.group_count() => {
                    captures.get(group as usize).unwrap_or("")
                }
                Some((group, Some(_))) => {
                    return Err(bad(&format!("references group {group}, which the regex does not have")));
                }
                _ => return Err(bad("\\ must be followed by a digit or \\")),
            };
            parts.extend([plain, filled]);
            rest = escape.as_str();
        }
        parts.push(rest);
    }
    parts.extend(text.get(copied..));
    cx.concat(&parts)
}
