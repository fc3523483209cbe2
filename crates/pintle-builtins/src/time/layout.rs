//! Reads a time by one of Go's layouts.

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use super::{Error, Time};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];
/// The elements with a fixed spelling. Where one begins another, the longer comes first.
const ELEMENTS: [&str; 33] = [
    "January",
    "Jan",
    "Monday",
    "Mon",
    "MST",
    "2006",
    "002",
    "01",
    "02",
    "03",
    "04",
    "05",
    "06",
    "15",
    "1",
    "2",
    "3",
    "4",
    "5",
    "__2",
    "_2",
    "PM",
    "pm",
    "-07:00:00",
    "-070000",
    "-07:00",
    "-0700",
    "-07",
    "Z07:00:00",
    "Z070000",
    "Z07:00",
    "Z0700",
    "Z07",
];

/// What has been read, and the text that has not.
#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i32,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    hour: i32,
    minute: i32,
    second: i32,
    nanos: i32,
    is_afternoon: Option<bool>,
    offset_seconds: i32,
}

pub(super) fn parse(layout: &str, text: &str) -> Result<Time, Error> {
    let mut reader = Reader {
        rest: text,
        ..Reader::default()
    };
    let mut pending = layout;
    while !pending.is_empty() {
        let (element, after) = pending.split_at(element_length(pending));
        let rest = reader.rest;
        reader.read(element, after).ok_or_else(|| Error::Mismatch {
            text: text.into(),
            layout: layout.into(),
            rest: rest.into(),
            element: element.into(),
        })?;
        pending = after;
    }
    if !reader.rest.is_empty() {
        return Err(Error::ExtraText {
            text: text.into(),
            rest: reader.rest.into(),
        });
    }
    reader.finish().map_err(|cause| Error::Range {
        text: text.into(),
        cause: cause.to_string(),
    })
}

/// The length of the element, or of the one literal character, that `layout` starts with.
fn element_length(layout: &str) -> usize {
    let fits = |element: &&str| {
        layout.strip_prefix(element).is_some_and(|after| match *element {
            "Jan" | "Mon" => !after.starts_with(|c: char| c.is_ascii_lowercase()),
            "_2" => !after.starts_with("006"),
            _ => true,
        })
    };
    let element = ELEMENTS.into_iter().find(fits).map(str::len);
    element
        .or_else(|| fraction_length(layout))
        .unwrap_or_else(|| layout.ceil_char_boundary(1))
}

/// The length of a leading `.000` or `,999`.
fn fraction_length(layout: &str) -> Option<usize> {
    let digits = layout.strip_prefix(['.', ','])?;
    let after = digits.trim_start_matches(digits.chars().next().filter(|c| matches!(c, '0' | '9'))?);
    (!after.starts_with(|c: char| c.is_ascii_digit())).then_some(layout.len() - after.len())
}

