//! The annotations by which a policy, a source or a workload paces restarts.

use jiff::SignedDuration;
use jiff::tz::TimeZone;
use pintle_value::Value;

use super::window::Window;
use crate::{Error, Id};

const PREFIX: &str = "restart.kyverno.io/";
const MAX_CONCURRENT: &str = "restart.kyverno.io/max-concurrent";
const TIMEOUT: &str = "restart.kyverno.io/timeout";
const SETTLE: &str = "restart.kyverno.io/settle";
const WINDOW: &str = "restart.kyverno.io/window";
const WINDOW_DURATION: &str = "restart.kyverno.io/window-duration";
const TIME_ZONE: &str = "restart.kyverno.io/time-zone";
const KEYS: [&str; 6] = [MAX_CONCURRENT, TIMEOUT, SETTLE, WINDOW, WINDOW_DURATION, TIME_ZONE];

/// A Deployment's own default for `progressDeadlineSeconds`.
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
const DEFAULT_WINDOW_DURATION: SignedDuration = SignedDuration::from_hours(1);

/// The pacing that the policy, the sources and the workload of one restart ask for. All of it applies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pace {
    /// Each policy or source whose restarts are counted together, with how many of them may be under way.
    pub(super) limits: Vec<(Id, usize)>,
    timeout: Option<SignedDuration>,
    pub(super) settle: SignedDuration,
    pub(super) windows: Vec<Window>,
}

impl Pace {
    /// Adds what the annotations of `owner` ask for. A limit among them counts the restarts that `group` causes.
    pub(crate) fn read(&mut self, owner: &Id, annotations: &Value, group: &Id) -> Result<(), Error> {
        self.add(annotations, group)
            .map_err(|error| Error::Annotation(format!("on {owner}, {error}")))
    }

    /// How long a restarted workload may take to become available.
    pub(super) fn timeout(&self) -> SignedDuration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    fn add(&mut self, annotations: &Value, group: &Id) -> Result<(), String> {
        // A misspelt key would silently restart everything at once.
        let mut keys = annotations.entries().map(|(key, _)| key.as_str());
        if let Some(key) = keys.find(|key| key.starts_with(PREFIX) && !KEYS.contains(key)) {
            return Err(format!(
                "{key} is none of {}",
                KEYS.map(|key| key.trim_start_matches(PREFIX)).join(", ")
            ));
        }
        let count = |text: &str| {
            text.parse()
                .ok()
                .filter(|count| *count > 0)
                .ok_or("use a whole number from 1 up")
        };
        if let Some(limit) = parse(annotations, MAX_CONCURRENT, count)? {
            self.limits.push((group.clone(), limit));
        }
        self.timeout = self.timeout.max(duration(annotations, TIMEOUT)?);
        self.settle = self.settle.max(duration(annotations, SETTLE)?.unwrap_or_default());
        let zone = parse(annotations, TIME_ZONE, TimeZone::get)?.unwrap_or(TimeZone::UTC);
        let duration = duration(annotations, WINDOW_DURATION)?.unwrap_or(DEFAULT_WINDOW_DURATION);
        if let Some(schedule) = parse(annotations, WINDOW, str::parse)? {
            self.windows.push(Window {
                schedule,
                duration,
                zone,
            });
        }
        Ok(())
    }
}

/// Reads an annotation such as `1h30m`.
pub(crate) fn duration(annotations: &Value, key: &str) -> Result<Option<SignedDuration>, String> {
    parse(annotations, key, |text| {
        match text.parse::<pintle_value::duration::Duration>() {
            Ok(duration) if duration.nanos() >= 0 => Ok(SignedDuration::from_nanos(duration.nanos())),
            Ok(_) => Err("a duration cannot be negative".to_owned()),
            Err(error) => Err(error.to_string()),
        }
    })
}

fn parse<T, E: std::fmt::Display>(
    annotations: &Value,
    key: &str,
    read: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    let Some(value) = annotations.get(key) else {
        return Ok(None);
    };
    read(value.text().trim())
        .map(Some)
        .map_err(|error| format!("{key} is {value}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_names_the_object_the_key_and_the_value() {
        let id = Id::new("v1", "Secret", "shop", "db");
        let fault = |key: &str, value: &str| {
            Pace::default()
                .read(&id, &Value::object([(format!("{PREFIX}{key}"), value)]), &id)
                .unwrap_err()
                .to_string()
        };
        assert_eq!(
            fault("max-concurrent", "0"),
            "bad annotation: on Secret shop/db, restart.kyverno.io/max-concurrent is \"0\": use a whole number from 1 up"
        );
        assert!(fault("settle", "30").contains("each number needs one of the units"));
        assert!(fault("timeout", "-1s").contains("cannot be negative"));
        assert!(fault("window", "nightly").contains("window is \"nightly\""));
        assert!(fault("time-zone", "Mars/Olympus").contains("time-zone is \"Mars/Olympus\""));
        assert!(fault("setle", "30s").contains("is none of max-concurrent, timeout, settle"));
    }
}
