//! Sizes, rates and durations. The usual crates guess at `50M`, and read `50Mb/s` as bytes; these refuse both.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::InputError;
use crate::lenient::shown;

/// `1.5GB`, `512 MiB` or `1048576`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub u64);

/// In bytes a second: `50MB/s`, `50 MiB/s` or `52428800`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rate(pub u64);

/// `200ms`, `1h30m` or `7d`, in whole milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub Duration);

/// A percentage as it is shown to people.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Percent(pub f64);

/// Kafka's tools and configs count in bytes, so a large number needs no unit. A smaller one than this has more
/// likely lost its `MB` or `kB`, and would stall a copy or empty a log.
const SMALLEST_WITHOUT_UNIT: u64 = 100_000;

/// No value is written this long, and an error quotes the text.
const LONGEST_TEXT: usize = 100;

const PREFIXES: [char; 5] = ['k', 'm', 'g', 't', 'p'];

const TIME_UNITS: [(u64, &[&str]); 6] = [
    (604_800_000, &["w", "week", "weeks"]),
    (86_400_000, &["d", "day", "days"]),
    (3_600_000, &["h", "hr", "hrs", "hour", "hours"]),
    (60_000, &["m", "min", "mins", "minute", "minutes"]),
    (1_000, &["s", "sec", "secs", "second", "seconds"]),
    (1, &["ms", "millis", "millisecond", "milliseconds"]),
];

/// Splits off the leading number.
fn split(text: &str) -> Result<(&str, &str), String> {
    let (number, rest) = text
        .split_at(text.find(|it: char| !it.is_ascii_digit() && !".,_".contains(it)).unwrap_or(text.len()));
    match number {
        _ if text.starts_with('-') => Err("it is negative".to_owned()),
        _ if number.contains(',') => {
            Err("a comma is ambiguous; write a point for decimals, and nothing between thousands".into())
        }
        _ if !number.contains(|it: char| it.is_ascii_digit()) => Err("a number is missing".to_owned()),
        _ => Ok((number, rest.trim_start())),
    }
}

fn scale(number: &str, unit: u64) -> Result<u64, String> {
    let number = number.replace('_', "");
    let scaled = match number.parse::<u64>() {
        Ok(whole) => whole.checked_mul(unit),
        Err(_) => {
            let scaled =
                number.parse::<f64>().map_err(|_| format!("{number} is not a number"))? * unit as f64;
            // Rounded to 0, it could mean no limit, or no wait.
            if (unit == 1 || scaled < 1.0) && scaled.fract() != 0.0 {
                return Err("it has a fraction of its smallest unit".to_owned());
            }
            Some(scaled.round() as u64)
        }
    };
    // Kafka's own numbers are signed.
    scaled.filter(|&scaled| i64::try_from(scaled).is_ok()).ok_or_else(|| "it is too large".to_owned())
}

fn parse_size(text: &str) -> Result<u64, String> {
    parse_bytes(text, "")
}

/// `per` follows the unit in advice.
fn parse_bytes(text: &str, per: &str) -> Result<u64, String> {
    let (number, unit) = split(text)?;
    let lower = unit.to_lowercase();
    let is_small = |number: f64| number > 0.0 && number < SMALLEST_WITHOUT_UNIT as f64;
    if unit.is_empty() && number.replace('_', "").parse().is_ok_and(is_small) {
        return Err(format!(
            "it has no unit; write {number}MB{per}, {number}kB{per} or, if you mean it, {number}B{per}"
        ));
    }
    if ["", "b", "byte", "bytes"].contains(&lower.as_str()) {
        return scale(number, 1);
    }
    let unknown = || format!("{unit} is not a unit; use B, kB, MB, GB, TB, or KiB, MiB, GiB, TiB");
    let power = PREFIXES.iter().position(|&prefix| lower.starts_with(prefix)).ok_or_else(unknown)?;
    let prefix = PREFIXES[power].to_ascii_uppercase();
    let capital_then_small_b = unit.starts_with(prefix) && unit.ends_with('b');
    match &lower[1..] {
        "" => Err(format!(
            "{unit} is ambiguous; write {prefix}B (powers of 1000) or {prefix}iB (powers of 1024)"
        )),
        "bit" | "bits" | "ibit" => Err(format!("{unit} counts bits; give bytes, as {prefix}B or {prefix}iB")),
        "b" | "ib" if capital_then_small_b => {
            Err(format!("{unit} is ambiguous, as it may mean bits; write {prefix}B or {prefix}iB"))
        }
        "b" => scale(number, 1000_u64.pow(power as u32 + 1)),
        "ib" | "i" => scale(number, 1024_u64.pow(power as u32 + 1)),
        _ => Err(unknown()),
    }
}