impl Reader<'_> {
    fn read(&mut self, element: &str, layout_after: &str) -> Option<()> {
        let width = element.len();
        match element {
            "January" => self.month = Some(self.name(&MONTHS, usize::MAX)?),
            "Jan" => self.month = Some(self.name(&MONTHS, 3)?),
            "Monday" => drop(self.name(&WEEKDAYS, usize::MAX)?),
            "Mon" => drop(self.name(&WEEKDAYS, 3)?),
            "2006" => self.year = self.number(4, 4)?,
            "06" => {
                self.year = self
                    .number(2, 2)
                    .map(|year| year + if year >= 69 { 1900 } else { 2000 })?
            }
            "01" | "1" => self.month = Some(self.number(width, 2)?),
            "02" | "2" => self.day = Some(self.number(width, 2)?),
            "_2" => self.day = Some(self.skip_spaces().number(1, 2)?),
            "002" => self.day_of_year = Some(self.number(3, 3)?),
            "__2" => self.day_of_year = Some(self.skip_spaces().number(1, 3)?),
            "15" => self.hour = self.number(1, 2)?,
            "03" | "3" => self.hour = self.number(width, 2).filter(|hour| *hour <= 12)?,
            "04" | "4" => self.minute = self.number(width, 2)?,
            "05" | "5" => {
                self.second = self.number(width, 2)?;
                // Seconds may have a fraction even if the layout shows none.
                if fraction_length(layout_after).is_none() {
                    self.fraction();
                }
            }
            "PM" => self.is_afternoon = Some(self.either("PM", "AM")?),
            "pm" => self.is_afternoon = Some(self.either("pm", "am")?),
            "MST" => self.zone_name()?,
            " " if self.rest.is_empty() || self.rest.starts_with(' ') => {
                if !layout_after.starts_with(' ') {
                    self.skip_spaces();
                }
            }
            _ if width == 1 || !element.is_ascii() => self.eat(element)?,
            _ if element.starts_with(['Z', '-']) => self.offset(element)?,
            _ => (self.fraction() == width || element.ends_with('9')).then_some(())?,
        }
        Some(())
    }

    fn eat(&mut self, prefix: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(prefix)?;
        Some(())
    }

    fn either(&mut self, yes: &str, no: &str) -> Option<bool> {
        self.eat(yes).map(|()| true).or_else(|| self.eat(no).map(|()| false))
    }

    fn skip_spaces(&mut self) -> &mut Self {
        self.rest = self.rest.trim_start_matches(' ');
        self
    }

    fn number(&mut self, min_digits: usize, max_digits: usize) -> Option<i32> {
        let (digits, after) = self.rest.split_at(
            self.rest
                .bytes()
                .take(max_digits)
                .take_while(u8::is_ascii_digit)
                .count(),
        );
        self.rest = after;
        if digits.len() < min_digits {
            return None;
        }
        digits.parse().ok()
    }

    /// The position, from 1, of the name whose first `length` letters come next, in any case.
    fn name(&mut self, names: &[&str], length: usize) -> Option<i32> {
        names.iter().zip(1..).find_map(|(name, position)| {
            let name = name.get(..length).unwrap_or(name);
            let (found, after) = self.rest.split_at_checked(name.len())?;
            found.eq_ignore_ascii_case(name).then(|| self.rest = after)?;
            Some(position)
        })
    }

    /// Reads a fraction of a second if there is one, and gives its length.
    fn fraction(&mut self) -> usize {
        let Some(rest) = self.rest.strip_prefix(['.', ',']) else {
            return 0;
        };
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        if digits.is_empty() {
            return 0;
        }
        let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(9);
        self.nanos = padded.fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'));
        self.rest = after;
        digits.len() + 1
    }

    fn offset(&mut self, element: &str) -> Option<()> {
        if element.starts_with('Z') && self.eat("Z").is_some() {
            return Some(());
        }
        let sign = if self.either("+", "-")? { 1 } else { -1 };
        let pairs = element.bytes().filter(u8::is_ascii_digit).count() / 2;
        self.offset_seconds = 0;
        for (unit, limit) in [(3600, 24), (60, 60), (1, 60)].into_iter().take(pairs) {
            if unit < 3600 && element.contains(':') {
                self.eat(":")?;
            }
            self.offset_seconds += sign * unit * self.number(2, 2).filter(|amount| *amount <= limit)?;
        }
        Some(())
    }

    /// Skips `CEST`, `GMT+3` or `-03`.
    fn zone_name(&mut self) -> Option<()> {
        let (name, after) = self
            .rest
            .split_at(self.rest.bytes().take_while(u8::is_ascii_uppercase).count());
        self.rest = after;
        if matches!(name, "" | "GMT") && self.either("+", "-").is_some() {
            return self.number(1, 4).map(drop);
        }
        (3..=5).contains(&name.len()).then_some(())
    }

    /// Every field has at most four digits, and those cast to `i8` at most two.
    fn finish(self) -> Result<Time, jiff::Error> {
        let mut date = Date::new(
            self.year as i16,
            self.month.unwrap_or(1) as i8,
            self.day.unwrap_or(1) as i8,
        )?;
        if let Some(day) = self.day_of_year {
            date = date.with().day_of_year(day as i16).build()?;
        }
        let hour = match self.is_afternoon {
            Some(true) if self.hour < 12 => self.hour + 12,
            Some(false) if self.hour == 12 => 0,
            _ => self.hour,
        };
        let clock = jiff::civil::Time::new(hour as i8, self.minute as i8, self.second as i8, self.nanos)?;
        let offset = Offset::from_seconds(self.offset_seconds)?;
        // X.509 writes "never" as the last second of 9999, a day past the last timestamp.
        let instant = offset
            .to_timestamp(DateTime::from_parts(date, clock))
            .unwrap_or(jiff::Timestamp::MAX);
        Ok(Time { instant, offset })
    }
}
