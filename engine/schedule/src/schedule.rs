//! When a job starts.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, MappedLocalTime, Offset, SubsecRound, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use cron::TimeUnitSpec;

use crate::{ScheduleError, crontab, zone};

/// Five fields have crontab's meaning, and six or seven Quartz's.
///
/// A fixed time fires once on the nights when clocks change: as they jump past it, or the first time that they
/// show it. A schedule for every hour follows real time instead.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    text: String,
    /// Matched against the wall clock, as if that were UTC.
    any_of: Vec<cron::Schedule>,
}

impl FromStr for Schedule {
    type Err = ScheduleError;

    fn from_str(text: &str) -> Result<Self, ScheduleError> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let refuse = |cause: String| ScheduleError(format!("{text:?} is not a schedule: {cause}"));
        let parse = |quartz: &String| {
            // The crate's message draws the rewritten expression first, and ends with the cause.
            let cause = |error: cron::error::Error| {
                let cause = error.to_string().lines().skip(2).collect::<Vec<_>>().join(" ");
                if cause.trim().is_empty() { "a field cannot be read".to_owned() } else { cause }
            };
            cron::Schedule::from_str(quartz.trim()).map_err(cause)
        };
        let any_of: Vec<_> =
            crontab::to_quartz(&text).and_then(|all| all.iter().map(parse).collect()).map_err(refuse)?;
        if any_of.iter().all(|part| part.after(&DateTime::UNIX_EPOCH).next().is_none()) {
            return Err(refuse("no date matches it".to_owned()));
        }
        Ok(Self { text, any_of })
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Schedule {
    pub fn next_after(&self, after: DateTime<Utc>, zone: Tz) -> Option<DateTime<Utc>> {
        self.any_of.iter().filter_map(|part| next_after(part, after.trunc_subsecs(0), zone)).min()
    }

    /// The last start that is later than `after` and not later than `until`.
    pub fn last_in(&self, after: DateTime<Utc>, until: DateTime<Utc>, zone: Tz) -> Option<DateTime<Utc>> {
        let next = |after| self.next_after(after, zone).filter(|&at| at <= until);
        // By halving, so that a long downtime costs little. No start is later than `bound`.
        let (mut found, mut bound) = (next(after)?, until);
        while let Some(following) = next(found) {
            let middle = following + (bound - following) / 2;
            match next(middle) {
                Some(later) => found = later,
                None => (found, bound) = (following, middle),
            }
        }
        Some(found)
    }
}

fn next_after(part: &cron::Schedule, after: DateTime<Utc>, zone: Tz) -> Option<DateTime<Utc>> {
    // If clocks are about to go back, an earlier time on the wall is still to come.
    let offset = |at: DateTime<Utc>| zone.offset_from_utc_datetime(&at.naive_utc()).fix().local_minus_utc();
    let wall = after + TimeDelta::seconds(offset(after).min(offset(after + TimeDelta::hours(3))).into());
    let hourly = part.hours().is_all();
    let mut repeat = None;
    for local in part.after(&wall).map(|local| local.naive_utc()) {
        let first = match zone.from_local_datetime(&local) {
            MappedLocalTime::Single(at) => at.to_utc(),
            MappedLocalTime::Ambiguous(first, second) => {
                repeat = repeat.or((hourly && second > after).then(|| second.to_utc()));
                first.to_utc()
            }
            MappedLocalTime::None if hourly => continue,
            MappedLocalTime::None => zone::reached(zone, local)?,
        };
        if first > after {
            return Some(repeat.map_or(first, |repeat| first.min(repeat)));
        }
    }
    repeat
}
