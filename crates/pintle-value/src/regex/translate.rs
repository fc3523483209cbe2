//! Rewrites Go's regex syntax into the `regex` crate's.
//!
//! They differ in that Go's `\d \w \s \b` are ASCII, a stray `{` is literal, a class has no nesting or set
//! operators, any punctuation may be escaped, and `\Q..\E` and octal escapes exist.

const MAX_REPEAT: u32 = 1000;
/// A range of more characters than this is wide.
const NARROW_RANGE: u32 = 4096;
const BAD_ESCAPE: &str = "invalid escape sequence";
const OPEN_CLASS: &str = "missing closing ]";

/// One thing that a pattern or a class can match.
enum Item {
    Char(char),
    /// A set of characters, already in the target syntax.
    Set(String),
}

impl Item {
    fn is_wide(&self) -> bool {
        matches!(self, Self::Set(set) if set.starts_with('\\') || set.contains('^'))
    }

    fn write(self, out: &mut String) {
        match self {
            Self::Char(c) => regex_syntax::escape_into(c.encode_utf8(&mut [0; 4]), out),
            Self::Set(set) => out.push_str(&set),
        }
    }
}

/// The part of the pattern that is still to be read.
struct Rest<'a>(&'a str);

pub(super) struct Translation {
    pub(super) pattern: String,
    /// How many wide classes may need their case folded, which the `regex` crate does one character at a time.
    pub(super) wide_folds: usize,
}

pub(super) fn pattern(source: &str) -> Result<Translation, &'static str> {
    let mut rest = Rest(source);
    let mut out = String::with_capacity(source.len());
    let mut ignores_case = false;
    let mut wide_folds = 0;
    while let Some(c) = rest.next() {
        let mut wide = 0;
        match c {
            '\\' if rest.eat("Q") => {
                let (quoted, after) = rest.0.split_once(r"\E").unwrap_or((rest.0, ""));
                regex_syntax::escape_into(quoted, &mut out);
                rest.0 = after;
            }
            '\\' if rest.eat("b") => out.push_str(r"(?-u:\b)"),
            '\\' if rest.eat("B") => out.push_str(r"(?-u:\B)"),
            '\\' if rest.0.starts_with(['A', 'z']) => out.push(c),
            '\\' => {
                wide = usize::from(rest.0.starts_with(['p', 'P']));
                rest.escape()?.write(&mut out);
            }
            '[' => wide = rest.class(&mut out)?,
            '(' => {
                ignores_case |= rest.sets_ignore_case();
                out.push(c);
            }
            '{' if !rest.starts_with_counts()? => out.push_str(r"\{"),
            _ => out.push(c),
        }
        if ignores_case {
            wide_folds += wide;
        }
    }
    Ok(Translation {
        pattern: out,
        wide_folds,
    })
}

