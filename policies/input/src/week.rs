//! Weekly spans of local time, as a job's windows and a throttle's schedule are written.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::InputError;

pub const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY_SECS: u32 = 86_400;
/// 1 January 1970 was a Thursday.
const FIRST_DAY: u64 = 3;

/// `Mon-Fri 02:00-05:00`, `Sat,Sun` or `22:00-06:00`. Its days are those on which it opens.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Window {
    text: String,
    days: [bool; 7],
    opens_secs: u32,
    closes_secs: u32,
}

impl Window {
    /// When it opens on a day that is counted from Monday, and when it then closes, in seconds from that midnight.
    pub fn on(&self, day: usize) -> Option<(u32, u32)> {
        self.days[day % 7].then_some((self.opens_secs, self.closes_secs))
    }

    /// Whether it is open when a local clock shows this many seconds since 1970.
    pub fn contains(&self, local_secs: u64) -> bool {
        let day_secs = u64::from(DAY_SECS);
        let since_opening = local_secs % (7 * day_secs) + 7 * day_secs - u64::from(self.opens_secs);
        self.on((since_opening / day_secs + FIRST_DAY) as usize)
            .is_some_and(|(opens, closes)| since_opening % day_secs < u64::from(closes - opens))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let words = text.replace(['–', '—'], "-").split_whitespace().collect::<Vec<_>>().join(" ");
        let text = words.replace(" -", "-").replace("- ", "-");
        let (days, times) = text.split_at(text.find(|it: char| it.is_ascii_digit()).unwrap_or(text.len()));
        let (opens_secs, closes_secs) = match times.split_once('-') {
            Some((opens, closes)) => (parse_time(opens)?, parse_time(closes)?),
            None if times.is_empty() && !days.is_empty() => (0, DAY_SECS),
            None => return Err("it needs two times".to_owned()),
        };
        if opens_secs == closes_secs || opens_secs == DAY_SECS {
            return Err("it closes as it opens; for a whole day write 00:00-24:00".to_owned());
        }
        let closes_secs = if closes_secs < opens_secs { closes_secs + DAY_SECS } else { closes_secs };
        Ok(Self { days: parse_days(days.trim())?, opens_secs, closes_secs, text })
    }
}

/// Counted from Monday.
pub fn day_named(word: &str) -> Option<usize> {
    DAYS.iter().position(|day| word.len() >= 3 && day.starts_with(&word.to_lowercase()))
}

fn parse_days(text: &str) -> Result<[bool; 7], String> {
    let day = |word: &str| day_named(word).ok_or_else(|| format!("{word} is not a day"));
    let mut days = [text.is_empty(); 7];
    for item in text.split([',', ' ']).filter(|item| !item.is_empty()) {
        let (first, last) = match (item.to_lowercase().as_str(), item.split_once('-')) {
            ("daily" | "*", _) => (0, 6),
            (_, Some((first, last))) => (day(first)?, day(last)?),
            (_, None) => (day(item)?, day(item)?),
        };
        (first..=if last < first { last + 7 } else { last }).for_each(|day| days[day % 7] = true);
    }
    if days.contains(&true) { Ok(days) } else { Err("it names no day".to_owned()) }
}

fn parse_time(text: &str) -> Result<u32, String> {
    let parts: Option<Vec<u32>> = text.split(':').map(|part| part.parse().ok()).collect();
    match parts.as_deref() {
        Some(&[24, 0] | &[24, 0, 0]) => Ok(DAY_SECS),
        Some(&[hour @ 0..24, minute @ 0..60]) => Ok(hour * 3_600 + minute * 60),
        Some(&[hour @ 0..24, minute @ 0..60, second @ 0..60]) => Ok(hour * 3_600 + minute * 60 + second),
        _ => Err(format!("{text} is not a time from 00:00 to 24:00")),
    }
}

impl FromStr for Window {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        Self::parse(text).map_err(|cause| {
            InputError(format!("{text:?} is not a window like \"Mon-Fri 02:00-05:00\": {cause}"))
        })
    }
}

impl TryFrom<String> for Window {
    type Error = InputError;

    fn try_from(text: String) -> Result<Self, InputError> {
        text.parse()
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Window {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Window".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "examples": ["Mon-Fri 09:00-18:00"]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_on_which_it_opens() {
        let window: Window = "Fri, Sun-Mon 22:00-06:00".parse().unwrap();
        let at = |day: u64, hour: u64| window.contains((day + 4) * 86_400 + hour * 3600);
        assert_eq!([at(4, 5), at(4, 22), at(5, 5), at(5, 6), at(5, 23)], [false, true, true, false, false]);
        assert_eq!([at(6, 23), at(0, 23), at(1, 0), at(1, 23)], [true, true, true, false]);
    }

    #[test]
    fn what_could_never_be_open_is_refused() {
        for text in ["", ",", ", 01:00-02:00", "Mo 01:00-02:00", "9-17", "01:60-02:00", "02:00-02:00"] {
            assert!(text.parse::<Window>().is_err(), "{text:?}");
        }
    }
}
