//! Functions on times, which are RFC 3339 strings, and durations, which are Go's.

use jiff::Timestamp;
use pintle_builtins::time::{RFC_3339, Time};
use pintle_value::Value;
use pintle_value::duration::Duration;

use super::types::*;
use super::{Arguments, Function};
use crate::Error;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("time_add", &[STRING, STRING], STRING, |args| {
        args.check(time(args, 0)?.checked_add(duration(args, 1)?).ok_or("the time is out of range")).map(show)
    })
    .doc("The time plus the duration, at the same UTC offset.")
    .example("time_add('2030-05-01T23:00:00+02:00', '90m')", r#""2030-05-02T00:30:00+02:00""#),
    Function::new("time_after", &[STRING, STRING], BOOLEAN, |args| Ok((instant(args, 0)? > instant(args, 1)?).into()))
        .doc("Whether the first time is after the second.")
        .example("time_after('2030-05-01T10:00:00-02:00', '2030-05-01T11:00:00Z')", "true"),
    Function::new("time_before", &[STRING, STRING], BOOLEAN, |args| Ok((instant(args, 0)? < instant(args, 1)?).into()))
        .doc("Whether the first time is before the second.")
        .example("time_before('2030-05-01T10:00:00Z', '2030-05-01T10:00:00Z')", "false"),
    Function::new("time_between", &[STRING, STRING, STRING], BOOLEAN, |args| {
let time = instant(args, 0)?;
let start = instant(args, 1)?;
let end = instant(args, 2)?;
        Ok((start < time && time < end).into())
    })
    .doc("Whether the first time is after the second and before the third.")
    .example("time_between('2030-05-02T00:00:00Z', '2030-05-01T00:00:00Z', '2030-05-03T00:00:00Z')", "true"),
    Function::new("time_diff", &[STRING, STRING], STRING, |args| Ok(show(time(args, 1)?.since(time(args, 0)?))))
        .doc("The duration from the first time to the second.")
        .example("time_diff('2030-05-01T10:00:00Z', '2030-05-01T08:30:00Z')", r#""-1h30m0s""#),
    Function::new("time_now", &[], STRING, |args| Ok(show(now(args))))
        .doc("The current time, in UTC.")
        .example("time_now()", r#""2030-05-01T12:00:00Z""#),
    Function::new("time_now_utc", &[], STRING, |args| Ok(show(now(args))))
        .doc("The same as `time_now`.")
        .example("time_now_utc()", r#""2030-05-01T12:00:00Z""#),
    Function::new("time_parse", &[STRING, STRING], STRING, time_parse)
        .doc("The second string, read by a Go layout, as RFC 3339. A layout that is a number stands for Unix seconds.")
        .example("time_parse('2 Jan 2006', '1 May 2030')", r#""2030-05-01T00:00:00Z""#),
    Function::new("time_since", &[STRING, STRING, STRING], STRING, time_since)
        .doc("The duration from the second argument to the third, both read by a Go layout. An empty layout is RFC 3339, and an empty end is now.")
        .example("time_since('', '2030-04-30T12:00:00Z', '')", r#""24h0m0s""#),
    Function::new("time_to_cron", &[STRING], STRING, |args| Ok(time(args, 0)?.to_cron().into()))
        .doc("The cron schedule of the time's minute, hour, day, month and weekday.")
        .example("time_to_cron('2030-05-01T12:45:00Z')", r#""45 12 1 5 3""#),
    Function::new("time_truncate", &[STRING, STRING], STRING, |args| Ok(show(time(args, 0)?.truncate(duration(args, 1)?))))
        .doc("The time rounded down to a multiple of the duration.")
        .example("time_truncate('2030-05-01T13:45:00Z', '6h')", r#""2030-05-01T12:00:00Z""#),
    Function::new("time_utc", &[STRING], STRING, |args| Ok(show(Time::utc(instant(args, 0)?))))
        .doc("The same instant in UTC.")
        .example("time_utc('2030-05-01T01:00:00+02:00')", r#""2030-04-30T23:00:00Z""#),
];

fn time(args: &Arguments, position: usize) -> Result<Time, Error> {
    args.check(args.text(position).parse())
}

fn instant(args: &Arguments, position: usize) -> Result<Timestamp, Error> {
    time(args, position).map(Time::timestamp)
}

fn duration(args: &Arguments, position: usize) -> Result<Duration, Error> {
    args.check(args.text(position).parse())
}

fn now(args: &Arguments) -> Time {
    Time::utc(args.interpreter.environment.now())
}

fn show(value: impl ToString) -> Value {
    value.to_string().into()
}

fn time_parse(args: &Arguments) -> Result<Value, Error> {
    let layout = args.text(0);
    let text = args.text(1);
    if layout.parse::<i64>().is_ok() {
        let seconds = args.check(text.parse())?;
        return Ok(show(Time::utc(args.check(Timestamp::from_second(seconds))?)));
    }
    args.check(Time::parse(layout, text)).map(show)
}

fn time_since(args: &Arguments) -> Result<Value, Error> {
    let layout = Some(args.text(0))
        .filter(|layout| !layout.is_empty())
        .unwrap_or(RFC_3339);
    let read = |position| args.check(Time::parse(layout, args.text(position)));
    let end = if args.text(2).is_empty() { now(args) } else { read(2)? };
    Ok(show(end.since(read(1)?)))
}
