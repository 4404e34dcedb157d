//! Schedules and windows, on ordinary days and on the nights when clocks change.

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::{Europe::Berlin, Tz, UTC};
use kastellan_input::week::Window;
use kastellan_schedule::{Schedule, Windows, parse_timezone};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn at(text: &str) -> DateTime<Utc> {
    format!("2026-{text}:00Z").parse().unwrap()
}

fn starts(schedule: &str, zone: Tz, after: &str, count: usize) -> Vec<String> {
    let schedule: Schedule = schedule.parse().unwrap();
    let all = std::iter::successors(Some(at(after)), |&after| schedule.next_after(after, zone));
    all.skip(1).take(count).map(|start| start.format("%m-%dT%H:%M").to_string()).collect()
}

fn windows(texts: &[&str], zone: Tz) -> Windows {
    Windows::parse(&texts.iter().map(|&text| text.to_owned()).collect::<Vec<_>>(), zone).unwrap()
}

#[test]
fn five_fields_count_weekdays_as_crontab_does() {
    // 2 January 2026 is a Friday.
    assert_eq!(starts("0 9 * * 1-5", UTC, "01-02T00:00", 2), ["01-02T09:00", "01-05T09:00"]);
    assert_eq!(starts("0 9 3 * 7", UTC, "01-02T00:00", 3), ["01-03T09:00", "01-04T09:00", "01-11T09:00"]);
}

