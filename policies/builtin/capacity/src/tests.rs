//! Histories in, reports out.

use kastellan_sdk::input::Rate;
use kastellan_sdk::metadata::LogDir;
use kastellan_sdk::metrics::Series;
use kastellan_sdk::{Broker, BrokerId, Region, Result, Value, json};

use crate::advice::unchecked;
use crate::assess::assess;
use crate::cluster::Cluster;
use crate::report::Report;
use crate::series::MINUTE_MS;
use crate::settings::{Method, Settings};

const MIB: i64 = 1 << 20;
const GAP: f64 = f64::NAN;

/// Stretches of so many minutes at so many MiB.
fn series(subject: &str, stretches: &[(usize, f64)]) -> Series {
    let values = stretches.iter().flat_map(|&(minutes, mib)| vec![mib * MIB as f64; minutes]).collect();
    Series { subject: subject.into(), start_ms: 0, step_ms: MINUTE_MS, values, measured: false }
}

/// A broker for each history, in racks a, b, a, b and so on.
fn cluster(histories: &[&[(usize, f64)]]) -> Cluster {
    let mut cluster = Cluster::default();
    for ((id, history), rack) in (1..).zip(histories).zip(["a", "b"].into_iter().cycle()) {
        cluster.brokers.push(Broker::new(id, Some(rack)));
        cluster.bytes_in.insert(id, series("", history));
    }
    cluster
}

fn region(name: &str, brokers: &[BrokerId]) -> Region {
    Region {
        name: name.into(),
        brokers: brokers.to_vec(),
        logical_clusters: vec!["shop".into()],
        ..Region::default()
    }
}

fn dir(broker: BrokerId, path: &str, volume: u32, used_mib: u64, total_mib: u64) -> LogDir {
    let (used_bytes, total_bytes) = (Some(used_mib << 20), Some(total_mib << 20));
    LogDir { volume: Some(volume), used_bytes, total_bytes, ..LogDir::new(broker, path) }
}

fn settings(settings: Value) -> Settings {
    serde_json::from_value(settings).unwrap()
}

fn try_report(cluster: &Cluster, given: Value) -> Result<Report> {
    let settings = settings(given);
    settings.check()?;
    assess(cluster, &settings, &settings.method("prod")?)
}

fn report(cluster: &Cluster, given: Value) -> Report {
    try_report(cluster, given).unwrap()
}

fn found(report: &Report) -> Vec<String> {
    report.findings.iter().map(|it| format!("{} {}", it.code, it.subject)).collect()
}

#[test]
fn three_brokers_give_360_mib_and_the_report_says_that_is_a_guess() {
    let mut cluster = cluster(&[&[(30, 10.0)][..]; 4]);
    cluster.brokers[3].alive = false;
    let report = report(&cluster, json!({}));
    assert_eq!(report.regions[0].capacity_bytes_per_sec, 360 << 20);
    let (peak, capacity) = (Rate(40 << 20), Rate(360 << 20));
    assert_eq!(report.summary, format!("The cluster peaks at {peak}, and can take {capacity} (a guess)."));
    assert_eq!(report.notes[0], "The traffic history covers 30 minutes of the last 7 days.");
    assert_eq!(report.notes[1], "These brokers are down, so they add no capacity: 4.");
    assert!(report.notes[2].starts_with("The capacity is only a guess"));
}

#[test]
fn one_spike_is_not_a_peak_and_a_gap_is_not_bridged() {
    let spike = [(20, 10.0), (1, 110.0), (20, 10.0)];
    let gapped = [(10, 5.0), (1, GAP), (9, 100.0), (1, GAP), (9, 100.0)];
    let report = report(&cluster(&[&spike, &gapped]), json!({}));
    let peaks: Vec<_> = report.brokers.iter().map(|broker| broker.actual_bytes_per_sec).collect();
    assert_eq!(peaks, [Some(20 * MIB), Some(5 * MIB)]);
    assert_eq!(report.regions[0].actual_bytes_per_sec, Some(25 * MIB));
}

#[test]
fn too_little_history_gives_no_peak_rather_than_zero() {
    let report = report(&cluster(&[&[(9, 10.0)]]), json!({"new_topic_peak": "1MiB/s"}));
    let region = &report.regions[0];
    assert_eq!(
        (region.actual_bytes_per_sec, region.headroom_bytes_per_sec, region.brokers_to_add),
        (None, None, None)
    );
    assert_eq!(region.latest_bytes_per_sec, Some(10 * MIB));
    assert!(report.best_region.is_none() && report.notes[1].starts_with("A peak needs 10 minutes"));
}

#[test]
fn traffic_that_moved_between_brokers_counts_once_in_the_simultaneous_peak() {
    let report =
        report(&cluster(&[&[(20, 100.0), (20, 0.0)], &[(20, 0.0), (20, 100.0)], &[(40, 30.0)]]), json!({}));
    let region = &report.regions[0];
    assert_eq!((region.actual_bytes_per_sec, region.peak_bytes_per_sec), (Some(230 * MIB), Some(130 * MIB)));
    assert_eq!(region.headroom_bytes_per_sec, Some(230 * MIB));
    assert_eq!(region.headroom_one_broker_lost_bytes_per_sec, Some(110 * MIB));
    assert_eq!(region.headroom_one_rack_lost_bytes_per_sec, Some(-10 * MIB));
    assert_eq!((region.brokers_to_add, found(&report)), (Some(0), vec![]));
}

