//! Time zones, and the nights on which their clocks change.

use chrono::{DateTime, NaiveDateTime, TimeDelta, TimeZone, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

use crate::ScheduleError;

pub fn parse_timezone(name: &str) -> Result<Tz, ScheduleError> {
    let name = name.trim();
    TZ_VARIANTS
        .iter()
        .copied()
        .find(|zone| zone.name().eq_ignore_ascii_case(&name.replace(' ', "_")))
        .ok_or_else(|| {
            let close = kastellan_input::suggest(name, TZ_VARIANTS.iter().map(|zone| zone.name()));
            let hint = close.map_or("give a name such as Europe/Berlin or UTC".to_owned(), |close| {
                format!("did you mean {close}?")
            });
            ScheduleError(format!("{name:?} is not a time zone; {hint}"))
        })
}

/// The first instant at which the zone's clocks show `local` or have jumped past it.
pub(crate) fn reached(zone: Tz, local: NaiveDateTime) -> Option<DateTime<Utc>> {
    const LONGEST_JUMP_MINUTES: i64 = 25 * 60;
    let minute = local - TimeDelta::seconds(chrono::Timelike::second(&local).into());
    let later = (1..=LONGEST_JUMP_MINUTES)
        .filter_map(|minutes| minute.checked_add_signed(TimeDelta::minutes(minutes)));
    std::iter::once(local)
        .chain(later)
        .find_map(|local| zone.from_local_datetime(&local).earliest())
        .map(|at| at.to_utc())
}

/// A one-off start: RFC 3339, or a date and a time on the zone's clocks, such as `2030-01-31 02:00`.
pub fn parse_start(text: &str, zone: Tz) -> Result<DateTime<Utc>, ScheduleError> {
    let written = text.trim().to_uppercase().replacen(' ', "T", 1);
    let with_offset =
        ["%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z"].map(|form| DateTime::parse_from_str(&written, form));
    let local =
        ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"].map(|form| NaiveDateTime::parse_from_str(&written, form));
    let exact = with_offset.into_iter().flatten().map(|at| at.to_utc());
    exact.chain(local.into_iter().flatten().filter_map(|local| reached(zone, local))).next().ok_or_else(
        || {
            ScheduleError(format!(
                "{text:?} is not a date and a time, such as 2030-01-31 02:00 or 2030-01-31T02:00:00Z"
            ))
        },
    )
}
