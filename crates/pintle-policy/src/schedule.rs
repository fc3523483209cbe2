use std::str::FromStr;

use chrono::DateTime;
use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, Seconds};
use jiff::Timestamp;

/// A cron schedule of five fields, or a nickname such as `@daily`, in UTC.
#[derive(Clone, Debug)]
pub struct Schedule(Cron);

impl Schedule {
    /// The first time due that is later than `time`, if there ever is one.
    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.0.find_next_occurrence(&DateTime::from_timestamp(time.as_second(), 0)?, false).ok()?;
        Timestamp::from_second(next.timestamp()).ok()
    }
}

impl FromStr for Schedule {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build().parse(text).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_next_whole_minute_that_is_due() {
        let after = |text: &str| text.parse::<Schedule>().unwrap().after("2026-03-01T10:05:00.5Z".parse().unwrap());
        assert_eq!(after("*/5 * * * *").unwrap().to_string(), "2026-03-01T10:10:00Z");
        assert_eq!(after("@daily").unwrap().to_string(), "2026-03-02T00:00:00Z");
        assert!("* * * * * *".parse::<Schedule>().is_err());
    }
}