#[test]
fn a_reservation_shrinks_as_its_traffic_arrives() {
    let mut cluster = cluster(&[&[(10, 30.0)][..]; 2]);
    cluster.topic_bytes_in = vec![series("half", &[(10, 20.0)]), series("over", &[(10, 9.0)])];
    cluster.topic_leaders.insert("half".into(), vec![1, 1]);
    let reservations = [("new", 10), ("half", 50), ("over", 5)]
        .map(|(topic, mib)| json!({"topic": topic, "peak": format!("{mib}MiB/s")}));
    let report = report(&cluster, json!({ "reservations": reservations }));
    let remaining: Vec<_> = report.reservations.iter().map(|it| it.remaining_bytes_per_sec / MIB).collect();
    assert_eq!(remaining, [10, 30, 0]);
    assert_eq!(report.regions[0].estimated_bytes_per_sec, Some(100 * MIB));
    let estimated: Vec<_> = report.brokers.iter().map(|broker| broker.estimated_bytes_per_sec).collect();
    assert_eq!(estimated, [Some(65 * MIB), Some(35 * MIB)]);
}

#[test]
fn regions_have_their_own_capacity_and_a_logical_cluster_counts_a_shared_broker_once() {
    let mut cluster = cluster(&[&[(10, 50.0)][..]; 4]);
    let hot = Region { broker_capacity_bytes_per_sec: Some(40 << 20), ..region("hot", &[1, 2]) };
    cluster.regions = vec![hot, region("cold", &[2, 3, 4])];
    let report = report(&cluster, json!({"broker_capacity": "100MiB/s", "new_topic_peak": "60MiB/s"}));
    assert_eq!(report.regions[0].brokers_to_add, Some(2));
    let shop = &report.logical_clusters[0];
    assert_eq!((shop.capacity_bytes_per_sec, shop.peak_bytes_per_sec), (280 << 20, Some(200 * MIB)));
    assert_eq!(
        found(&report),
        ["over-capacity region hot", "over-capacity broker 1", "over-capacity broker 2"]
    );
    let best = report.best_region.unwrap();
    assert_eq!((best.name.as_str(), best.fits, best.fits_with_one_broker_lost), ("cold", true, false));

    let error =
        try_report(&cluster, json!({"reservations": [{"topic": "new", "peak": "1MiB/s"}]})).unwrap_err();
    assert_eq!(
        error.message,
        "reservations[0].region: new has no leaders yet, so name its region: one of hot, cold"
    );
}

#[test]
fn steady_growth_gives_the_days_until_traffic_and_disk_are_full() {
    let days = [60.0, 70.0, 20.0, 90.0, 100.0].map(|mib| (1_440, mib));
    let mut cluster = cluster(&[&days, &[(7_200, 0.0)]]);
    let hours: Vec<_> = (0..48).map(|hour| (60, f64::from(hour))).collect();
    cluster.disk_used.insert(1, series("", &hours));
    cluster.log_dirs = vec![dir(1, "/data", 0, 610, 1_000), dir(2, "/data", 1, 0, 1_000)];
    let report = report(&cluster, json!({}));
    let region = &report.regions[0];
    assert_eq!(region.growth_bytes_per_sec_per_day, Some(10 * MIB));
    assert_eq!((region.days_until_traffic_full, region.days_until_disk_full), (Some(14.0), Some(10.0)));
    assert_eq!(found(&report), ["traffic-filling region all", "disk-filling broker 1"]);
}

#[test]
fn each_volume_is_judged_by_itself_and_named() {
    let mut cluster = cluster(&[&[(10, 1.0)][..]; 2]);
    let failed = LogDir { offline: true, ..LogDir::new(2, "/failed") };
    cluster.log_dirs = vec![
        dir(1, "/big", 0, 0, 1_000),
        dir(1, "/small", 1, 95, 100),
        dir(1, "/small-too", 1, 95, 100),
        failed,
        dir(2, "/idle", 2, 0, 9_000),
        dir(2, "/busy", 3, 610, 1_000),
    ];
    let hours: Vec<_> = (0..48).map(|hour| (60, f64::from(hour))).collect();
    cluster.dir_used.insert("2:/busy".into(), series("", &hours));
    let report = report(&cluster, json!({}));
    assert_eq!(found(&report), ["disk-full broker 1:/small", "disk-filling broker 2:/busy"]);
    let [full, filling] = &report.findings[..] else { unreachable!() };
    assert_eq!(
        full.message,
        "The disk of broker 1 that holds /small and /small-too is 95% full. The limit is 85%."
    );
    assert!(full.remedy.starts_with("Move replicas to /big with"));
    assert_eq!(
        filling.message,
        "The disk of broker 2 that holds /busy will be 85% full in about 10 days if it keeps growing."
    );
    assert_eq!(report.brokers[0].disk_total_bytes, Some(1_100 << 20));
    assert!(report.notes.iter().any(|note| note.ends_with("/failed of broker 2.")));
}

