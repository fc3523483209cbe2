use std::str::FromStr;

use chrono::DateTime;
use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, Seconds};
use jiff::Timestamp;

/// A cron schedule, or a nickname such as `@daily`, in UTC. A sixth field is the year, and of seven the first is the
/// second.
#[derive(Clone, Debug)]
pub struct Schedule(Cron);

impl Schedule {
    /// Reads a schedule that may have only the five usual fields.
    pub fn standard(text: &str) -> Result<Self, CronError> {
        Self::read(text, Seconds::Disallowed)
    }

    fn read(text: &str, seconds: Seconds) -> Result<Self, CronError> {
        CronParser::builder()
            .seconds(seconds)
            .sloppy_ranges(true)
            .build()
            .parse(text)
            .map(Self)
    }

    /// The first time due that is later than `time`, if there ever is one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self
            .0
            .find_next_occurrence(&DateTime::from_timestamp(time.as_second(), 0)?, false)
            .ok()?;
        Timestamp::from_second(next.timestamp()).ok()
    }
}

impl FromStr for Schedule {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        // The parser would take the first of six fields for the second.
        let second = if text.split_whitespace().count() == 6 { "0 " } else { "" };
        Self::read(&format!("{second}{text}"), Seconds::Optional)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_next_time_that_is_due() {
        let after = |text: &str| {
            text.parse::<Schedule>()
                .unwrap()
                .after("2026-03-01T10:05:00.5Z".parse().unwrap())
        };
        assert_eq!(after("*/5 * * * *").unwrap().to_string(), "2026-03-01T10:10:00Z");
        assert_eq!(after("@daily").unwrap().to_string(), "2026-03-02T00:00:00Z");
        assert_eq!(after("30 3 * * * *").unwrap().to_string(), "2026-03-02T03:30:00Z");
        assert_eq!(after("0 0 1 JAN * 2028").unwrap().to_string(), "2028-01-01T00:00:00Z");
        assert_eq!(after("15 6 10 * * * *").unwrap().to_string(), "2026-03-01T10:06:15Z");
        assert_eq!(after("* * * * * 2020"), None);
        assert!(Schedule::standard("* * * * * *").is_err());
    }
}
