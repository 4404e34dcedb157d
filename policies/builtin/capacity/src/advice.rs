//! Puts the figures into words: the summary, the notes and the findings.

use kastellan_sdk::BrokerId;
use kastellan_sdk::input::Rate;
use kastellan_sdk::run::Severity::{Critical, Warning};
use kastellan_sdk::run::{Finding, Unchecked};

use crate::assess::WHOLE_CLUSTER_REGION;
use crate::report::{BrokerLoad, Group, Report, VolumeLoad, tenths};
use crate::settings::{DEFAULT_BROKER_CAPACITY, Settings};

fn rate(bytes_per_sec: impl TryInto<u64>) -> String {
    Rate(bytes_per_sec.try_into().unwrap_or(0)).to_string()
}

fn counted(count: impl ToString, noun: &str) -> String {
    match count.to_string() {
        one if one == "1" => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

fn minutes(minutes: u64) -> String {
    match minutes {
        ..120 => counted(minutes, "minute"),
        120..2_880 => counted((minutes + 30) / 60, "hour"),
        _ => counted(tenths(minutes as f64 / 1_440.0), "day"),
    }
}

/// A forecast is not exact to a tenth of a day.
fn within(days: f64) -> String {
    if days < 1.0 {
        "in less than a day".to_owned()
    } else {
        format!("in about {}", counted(days.round(), "day"))
    }
}

fn list(items: impl Iterator<Item = impl ToString>) -> Option<String> {
    Some(items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

/// The subject of a sentence about the region.
fn place(report: &Report, region: &Group) -> String {
    match &region.name {
        name if report.regions.len() == 1 && name == WHOLE_CLUSTER_REGION => "The cluster".to_owned(),
        name => format!("Region {name}"),
    }
}

pub fn summary(report: &Report) -> String {
    let region = |region: &Group| {
        let name = place(report, region);
        let guess = if region.capacity_is_default { " (a guess)" } else { "" };
        let capacity = format!("{}{guess}", rate(region.capacity_bytes_per_sec));
        let load = match region.peak_bytes_per_sec {
            Some(peak) => format!("{name} peaks at {}, and can take {capacity}.", rate(peak)),
            None => format!("{name} can take {capacity}. Its peak traffic is not known yet."),
        };
        let reserved = match region.reserved_bytes_per_sec {
            0 => String::new(),
            reserved => format!(" New topics have reserved {}.", rate(reserved)),
        };
        let advice = match (region.brokers_to_add, region.brokers_to_remove) {
            (Some(brokers @ 1..), _) => format!(" Add {}.", counted(brokers, "broker")),
            (_, Some(brokers @ 1..)) => format!(" {} could be removed.", counted(brokers, "broker")),
            _ => String::new(),
        };
        format!("{load}{reserved}{advice}")
    };
    let best = report.best_region.as_ref().map(|best| match (rate(best.peak_bytes_per_sec), &best.name) {
        (peak, name) if best.fits => format!("A new topic of {peak} fits best in region {name}."),
        (peak, name) => format!("A new topic of {peak} fits in no region. Region {name} comes nearest."),
    });
    report.regions.iter().map(region).chain(best).collect::<Vec<_>>().join(" ")
}

pub fn notes(report: &Report, settings: &Settings) -> Vec<String> {
    let history = &report.history;
    let lookback = minutes(history.lookback_secs / 60);
    let mut notes = vec![match history.minutes {
        0 => format!("There is less than a minute of traffic history in the last {lookback}."),
        covered => format!("The traffic history covers {} of the last {lookback}.", minutes(covered)),
    }];
    let without_peak =
        report.brokers.iter().filter(|broker| broker.alive && broker.actual_bytes_per_sec.is_none());
    if report.brokers.iter().all(|broker| broker.actual_bytes_per_sec.is_none()) {
        let needed = minutes(history.duration.into());
        notes.push(format!(
            "A peak needs {needed} of history with no gap. `kastellan serve` collects the history."
        ));
    } else if let Some(ids) = list(without_peak.map(|broker| broker.id)) {
        notes.push(format!(
            "These brokers have too little history for a peak, so the real peak may be higher than shown: {ids}."
        ));
    }
    if let Some(ids) = list(report.brokers.iter().filter(|broker| !broker.alive).map(|broker| broker.id)) {
        notes.push(format!("These brokers are down, so they add no capacity: {ids}."));
    }
    if let Some(names) = list(report.regions.iter().filter(|it| it.capacity_is_default).map(|it| &it.name)) {
        let is_alone = report.regions.len() == 1;
        notes.push(format!(
            "The capacity is only a guess: {} per broker. Measure it with a load test, and set `broker_capacity`{}.",
            rate(DEFAULT_BROKER_CAPACITY),
            if is_alone { String::new() } else { format!(" for these regions: {names}") }
        ));
    }
    if report.regions.iter().any(|region| region.latest_bytes_per_sec.is_some() && !region.measured) {
        notes.push(
            "Traffic is estimated from log sizes and offsets. To measure it, add the brokers' Prometheus endpoints \
             to the config."
                .into(),
        );
    }
    if report
        .regions
        .iter()
        .any(|it| it.peak_bytes_per_sec.is_some() && it.growth_bytes_per_sec_per_day.is_none())
    {
        notes.push("A traffic forecast needs three days of history.".to_owned());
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
            let name = &region.name;
            notes.push(format!(
                "The config of region {name} lists brokers that the cluster does not have: {ids}."
            ));
        }
    }
    if settings.new_topic_peak.is_some() && report.best_region.is_none() {
        notes.push(
            "No region can be suggested for the new topic, because no region's peak is known yet.".to_owned(),
        );
    }
    notes
}

pub fn findings(report: &Report, settings: &Settings) -> Vec<Finding> {
    let soon = |days: &f64| *days <= settings.warn_days.into();
    let mut found = Vec::new();
    for region in &report.regions {
        let (name, place) = (&region.name, place(report, region));
        let (Some(room), Some(room_after_loss)) =
            (region.headroom_bytes_per_sec, region.headroom_one_broker_lost_bytes_per_sec)
        else {
            continue;
        };
        let (code, severity, message) = if room < 0 {
            (
                "over-capacity",
                Critical,
                format!(
                    "{place} needs {} more at its peak than its live brokers can take.",
                    rate(room.unsigned_abs())
                ),
            )
        } else if room_after_loss < 0 && settings.spare_brokers > 0 {
            let over = rate(room_after_loss.unsigned_abs());
            (
                "no-spare-broker",
                Warning,
                format!("{place} cannot lose a broker: at its peak it would be {over} over its capacity."),
            )
        } else if let Some(days) = region.days_until_traffic_full.filter(soon) {
            (
                "traffic-filling",
                Warning,
                format!("{place} will reach its capacity {} if its traffic keeps growing.", within(days)),
            )
        } else {
            continue;
        };
        let guess = if region.capacity_is_default {
            " The capacity is a guess until you set `broker_capacity`."
        } else {
            ""
        };
        let brokers = counted(region.brokers_to_add.unwrap_or(0).max(1), "broker");
        let is_any_down = report.brokers.iter().any(|it| !it.alive && region.brokers.contains(&it.id));
        let first = if is_any_down { "Start the brokers that are down, or add" } else { "Add" };
        let elsewhere = if report.regions.len() > 1 { ", or move topics to another region" } else { "" };
        let remedy = format!("{first} {brokers}{elsewhere}.{guess}");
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
                remedy: "Move some of its traffic to other brokers with `kastellan run rebalance`."
                    .to_owned(),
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
        let used = (100.0 * volume.used_bytes? as f64 / volume.total_bytes?.max(1) as f64).floor();
        ("disk-full", Critical, format!("The {disk} is {used}% full. The limit is {full}%."))
    } else {
        (
            "disk-filling",
            Warning,
            format!("The {disk} will be {full}% full {} if it keeps growing.", within(days)),
        )
    };
    let room = |other: &VolumeLoad| {
        other.total_bytes?.checked_sub(other.used_bytes?).filter(|_| soon(other).is_none())
    };
    let roomiest = broker.volumes.iter().filter_map(|other| Some((room(other)?, &other.dirs[0]))).max();
    let remedy = match roomiest {
        Some((_, dir)) => format!(
            "Move replicas to {dir} with `kastellan run rebalance --set disks=true`. Or shorten retention, or grow the disk."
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