#[test]
fn a_finding_whose_figure_is_unknown_is_not_resolved() {
    let mut cluster = cluster(&[&[(9, 1.0)]]);
    cluster.log_dirs = vec![dir(1, "/data", 0, 1, 100)];
    let skipped = unchecked(&report(&cluster, json!({})));
    let skipped: Vec<_> = skipped.iter().map(|it| (it.code.as_deref(), it.subject.as_deref())).collect();
    let broker = Some("broker 1");
    assert_eq!(
        skipped,
        [(None, Some("region all")), (Some("over-capacity"), broker), (Some("disk-filling"), broker)]
    );
}

const LOGI: &str = r#"[
    {
        "clusterId": 4,                   // 集群的ID
        "duration": 5,                    // see http://example.com/"peaks"
        "latestTimeUnitMs": 86400000,
        "maxCapacityUnitB": 125829120     // 120MB
    },
    {"clusterId": 5}
]"#;

#[test]
fn logi_kafka_managers_config_is_read_with_its_comments() {
    let method = |given: Value, cluster| settings(given).method(cluster);
    let four = Method { broker_capacity: Some(125_829_120), duration: 5, lookback_ms: 86_400_000 };
    assert_eq!(
        method(json!({"region_capacity_config": LOGI, "logi_cluster_id": 4}), "prod").as_ref(),
        Ok(&four)
    );
    assert_eq!(method(json!({"region_capacity_config": LOGI}), "4"), Ok(four));
    assert_eq!(method(json!({"region_capacity_config": LOGI}), "5"), method(json!({}), "prod"));
    let array = json!({"region_capacity_config": [{"clusterId": 1, "duration": 3}]});
    assert_eq!(method(array, "prod").unwrap().duration, 3);
    assert_eq!(
        method(json!({"region_capacity_config": LOGI}), "prod").unwrap_err().message,
        "logi_cluster_id: set it to this cluster's clusterId in region_capacity_config, which has [4, 5]"
    );
}

#[test]
fn a_misspelt_or_zero_key_in_logi_kafka_managers_config_is_refused() {
    for (text, cause) in
        [(r#"[{"maxCapacityUnitMB": 120}]"#, "maxCapacityUnitMB"), (r#"[{"duration": 0}]"#, "duration")]
    {
        let error = settings(json!({ "region_capacity_config": text })).check().unwrap_err();
        assert!(
            error.message.starts_with("region_capacity_config") && error.message.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn brokers_can_be_removed_as_far_as_traffic_disks_and_replicas_allow() {
    let removable = |mib_per_sec, used_mib, widest| {
        let mut cluster = cluster(&[&[(30, mib_per_sec)][..]; 8]);
        cluster.log_dirs = (1..=8).map(|id| dir(id, "/data", id as u32, used_mib, 1_000)).collect();
        cluster.widest.insert(1, widest);
        let report = report(&cluster, json!({}));
        (report.regions[0].brokers_to_remove, report.summary)
    };
    assert_eq!(removable(40.0, 10, 2).0, Some(4));
    assert_eq!(removable(1.0, 500, 2).0, Some(2));
    assert_eq!(removable(1.0, 10, 5).0, Some(2));
    assert_eq!(removable(110.0, 10, 2).0, Some(0));
    assert!(removable(1.0, 10, 3).1.ends_with(". 4 brokers could be removed."));
    assert_eq!(report(&cluster(&[&[(30, 1.0)][..]; 8]), json!({})).regions[0].brokers_to_remove, None);
}

#[test]
fn a_small_or_a_huge_figure_is_neither_zero_nor_raw() {
    let quiet = report(&cluster(&[&[(10, 0.6)][..]; 2]), json!({"broker_capacity": "10GB/s"}));
    assert_eq!(quiet.summary, "The cluster peaks at 1.3 MB/s, and can take 20 GB/s.");
    assert_eq!(
        (quiet.regions[0].used_percent, quiet.broker_capacity_bytes_per_sec),
        (Some(0.1), Some(10_000_000_000))
    );
    let swamped = report(&cluster(&[&[(10, 10.0)]]), json!({"broker_capacity": "3MB/s"}));
    assert_eq!(swamped.regions[0].used_percent, Some(350.0));
    assert_eq!(
        swamped.findings[0].message,
        "The cluster needs 7.5 MB/s more at its peak than its live brokers can take."
    );
}

#[test]
fn a_broker_that_is_down_cannot_be_lost_again_and_is_the_first_remedy() {
    let mut cluster = cluster(&[&[(10, 50.0)][..]; 3]);
    cluster.declared = [(1, 100 << 20), (2, 100 << 20), (3, 900 << 20)].into();
    cluster.brokers[2].alive = false;
    let report = report(&cluster, json!({}));
    assert_eq!(report.regions[0].headroom_one_broker_lost_bytes_per_sec, Some(-50 * MIB));
    assert_eq!(report.findings[0].remedy, "Start the brokers that are down, or add 1 broker.");
}
