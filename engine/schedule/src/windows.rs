//! The weekly spans in which a job may change its cluster.

use std::fmt;

use chrono::{DateTime, Datelike, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use kastellan_input::week::Window;
use serde::{Deserialize, Serialize};

use crate::{ScheduleError, parse_timezone, zone};

/// With no windows it is always open. A window opens and closes when the zone's clocks first reach its times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Windows {
    zone: Tz,
    windows: Vec<Window>,
}

#[derive(Serialize, Deserialize)]
struct Written {
    timezone: String,
    windows: Vec<String>,
}

impl From<Windows> for Written {
    fn from(from: Windows) -> Self {
        Self {
            timezone: from.zone.to_string(),
            windows: from.windows.iter().map(Window::to_string).collect(),
        }
    }
}

impl TryFrom<Written> for Windows {
    type Error = ScheduleError;

    fn try_from(written: Written) -> Result<Self, ScheduleError> {
        Self::parse(&written.windows, parse_timezone(&written.timezone)?)
    }
}

impl Windows {
    pub fn parse(windows: &[String], zone: Tz) -> Result<Self, ScheduleError> {
        let parse = |text: &String| text.parse::<Window>().map_err(|error| ScheduleError(error.0));
        Ok(Self { zone, windows: windows.iter().map(parse).collect::<Result<_, _>>()? })
    }

    pub fn timezone(&self) -> Tz {
        self.zone
    }

    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    pub fn is_open(&self, at: DateTime<Utc>) -> bool {
        self.is_empty() || self.spans(at, 0).any(|(opens, closes)| opens <= at && at < closes)
    }

    /// `at` itself if it is open then.
    pub fn next_open(&self, at: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let opens = self.spans(at, 15).filter(|&(_, closes)| at < closes).map(|(opens, _)| opens.max(at));
        if self.is_empty() { Some(at) } else { opens.min() }
    }

    /// `None` if it is closed, or never closes.
    pub fn closes_at(&self, at: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let mut spans: Vec<_> = self.spans(at, 9).collect();
        spans.sort();
        let closes = spans
            .into_iter()
            .fold(at, |until, (opens, closes)| if opens <= until { until.max(closes) } else { until });
        (at < closes && closes - at <= TimeDelta::days(8)).then_some(closes)
    }

    /// The openings from the day before `at` to some days after it.
    fn spans(
        &self,
        at: DateTime<Utc>,
        days_ahead: i64,
    ) -> impl Iterator<Item = (DateTime<Utc>, DateTime<Utc>)> {
        let today = at.with_timezone(&self.zone).date_naive();
        let dates = (-1..=days_ahead).filter_map(move |days| today.checked_add_signed(TimeDelta::days(days)));
        let openings = dates.flat_map(|date| self.windows.iter().map(move |window| (date, window)));
        openings.filter_map(|(date, window)| {
            let (opens_secs, closes_secs) = window.on(date.weekday().num_days_from_monday() as usize)?;
            let reached = |secs: u32| {
                let local = date.and_time(NaiveTime::MIN).checked_add_signed(TimeDelta::seconds(secs.into()));
                zone::reached(self.zone, local?)
            };
            Some((reached(opens_secs)?, reached(closes_secs)?)).filter(|(opens, closes)| opens < closes)
        })
    }
}

impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts: Vec<String> = self.windows.iter().map(Window::to_string).collect();
        if texts.is_empty() { f.write_str("always") } else { write!(f, "{} {}", texts.join("; "), self.zone) }
    }
}