fn parse_rate(text: &str) -> Result<u64, String> {
    if text.ends_with("bps") {
        return Err("bps is ambiguous, as it usually means bits; write MB/s or MiB/s".to_owned());
    }
    match text.split_once('/') {
        None => parse_bytes(text.strip_suffix("ps").unwrap_or(text), "/s"),
        Some((size, per)) if ["s", "sec", "second"].contains(&per.trim().to_lowercase().as_str()) => {
            parse_bytes(size.trim_end(), "/s")
        }
        Some((_, per)) => Err(format!("a rate is per second, not per {}", per.trim())),
    }
}

fn parse_span(text: &str) -> Result<Duration, String> {
    let (mut rest, mut ms) = (text, 0_u64);
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    loop {
        let (number, after) = split(rest)?;
        let (unit, after) = after.split_at(after.find(|it: char| !it.is_alphabetic()).unwrap_or(after.len()));
        let lower = unit.to_lowercase();
        let known = TIME_UNITS.iter().find(|(_, names)| names.contains(&lower.as_str()));
        let &(unit_ms, _) = match (unit, known) {
            ("", _) => {
                return Err(format!(
                    "{number} is ambiguous with no unit; write {number}s, {number}m or {number}h"
                ));
            }
            ("M", _) if rest == text => {
                return Err("M is ambiguous, as it may mean months; write m or min for minutes".into());
            }
            (_, known) => known.ok_or_else(|| format!("{unit} is not a unit; use ms, s, m, h, d or w"))?,
        };
        ms = ms
            .checked_add(scale(number, unit_ms)?)
            .filter(|&ms| i64::try_from(ms).is_ok())
            .ok_or("it is too large")?;
        rest = after.trim_start();
        if rest.is_empty() {
            break;
        }
    }
    Ok(Duration::from_millis(ms))
}

impl fmt::Display for Bytes {
    /// In powers of 1,000: exact where it is a round number of a unit, and otherwise to one decimal place.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.largest_unit(1000, ["B", "kB", "MB", "GB", "TB", "PB"]) {
            (unit, name) if self.0.is_multiple_of(unit) => write!(f, "{} {name}", self.0 / unit),
            (unit, name) => write!(f, "{:.1} {name}", self.0 as f64 / unit as f64),
        }
    }
}

impl Bytes {
    fn largest_unit(self, base: u64, names: [&str; 6]) -> (u64, &str) {
        let power = self.0.checked_ilog(base).unwrap_or(0).min(names.len() as u32 - 1);
        (base.pow(power), names[power as usize])
    }

    /// Text that is read back as this very value.
    fn exact(self) -> String {
        let (unit, name) = self.largest_unit(1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
        let is_binary = unit > 1 && self.0.is_multiple_of(unit);
        let shown = if is_binary { format!("{} {name}", self.0 / unit) } else { self.to_string() };
        if shown.parse() == Ok(self) { shown } else { format!("{} B", self.0) }
    }
}

impl fmt::Display for Percent {
    /// A share of almost nothing can be any size, and its digits say no more than that.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            999.95.. => f.write_str("over 999%"),
            -0.05..0.0 => f.write_str("0.0%"),
            percent => write!(f, "{percent:.1}%"),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/s", Bytes(self.0))
    }
}

impl fmt::Display for Span {
    /// `2m9s`, or with `{:#}` `2m 9s`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_millis();
        if left == 0 {
            return f.write_str("0s");
        }
        for &(unit_ms, names) in &TIME_UNITS[1..] {
            let count = left / u128::from(unit_ms);
            left %= u128::from(unit_ms);
            if count > 0 {
                write!(f, "{count}{}{}", names[0], if f.alternate() && left > 0 { " " } else { "" })?;
            }
        }
        Ok(())
    }
}

/// Reads a value from text, or from a number as if that were its text.
fn written<'de, D: Deserializer<'de>, T: FromStr<Err = InputError>>(
    from: D,
    what: &str,
) -> Result<T, D::Error> {
    let parsed = match Value::deserialize(from)? {
        Value::String(text) => text.parse(),
        Value::Number(number) => number.to_string().parse(),
        other => Err(InputError(format!("{} is not {what}", shown(&other)))),
    };
    parsed.map_err(Error::custom)
}

macro_rules! unit {
    ($name:ident, $parse:ident, $what:literal, $example:literal, $exact:expr) => {
        impl FromStr for $name {
            type Err = InputError;

            fn from_str(text: &str) -> Result<Self, InputError> {
                if text.len() > LONGEST_TEXT {
                    return Err(InputError(format!("a text of {} bytes is not {}", text.len(), $what)));
                }
                $parse(text.trim()).map(Self).map_err(|cause| InputError(format!("{text:?} is not {}: {cause}", $what)))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                written(from, concat!($what, " such as ", $example))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                $exact(self).serialize(to)
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": ["string", "number"], "examples": [$example]})
            }
        }
    };
}

unit!(Bytes, parse_size, "a size", "10GB", |size: &Bytes| size.exact());
unit!(Rate, parse_rate, "a rate", "50MB/s", |rate: &Rate| Bytes(rate.0).exact() + "/s");
unit!(Span, parse_span, "a duration", "5m", Span::to_string);
