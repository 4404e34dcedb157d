//! Reads all that the assessment needs. Only `dirs` reads too; the rest of this crate is pure.

use std::collections::BTreeMap;

use kastellan_sdk::metadata::LogDir;
use kastellan_sdk::metrics::Series;
use kastellan_sdk::{Broker, BrokerId, Code, Region, Result, metadata, metrics, run};

use crate::dirs;
use crate::report::DirLoad;
use crate::settings::{Method, Settings};

pub type ByBroker = BTreeMap<BrokerId, Series>;

#[derive(Default)]
pub struct Cluster {
    pub brokers: Vec<Broker>,
    pub regions: Vec<Region>,
    /// What the config says can be produced to each broker.
    pub declared: BTreeMap<BrokerId, u64>,
    /// The most replicas that a partition has, among those that each broker is the first replica of.
    pub widest: BTreeMap<BrokerId, usize>,
    pub log_dirs: Vec<LogDir>,
    /// Only if some broker has several directories.
    pub dir_loads: Vec<DirLoad>,
    pub bytes_in: ByBroker,
    pub bytes_out: ByBroker,
    pub replication_in: ByBroker,
    pub replication_out: ByBroker,
    pub disk_used: ByBroker,
    /// Of each log directory's volume, by `BROKER:PATH`.
    pub dir_used: BTreeMap<String, Series>,
    /// Of the reserved topics.
    pub topic_bytes_in: Vec<Series>,
    /// Of the reserved topics that exist: one entry for each partition with a leader.
    pub topic_leaders: BTreeMap<String, Vec<BrokerId>>,
}

impl Cluster {
    pub fn read(settings: &Settings, method: &Method) -> Result<Self> {
        let since_ms = run::now_ms().saturating_sub(method.lookback_ms);
        let by_broker = |metric: &str| -> Result<ByBroker> {
            let all = metrics::history(metric, &[], since_ms)?.into_iter();
            Ok(all.filter_map(|series| Some((series.subject.parse().ok()?, series))).collect())
        };
        let mut cluster = Self {
            brokers: metadata::brokers()?,
            regions: metadata::regions(),
            declared: metadata::capacities().iter().filter_map(|it| Some((it.broker, it.produce?))).collect(),
            log_dirs: match metadata::log_dirs() {
                Err(error) if error.code == Code::Unknown => Vec::new(),
                dirs => dirs?,
            },
            bytes_in: by_broker("broker.bytes_in_per_sec")?,
            bytes_out: by_broker("broker.bytes_out_per_sec")?,
            replication_in: by_broker("broker.replication_in_bytes_per_sec")?,
            replication_out: by_broker("broker.replication_out_bytes_per_sec")?,
            disk_used: by_broker("broker.disk_used_bytes")?,
            ..Self::default()
        };
        let layout = metadata::all()?;
        if cluster.log_dirs.windows(2).any(|pair| pair[0].broker == pair[1].broker) {
            let all = metrics::history("log_dir.disk_used_bytes", &[], since_ms)?.into_iter();
            cluster.dir_used = all.map(|series| (series.subject.clone(), series)).collect();
            cluster.dir_loads = dirs::read(&cluster.log_dirs, &layout)?;
        }
        let mut widest = vec![0; cluster.brokers.len()];
        for partition in layout.partitions().filter(|it| it.topic().name() != metrics::PROBE_TOPIC) {
            let first = cluster.brokers.binary_search_by_key(&partition.preferred(), |it| Some(it.id));
            first.into_iter().for_each(|at| widest[at] = partition.target().count().max(widest[at]));
        }
        cluster.widest = cluster.brokers.iter().map(|it| it.id).zip(widest).collect();
        let reserved: Vec<String> = settings.reservations.iter().map(|it| it.topic.clone()).collect();
        if !reserved.is_empty() {
            cluster.topic_bytes_in = metrics::history("topic.bytes_in_per_sec", &reserved, since_ms)?;
            for topic in metadata::of_topics(&reserved)?.topics() {
                let leaders = topic.partitions().filter_map(|partition| partition.leader());
                cluster.topic_leaders.insert(topic.name().to_owned(), leaders.collect());
            }
        }
        Ok(cluster)
    }
}
