//! Schedules and windows, in a named time zone.

mod crontab;
mod schedule;
mod windows;
mod zone;

pub use schedule::Schedule;
pub use windows::Windows;
pub use zone::{parse_start, parse_timezone};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ScheduleError(String);