#[test]
fn quartz_is_read_but_its_numeric_weekday_is_refused() {
    assert_eq!(starts("0 0 0/12 * * ?", UTC, "01-02T00:00", 2), ["01-02T12:00", "01-03T00:00"]);
    assert_eq!(starts("0 0 9 ? * MON-FRI 2026", UTC, "01-02T10:00", 1), ["01-05T09:00"]);
    for (bad, cause) in [
        ("0 0 9 ? * 2", "ambiguous"),
        ("61 * * * *", "Minutes"),
        ("0 0 30 2 *", "no date"),
        ("* *", "2 fields"),
    ] {
        let error = bad.parse::<Schedule>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_fixed_time_fires_once_on_both_nights() {
    assert_eq!(starts("30 2 * * *", Berlin, "03-28T12:00", 2), ["03-29T01:00", "03-30T00:30"]);
    assert_eq!(starts("30 2 * * *", Berlin, "10-24T12:00", 2), ["10-25T00:30", "10-26T01:30"]);
}

#[test]
fn a_schedule_for_every_hour_follows_real_time() {
    assert_eq!(
        starts("*/30 * * * *", Berlin, "10-25T00:00", 4),
        ["10-25T00:30", "10-25T01:00", "10-25T01:30", "10-25T02:00"]
    );
    assert_eq!(starts("15 * * * *", Berlin, "03-29T00:00", 2), ["03-29T00:15", "03-29T01:15"]);
}

#[test]
fn a_window_across_midnight_belongs_to_the_day_that_it_opens() {
    let nights = windows(&["fri 22:00 - 06:00"], UTC);
    assert!(
        nights.is_open(at("01-03T05:59"))
            && !nights.is_open(at("01-03T06:00"))
            && !nights.is_open(at("01-02T05:00"))
    );
    assert_eq!(nights.closes_at(at("01-02T23:00")), Some(at("01-03T06:00")));
    assert_eq!(nights.next_open(at("01-03T06:00")), Some(at("01-09T22:00")));
    assert_eq!(serde_json::from_value::<Windows>(serde_json::json!(nights)).unwrap(), nights);
}

#[test]
fn windows_that_meet_close_together_or_never() {
    assert_eq!(
        windows(&["Fri 20:00-24:00", "Sat, Sun"], UTC).closes_at(at("01-02T21:00")),
        Some(at("01-05T00:00"))
    );
    assert_eq!(windows(&["00:00-24:00"], Berlin).closes_at(at("03-27T21:00")), None);
}

#[test]
fn a_misspelt_zone_gets_a_suggestion() {
    assert_eq!(parse_timezone(" europe/berlin"), Ok(Berlin));
    assert!(parse_timezone("Asia/Shanghi").unwrap_err().to_string().ends_with("did you mean Asia/Shanghai?"));
}

#[test]
fn a_fuzzed_schedule_is_refused_or_starts_when_another_implementation_does() {
    let samples = [
        "*/15 2-5 1,15 * *",
        "30 4 * 1-6/2 MON-FRI",
        "0 0 13 * 5",
        "5/20 1 * JAN 0,3-6/2",
        "0 0/5 3 ? * SAT 2030",
    ];
    let after = at("03-01T00:00");
    kastellan_fuzz::text(&samples, |text| {
        let Ok(schedule) = text.parse::<Schedule>() else { return };
        assert!(schedule.next_after(after, Berlin).is_none_or(|next| next > after));
        // With a step in both kinds of day, implementations differ.
        let fields: Vec<_> = text.split_whitespace().collect();
        if let ([_, _, "*", _, _] | [_, _, _, _, "*"], Ok(other)) =
            (&fields[..], text.parse::<croner::Cron>())
        {
            assert_eq!(schedule.next_after(after, UTC), other.find_next_occurrence(&after, false).ok());
        }
    });
}

#[test]
fn a_fuzzed_window_is_refused_or_opens_and_is_stored_unchanged() {
    kastellan_fuzz::text(
        &["Mon-Fri 02:00-05:00", "Sat, Sun", "22:00 – 06:00:30", "daily 00:00-24:00"],
        |text| {
            let Ok(window) = text.parse::<Window>() else { return };
            assert_eq!(window.to_string().parse(), Ok(window));
            let windows = windows(&[text], Berlin);
            assert!(windows.is_open(windows.next_open(at("03-28T12:00")).unwrap()));
        },
    );
}

const CRONTAB: &str = "(\\*|[0-5]?[0-9]|\\*/[2-9]|5-20) (\\*|1?[0-9]|\\*/[2-6]|8-17) (\\*|[1-9]|1,15|20-28) (\\*|[1-9]|3-10) (\\*|[0-7]|1-5|MON-WED|0,6)";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn crontab_agrees_with_another_implementation(text in CRONTAB, minutes in 0..500_000_i64) {
        let after = at("01-01T00:00") + TimeDelta::minutes(minutes);
        let expected = text.parse::<croner::Cron>().unwrap().find_next_occurrence(&after, false).unwrap();
        prop_assert_eq!(text.parse::<Schedule>().unwrap().next_after(after, UTC), Some(expected));
    }

    #[test]
    fn the_last_missed_start_is_the_last_of_all_of_them(text in CRONTAB, minutes in 0..3_000_i64) {
        let (schedule, after) = (text.parse::<Schedule>().unwrap(), at("10-24T00:00"));
        let until = after + TimeDelta::minutes(minutes);
        let all = std::iter::successors(schedule.next_after(after, Berlin), |&at| schedule.next_after(at, Berlin));
        prop_assert_eq!(schedule.last_in(after, until, Berlin), all.take_while(|&at| at <= until).last());
    }

    #[test]
    fn a_window_is_open_from_its_opening_to_its_closing(text in "(Sun|Mon-Fri|Sat-Tue|) 0[0-4]:[03]0-(0[0-4]|23):15", minutes in 0..600_000_i64) {
        let windows = windows(&[&text], Berlin);
        let opens = windows.next_open(at("01-01T00:00") + TimeDelta::minutes(minutes)).unwrap();
        let closes = windows.closes_at(opens).unwrap();
        prop_assert!(windows.is_open(opens) && windows.is_open(closes - TimeDelta::seconds(1)) && !windows.is_open(closes));
    }

    #[test]
    fn a_policy_reads_a_window_as_a_job_does(text in "(Sun|Mon-Fri|Sat-Tue|daily|) (0[0-4]|22):[03]0-(0[0-4]:15|24:00)", minutes in 0..20_160_i64) {
        let now = at("01-01T00:00") + TimeDelta::minutes(minutes);
        let window: Window = text.parse().unwrap();
        prop_assert_eq!(window.contains(now.timestamp() as u64), windows(&[&text], UTC).is_open(now));
    }
}
