//! Puts the figures into words: the summary, the notes and the findings.

use kastellan_sdk::BrokerId;
use kastellan_sdk::run::Severity::{Critical, Warning};
use kastellan_sdk::run::{Finding, Unchecked};

use crate::report::{BrokerLoad, Group, Report, VolumeLoad};
use crate::settings::{DEFAULT_BROKER_CAPACITY, Settings};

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
            _ => match region.brokers_to_remove {
                Some(1) => "; 1 broker could be removed".to_owned(),
                Some(brokers @ 2..) => format!("; {brokers} brokers could be removed"),
                _ => String::new(),
            },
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
    let failed = report.brokers.iter().flat_map(|broker| {
        broker.failed_log_dirs.iter().map(|path| format!("{path} of broker {}", broker.id))
    });
    if let Some(dirs) = list(failed) {
        notes.push(format!("These log directories have failed, and their space is not counted: {dirs}."));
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
        let id = broker.id;
        if let Some(room) = broker.headroom_bytes_per_sec.filter(|&room| room < 0) {
            found.push(Finding {
                code: "over-capacity",
                subject: format!("broker {id}"),
                severity: Warning,
                message: format!(
                    "At its peak, broker {id} is {} over its capacity.",
                    rate(room.unsigned_abs())
                ),
                remedy: "Spread its leaders with `kastellan run rebalance`.".to_owned(),
            });
        }
        found.extend(broker.volumes.iter().filter_map(|volume| disk_finding(broker, volume, settings)));
    }
    found
}

fn disk_subject(broker: &BrokerLoad, dir: &str) -> String {
    match broker.volumes.len() + broker.failed_log_dirs.len() {
        1 => format!("broker {}", broker.id),
        _ => format!("broker {}:{dir}", broker.id),
    }
}

fn disk_finding(broker: &BrokerLoad, volume: &VolumeLoad, settings: &Settings) -> Option<Finding> {
    let soon = |volume: &VolumeLoad| volume.days_until_full.filter(|&days| days <= settings.warn_days.into());
    let (days, full) = (soon(volume)?, settings.disk_full_percent);
    let disk = format!("disk of broker {} that holds {}", broker.id, volume.dirs.join(" and "));
    let (code, severity, message) = if days == 0.0 {
        let used = 100.0 * volume.used_bytes? as f64 / volume.total_bytes?.max(1) as f64;
        ("disk-full", Critical, format!("The {disk} is at {used:.0}%; it counts as full at {full}%."))
    } else {
        ("disk-filling", Warning, format!("At this growth, the {disk} reaches {full}% in {days} days."))
    };
    let room = |other: &VolumeLoad| {
        other.total_bytes?.checked_sub(other.used_bytes?).filter(|_| soon(other).is_none())
    };
    let roomiest = broker.volumes.iter().filter_map(|other| Some((room(other)?, &other.dirs[0]))).max();
    let remedy = match roomiest {
        Some((_, dir)) => format!(
            "Move replicas to {dir}, with `kastellan run rebalance --set disks=true`. Or shorten retention, or grow the disk."
        ),
        None => {
            "Shorten retention, grow the disk, or add a broker and run `kastellan run rebalance`.".to_owned()
        }
    };
    Some(Finding { code, subject: disk_subject(broker, &volume.dirs[0]), severity, message, remedy })
}

/// The findings that rest on a figure which is unknown, and which this run therefore cannot resolve.
pub fn unchecked(report: &Report) -> Vec<Unchecked> {
    let mut unchecked = Vec::new();
    let mut skip = |code: Option<&str>, subject: String| unchecked.push(Unchecked::new(code, Some(&subject)));
    for region in &report.regions {
        match (region.headroom_bytes_per_sec, region.growth_bytes_per_sec_per_day) {
            (None, _) => skip(None, format!("region {}", region.name)),
            (_, None) => skip(Some("traffic-filling"), format!("region {}", region.name)),
            _ => {}
        }
    }
    for broker in &report.brokers {
        if broker.headroom_bytes_per_sec.is_none() {
            skip(Some("over-capacity"), format!("broker {}", broker.id));
        }
        for volume in &broker.volumes {
            if volume.used_bytes.is_none() {
                skip(Some("disk-full"), disk_subject(broker, &volume.dirs[0]));
            }
            if volume.days_until_full.is_none()
                && volume.used_bytes.and(volume.growth_bytes_per_day).is_none()
            {
                skip(Some("disk-filling"), disk_subject(broker, &volume.dirs[0]));
            }
        }
        broker.failed_log_dirs.iter().for_each(|dir| skip(None, disk_subject(broker, dir)));
    }
    if report.brokers.iter().all(|broker| broker.volumes.is_empty()) {
        unchecked.extend(["disk-full", "disk-filling"].map(|code| Unchecked::new(Some(code), None)));
    }
    unchecked
}
