//! What the migration asks of its host, in plain values, so that it runs natively in tests.

use std::collections::BTreeMap;

pub use kastellan_sdk::retention::Limit as RetentionLimit;
pub use kastellan_sdk::{BrokerId, Code, Error, PartitionId, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replica {
    pub broker: BrokerId,
    pub in_sync: bool,
    pub adding: bool,
    pub removing: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub broker: BrokerId,
    pub dir: String,
    pub bytes: u64,
    /// The copy that is being made in another directory of the same broker.
    pub future: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    /// Empty where unknown.
    pub topic_id: String,
    pub leader: Option<BrokerId>,
    pub replicas: Vec<Replica>,
    pub bytes_in_per_sec: Option<f64>,
    /// Only those of brokers that answered.
    pub logs: Vec<Log>,
}

impl Partition {
    pub fn is_moving(&self) -> bool {
        self.replicas.iter().any(|replica| replica.adding || replica.removing)
    }

    /// Where it will be once any move has ended.
    pub fn target(&self) -> Vec<BrokerId> {
        self.replicas.iter().filter(|replica| !replica.removing).map(|replica| replica.broker).collect()
    }

    pub fn is_on(&self, brokers: &[BrokerId]) -> bool {
        !self.is_moving() && self.replicas.iter().map(|replica| &replica.broker).eq(brokers)
    }

    pub fn is_in_sync(&self, broker: BrokerId) -> bool {
        self.replicas.iter().any(|replica| replica.broker == broker && replica.in_sync)
    }

    pub fn log_on(&self, broker: BrokerId) -> Option<&Log> {
        self.logs.iter().find(|log| log.broker == broker && !log.future)
    }

    /// What a new replica has to copy.
    pub fn size(&self) -> Option<u64> {
        let leader = self.leader.and_then(|leader| self.log_on(leader));
        leader.map(|log| log.bytes).or_else(|| self.logs.iter().map(|log| log.bytes).max())
    }
}

pub type Refusals = BTreeMap<PartitionId, Error>;
pub type Target<'a> = (&'a PartitionId, &'a [BrokerId]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockReason {
    Window,
    Preempted,
    /// A pause, a freeze, or whatever a later host adds.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub reason: BlockReason,
    pub message: String,
}

/// What is fixed for the length of one step.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub now_ms: u64,
    pub utc_offset_secs: i32,
    pub dry_run: bool,
    pub rollback: bool,
    pub block: Option<Block>,
    pub operator_min: Option<u64>,
    pub operator_max: Option<u64>,
}

/// A partition with replicas that should be in sync and are not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lag {
    pub leader: Option<BrokerId>,
    pub behind: Vec<BrokerId>,
    pub moving: bool,
}

pub trait Host {
    fn context(&self) -> Context;
    /// Later than the context's by what the step's calls have taken.
    fn now_ms(&self) -> u64;
    fn info(&self, message: &str);
    fn warn(&self, message: &str);
    fn finding(&self, code: &str, subject: &str, message: &str, remedy: &str);
    fn progress(&self, progress: &crate::progress::Progress);
    /// Asks to be woken when a broker dies or returns and, with `lag`, when a replica falls out of sync.
    fn watch(&self, lag: bool);

    fn load(&self, key: &str) -> Result<Option<Vec<u8>>>;
    fn save(&self, key: &str, value: &[u8]) -> Result<()>;

    /// Whether each known broker is alive.
    fn brokers(&self) -> Result<BTreeMap<BrokerId, bool>>;
    /// How many replicas each broker holds. Reads the whole cluster.
    fn replica_counts(&self) -> Result<BTreeMap<BrokerId, u32>>;
    /// One answer an id, with its logs; `None` for a partition that does not exist.
    fn partitions(&self, ids: &[&PartitionId]) -> Result<Vec<Option<Partition>>>;
    /// The size of each of a topic's partitions, by number.
    fn topic_sizes(&self, topic: &str) -> Result<Vec<Option<u64>>>;
    fn lagging(&self) -> Result<Vec<Lag>>;
    fn produce_latency_ms(&self) -> Result<BTreeMap<BrokerId, f64>>;
    /// Bytes a second that each broker's clients leave of its capacity, where both are known.
    fn spare_capacity(&self) -> BTreeMap<BrokerId, u64>;

    fn check(&self, targets: &[Target], resize: bool) -> Result<Refusals>;
    fn start(&self, targets: &[Target], resize: bool) -> Result<Refusals>;
    fn cancel(&self, partitions: &[&PartitionId]) -> Result<Refusals>;
    /// This run's unfinished moves, each with its target.
    fn in_flight(&self) -> BTreeMap<PartitionId, Vec<BrokerId>>;
    fn set_log_dir(&self, partition: &PartitionId, broker: BrokerId, dir: &str) -> Result<()>;
    fn elect(&self, partitions: &[&PartitionId]) -> Result<Refusals>;

    fn rates(&self) -> BTreeMap<BrokerId, u64>;
    fn set_rates(&self, rates: &[(BrokerId, u64)], reason: &str) -> Result<()>;
    fn clear_rates(&self, brokers: &[BrokerId]) -> Result<()>;
    /// Fails as `busy` while another run is moving data, and the host then repeats the step when that one is done.
    fn take_turn(&self) -> Result<()> {
        self.set_rates(&[], "the run has its turn")
            .or_else(|error| if error.code == Code::Denied { Ok(()) } else { Err(error) })
    }

    fn is_tiered(&self, topic: &str) -> Result<bool>;
    fn estimate_trim(&self, topic: &str, limit: RetentionLimit) -> Result<Option<u64>>;
    fn lower_retention(&self, topic: &str, limit: RetentionLimit, for_ms: u64) -> Result<bool>;
    fn restore_retention(&self, topic: &str) -> Result<()>;
}
