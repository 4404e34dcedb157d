//! Puts the figures into words: the summary, the notes and the findings.

use kastellan_sdk::BrokerId;
use kastellan_sdk::run::Severity::{self, Critical, Warning};

use crate::report::{Group, Report};
use crate::settings::{DEFAULT_BROKER_CAPACITY, Settings};

#[derive(Debug)]
pub struct Finding {
    pub code: &'static str,
    pub subject: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

/// Always in MB/s, so that the figures of one sentence compare at a glance.
fn rate(bytes_per_sec: impl TryInto<i64>) -> String {
    format!("{:.1} MB/s", bytes_per_sec.try_into().unwrap_or(i64::MAX) as f64 / 1e6)
}

fn minutes(minutes: u64) -> String {
    match minutes {
        1 => "1 minute".to_owned(),
        ..120 => format!("{minutes} minutes"),
        120..2_880 => format!("{:.0} hours", minutes as f64 / 60.0),
        _ => format!("{:.1} days", minutes as f64 / 1_440.0),
    }
}

fn list(items: impl Iterator<Item = impl ToString>) -> Option<String> {
    Some(items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

pub fn summary(report: &Report) -> String {
    let region = |region: &Group| {
        let (name, capacity) = (&region.name, rate(region.capacity_bytes_per_sec));
        let advice = match region.brokers_to_add {
            Some(1) => "; add 1 broker".to_owned(),
            Some(brokers @ 2..) => format!("; add {brokers} brokers"),
            _ => String::new(),
        };
        let reserved = match region.reserved_bytes_per_sec {
            0 => String::new(),
            reserved => format!(", with {} more reserved", rate(reserved)),
        };
        match region.peak_bytes_per_sec {
            Some(peak) => format!("Region {name} peaks at {} of {capacity}{reserved}{advice}.", rate(peak)),
            None => format!("Region {name} has a capacity of {capacity} and no known peak{advice}."),
        }
    };
    let best = report.best_region.as_ref().map(|best| match (rate(best.peak_bytes_per_sec), &best.name) {
        (peak, name) if best.fits => format!("A topic of {peak} fits best in {name}."),
        (peak, name) => format!("A topic of {peak} fits in no region; {name} comes nearest."),
    });
    report.regions.iter().map(region).chain(best).collect::<Vec<_>>().join(" ")
}

pub fn notes(report: &Report, settings: &Settings) -> Vec<String> {
    let history = &report.history;
    let mut notes = vec![format!(
        "There are {} of history in the last {}.",
        minutes(history.minutes),
        minutes(history.lookback_secs / 60)
    )];
    let without_peak =
        report.brokers.iter().filter(|broker| broker.alive && broker.actual_bytes_per_sec.is_none());
    if report.brokers.iter().all(|broker| broker.actual_bytes_per_sec.is_none()) {
        let needed = minutes(history.duration.into());
        notes
            .push(format!("A peak needs {needed} of samples with no gap, which `kastellan serve` collects."));
    } else if let Some(ids) = list(without_peak.map(|broker| broker.id)) {
        notes.push(format!("These brokers have no peak yet, and the actual traffic leaves them out: {ids}."));
    }
    if let Some(names) = list(report.regions.iter().filter(|it| it.capacity_is_default).map(|it| &it.name)) {
        notes.push(format!(
            "The default capacity of {} MiB/s a broker is only a guess. Set broker_capacity from a load test for: {names}.",
            DEFAULT_BROKER_CAPACITY >> 20
        ));
    }
    if report.regions.iter().any(|region| region.latest_bytes_per_sec.is_some() && !region.measured) {
        notes.push(
            "Traffic is estimated from sizes and offsets; the brokers' Prometheus endpoints measure it."
                .into(),
        );
    }
    if report
        .regions
        .iter()
        .any(|it| it.peak_bytes_per_sec.is_some() && it.growth_bytes_per_sec_per_day.is_none())
    {
        notes.push("A forecast of traffic needs three days of history.".to_owned());
    }
    let is_known = |id: &&BrokerId| report.brokers.iter().any(|broker| broker.id == **id);
    for region in &report.regions {
        if let Some(ids) = list(region.brokers.iter().filter(|id| !is_known(id))) {
            notes
                .push(format!("Region {} names brokers that the cluster does not have: {ids}.", region.name));
        }
    }
    if settings.new_topic_peak.is_some() && report.best_region.is_none() {
        notes.push("No region has a known peak, so none can be named for the new topic.".to_owned());
    }
    notes
}

pub fn findings(report: &Report, settings: &Settings) -> Vec<Finding> {
    let soon = |days: &f64| *days <= settings.warn_days.into();
    let mut found = Vec::new();
    for region in &report.regions {
        let name = &region.name;
        let (Some(room), Some(room_after_loss)) =
            (region.headroom_bytes_per_sec, region.headroom_one_broker_lost_bytes_per_sec)
        else {
            continue;
        };
        let (code, severity, message) = if room < 0 {
            (
                "over-capacity",
                Critical,
                format!("Region {name} is {} over its capacity.", rate(room.unsigned_abs())),
            )
        } else if room_after_loss < 0 && settings.spare_brokers > 0 {
            let over = rate(room_after_loss.unsigned_abs());
            (
                "no-spare-broker",
                Warning,
                format!("With one broker lost, region {name} would be {over} over capacity."),
            )
        } else if let Some(days) = region.days_until_traffic_full.filter(soon) {
            (
                "traffic-filling",
                Warning,
                format!("At this growth, region {name} reaches its capacity in {days} days."),
            )
        } else {
            continue;
        };
        let guess = if region.capacity_is_default {
            " The capacity is a guess until you set broker_capacity."
        } else {
            ""
        };
        let brokers = region.brokers_to_add.unwrap_or(0).max(1);
        let remedy = format!("Add brokers ({brokers}) or move topics to another region.{guess}");
        found.push(Finding { code, subject: format!("region {name}"), severity, message, remedy });
    }
    for broker in &report.brokers {
        let (id, full) = (broker.id, settings.disk_full_percent);
        let mut report = |code, severity, message, remedy: &str| {
            found.push(Finding {
                code,
                subject: format!("broker {id}"),
                severity,
                message,
                remedy: remedy.to_owned(),
            });
        };
        if let Some(room) = broker.headroom_bytes_per_sec.filter(|&room| room < 0) {
            let message =
                format!("At its peak, broker {id} is {} over its capacity.", rate(room.unsigned_abs()));
            report("over-capacity", Warning, message, "Spread its leaders with `kastellan run rebalance`.");
        }
        let remedy = "Shorten retention, grow the disk, or add a broker and run `kastellan run rebalance`.";
        match broker.days_until_disk_full.filter(soon) {
            Some(0.0) => {
                report("disk-full", Critical, format!("The disk of broker {id} has reached {full}%."), remedy)
            }
            Some(days) => {
                let message =
                    format!("At this growth, the disk of broker {id} reaches {full}% in {days} days.");
                report("disk-filling", Warning, message, remedy);
            }
            None => {}
        }
    }
    found
}
