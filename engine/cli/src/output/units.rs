//! Figures as people read them.

use std::time::Duration;

use kastellan_model::{Clock, SystemClock, Timestamp};

/// A figure, or `-` if it is unknown.
pub fn known<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map_or_else(|| "-".to_owned(), show)
}

/// `1.5 GB`, in the powers of 1,000 that Kafka's rates are given in.
pub fn bytes(bytes: u64) -> String {
    let (mut value, mut unit) = (bytes as f64, "B");
    for larger in ["kB", "MB", "GB", "TB", "PB"] {
        if value >= 999.5 {
            (value, unit) = (value / 1e3, larger);
        }
    }
    format!("{value:.*} {unit}", usize::from(unit != "B" && value < 99.95))
}

pub fn rate(bytes_per_sec: f64) -> String {
    format!("{}/s", bytes(bytes_per_sec.round() as u64))
}

/// `1 move`, `1,200 moves`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

/// The two largest units: `3d 4h`, `5m 2s`, `120ms`.
pub fn duration(duration: Duration) -> String {
    let secs = duration.as_secs();
    let parts = [(secs / 86_400, 'd'), (secs / 3_600 % 24, 'h'), (secs / 60 % 60, 'm'), (secs % 60, 's')];
    let largest =
        parts.iter().skip_while(|(amount, _)| *amount == 0).take(2).filter(|(amount, _)| *amount > 0);
    let words: Vec<String> = largest.map(|(amount, unit)| format!("{amount}{unit}")).collect();
    if words.is_empty() { format!("{}ms", duration.as_millis()) } else { words.join(" ") }
}

/// In this machine's time zone, with its offset.
pub fn time(time: Timestamp) -> String {
    time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M:%S %:z").to_string()
}

/// `5m 2s ago`, `in 3h`.
pub fn ago(time: Timestamp) -> String {
    let secs = (SystemClock.now() - time).num_seconds();
    let span = duration(Duration::from_secs(secs.unsigned_abs()));
    match secs {
        0 => "just now".to_owned(),
        1.. => format!("{span} ago"),
        ..0 => format!("in {span}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_round_to_what_a_person_would_say() {
        assert_eq!(
            [0, 999, 1_500, 999_999, 250_000_000].map(bytes),
            ["0 B", "999 B", "1.5 kB", "1.0 MB", "250 MB"]
        );
        let spans = [120, 302_000, 3_605_000, 273_600_000].map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(spans, ["120ms", "5m 2s", "1h", "3d 4h"]);
    }
}
