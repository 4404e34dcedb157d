//! The report. Rates are bytes a second, and `null` is unknown.

use kastellan_sdk::BrokerId;
use kastellan_sdk::run::Finding;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Report {
    pub summary: String,
    pub findings: Vec<Finding>,
    /// What limits the trust that the figures deserve.
    pub notes: Vec<String>,
    pub history: History,
    /// What the settings give a broker that has no capacity in the config.
    pub broker_capacity_bytes_per_sec: Option<u64>,
    pub regions: Vec<Group>,
    pub logical_clusters: Vec<Group>,
    pub brokers: Vec<BrokerLoad>,
    pub volumes: Vec<VolumeLoad>,
    /// Empty if every broker has one.
    pub log_dirs: Vec<DirLoad>,
    pub reservations: Vec<Reserved>,
    pub best_region: Option<BestRegion>,
}

#[derive(Debug, Serialize)]
pub struct History {
    /// How many minutes of the lookback have a sample.
    pub minutes: u64,
    pub duration: u32,
    pub lookback_secs: u64,
}

/// A region or a logical cluster.
#[derive(Debug, Serialize)]
pub struct Group {
    pub name: String,
    pub brokers: Vec<BrokerId>,
    pub live_brokers: usize,
    pub capacity_bytes_per_sec: u64,
    pub capacity_is_default: bool,
    /// The sum of its brokers' peaks.
    pub actual_bytes_per_sec: Option<i64>,
    pub reserved_bytes_per_sec: i64,
    /// Actual and reserved.
    pub estimated_bytes_per_sec: Option<i64>,
    /// The peak of its brokers' sum.
    pub peak_bytes_per_sec: Option<i64>,
    pub latest_bytes_per_sec: Option<i64>,
    /// False if the traffic was estimated from sizes and offsets.
    pub measured: bool,
    #[serde(flatten)]
    pub other_traffic: OtherTraffic,
    /// These count the simultaneous peak and what is reserved.
    pub used_percent: Option<f64>,
    pub headroom_bytes_per_sec: Option<i64>,
    pub headroom_one_broker_lost_bytes_per_sec: Option<i64>,
    pub headroom_one_rack_lost_bytes_per_sec: Option<i64>,
    pub growth_bytes_per_sec_per_day: Option<i64>,
    pub days_until_traffic_full: Option<f64>,
    pub disk_used_bytes: Option<u64>,
    pub disk_total_bytes: Option<u64>,
    /// Until the first of its disks is.
    pub days_until_disk_full: Option<f64>,
    pub brokers_to_add: Option<u64>,
    pub brokers_to_remove: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct OtherTraffic {
    pub peak_out_bytes_per_sec: Option<i64>,
    pub peak_replication_in_bytes_per_sec: Option<i64>,
    pub peak_replication_out_bytes_per_sec: Option<i64>,
    pub replication_measured: bool,
}

#[derive(Debug, Serialize)]
pub struct BrokerLoad {
    pub id: BrokerId,
    pub rack: Option<String>,
    pub alive: bool,
    /// 0 while it is down.
    pub capacity_bytes_per_sec: u64,
    pub actual_bytes_per_sec: Option<i64>,
    pub reserved_bytes_per_sec: i64,
    pub estimated_bytes_per_sec: Option<i64>,
    pub measured: bool,
    #[serde(flatten)]
    pub other_traffic: OtherTraffic,
    pub headroom_bytes_per_sec: Option<i64>,
    pub days_until_traffic_full: Option<f64>,
    /// These two sum its volumes.
    pub disk_used_bytes: Option<u64>,
    pub disk_total_bytes: Option<u64>,
    /// Until the first of its volumes is.
    pub days_until_disk_full: Option<f64>,
    /// The report lists all brokers' together, so that both lists read as tables.
    #[serde(skip)]
    pub volumes: Vec<VolumeLoad>,
    pub failed_log_dirs: Vec<String>,
    pub history_minutes: u64,
}

/// One file system of a broker.
#[derive(Clone, Debug, Serialize)]
pub struct VolumeLoad {
    pub broker: BrokerId,
    /// The log directories on it; never empty.
    pub dirs: Vec<String>,
    pub used_bytes: Option<u64>,
    pub total_bytes: Option<u64>,
    pub growth_bytes_per_day: Option<i64>,
    pub days_until_full: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DirLoad {
    pub broker: BrokerId,
    pub path: String,
    pub state: &'static str,
    pub replicas: Option<u64>,
    pub data_bytes: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Reserved {
    pub topic: String,
    pub region: Option<String>,
    pub peak_bytes_per_sec: u64,
    /// The topic's own peak so far.
    pub arrived_bytes_per_sec: Option<i64>,
    pub remaining_bytes_per_sec: i64,
}

#[derive(Debug, Serialize)]
pub struct BestRegion {
    pub name: String,
    pub peak_bytes_per_sec: u64,
    pub fits: bool,
    pub fits_with_one_broker_lost: bool,
    /// With the new topic in it.
    pub headroom_bytes_per_sec: i64,
}

pub fn whole(rate: f64) -> i64 {
    rate.round() as i64
}

pub fn tenths(figure: f64) -> f64 {
    (figure * 10.0).round() / 10.0
}

/// To tenths below 100, and whole from there on. Only 0 itself becomes 0, which for days means "full now".
pub fn rounded(figure: f64) -> f64 {
    match figure {
        100.0.. => figure.round(),
        _ if figure > 0.0 => tenths(figure).max(0.1),
        _ => 0.0,
    }
}