impl<'a> Rest<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.0.chars();
        let next = chars.next();
        self.0 = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|after| self.0 = after).is_some()
    }

    /// The text between braces, or else the next `length` bytes.
    fn argument(&mut self, length: usize) -> Result<&'a str, &'static str> {
        let parts = if self.eat("{") {
            self.0.split_once('}')
        } else {
            self.0.split_at_checked(length)
        };
        let (argument, after) = parts.ok_or(BAD_ESCAPE)?;
        self.0 = after;
        Ok(argument)
    }

    /// Whether flags with `i` come next, after a `(`.
    fn sets_ignore_case(&self) -> bool {
        let flags = self.0.strip_prefix('?').unwrap_or_default().chars();
        flags
            .take_while(|flag| flag.is_ascii_alphabetic() || flag.is_whitespace())
            .any(|flag| flag == 'i')
    }

    /// Whether `n}`, `n,}` or `n,m}` comes next.
    fn starts_with_counts(&self) -> Result<bool, &'static str> {
        let (min, after) = crate::quantity::split_digits(self.0);
        let (max, after) = after
            .strip_prefix(',')
            .map_or(("", after), crate::quantity::split_digits);
        if min.is_empty() || !after.starts_with('}') {
            return Ok(false);
        }
        let allowed = |count: &str| count.is_empty() || count.parse().is_ok_and(|count: u32| count <= MAX_REPEAT);
        if allowed(min) && allowed(max) {
            Ok(true)
        } else {
            Err("invalid repeat count (the limit is 1000)")
        }
    }

    /// Reads what follows a backslash.
    fn escape(&mut self) -> Result<Item, &'static str> {
        let c = self.next().ok_or("trailing backslash at end of expression")?;
        let set = |members| Item::Set(format!("[{}{members}]", if c.is_ascii_uppercase() { "^" } else { "" }));
        let code = |code: Option<u32>| code.and_then(char::from_u32).map(Item::Char).ok_or(BAD_ESCAPE);
        Ok(match c {
            'd' | 'D' => set("0-9"),
            'w' | 'W' => set("0-9A-Za-z_"),
            's' | 'S' => set(r"\t\n\f\r "),
            'p' | 'P' => {
                let name = self.argument(1)?;
                let negated = (c == 'P') != name.starts_with('^');
                Item::Set(format!(
                    r"\{}{{{}}}",
                    if negated { 'P' } else { 'p' },
                    name.trim_start_matches('^')
                ))
            }
            'x' => code(u32::from_str_radix(self.argument(2)?, 16).ok())?,
            '0'..='7' => {
                let length = self
                    .0
                    .bytes()
                    .take(2)
                    .take_while(|digit| matches!(digit, b'0'..=b'7'))
                    .count();
                // One digit alone would be a backreference, which RE2 does not have.
                let octal = (c == '0' || length > 0).then_some(format!("{c}{}", self.0.split_at(length).0));
                self.0 = self.0.split_at(length).1;
                code(octal.and_then(|octal| u32::from_str_radix(&octal, 8).ok()))?
            }
            'a' => Item::Char('\x07'),
            'f' => Item::Char('\x0c'),
            'n' => Item::Char('\n'),
            'r' => Item::Char('\r'),
            't' => Item::Char('\t'),
            'v' => Item::Char('\x0b'),
            _ if c.is_ascii() && !c.is_ascii_alphanumeric() => Item::Char(c),
            _ => return Err(BAD_ESCAPE),
        })
    }

    /// Reads what follows a `[`, and gives the number of its wide members.
    fn class(&mut self, out: &mut String) -> Result<usize, &'static str> {
        out.push_str(if self.eat("^") { "[^" } else { "[" });
        let mut wide = 0;
        loop {
            match self.member()? {
                Item::Char(start) if !self.0.starts_with("-]") && self.eat("-") => {
                    let Item::Char(end) = self.member()? else {
                        return Err("invalid character class range");
                    };
                    wide += usize::from(u32::from(end).saturating_sub(start.into()) > NARROW_RANGE);
                    Item::Char(start).write(out);
                    out.push('-');
                    Item::Char(end).write(out);
                }
                item => {
                    wide += usize::from(item.is_wide());
                    item.write(out);
                }
            }
            if self.eat("]") {
                out.push(']');
                return Ok(wide);
            }
        }
    }

    fn member(&mut self) -> Result<Item, &'static str> {
        if let Some(named) = self.0.strip_prefix("[:")
            && let (name, after) = named.split_at(
                named
                    .bytes()
                    .take_while(|c| c.is_ascii_lowercase() || *c == b'^')
                    .count(),
            )
            && let Some(after) = after.strip_prefix(":]")
        {
            self.0 = after;
            return Ok(Item::Set(format!("[:{name}:]")));
        }
        match self.next().ok_or(OPEN_CLASS)? {
            '\\' => self.escape(),
            c => Ok(Item::Char(c)),
        }
    }
}

/// Escapes each `${` that does not enclose a name: Go keeps it as text, where the `regex` crate would drop it.
pub(super) fn template(source: &str) -> String {
    let mut rest = Rest(source);
    let mut out = String::with_capacity(source.len());
    while let Some(c) = rest.next() {
        out.push(c);
        let is_malformed = |inside: &str| {
            let after = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            after.len() == inside.len() || !after.starts_with('}')
        };
        if c == '$' && (rest.eat("$") || rest.0.strip_prefix('{').is_some_and(is_malformed)) {
            out.push('$');
        }
    }
    out
}
