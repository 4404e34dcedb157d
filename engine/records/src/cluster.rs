//! What is remembered of a cluster.

use std::path::PathBuf;

use kastellan_model::{ApprovalRule, Guardrails, Marks, Region};
use serde::{Deserialize, Serialize};

/// One is stored under each name, with its id, address and regions, and one under each id, with its marks, freeze
/// and claim. Until a name's id is known, the name's record holds those too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterRecord {
    /// Kafka's own id, from the first time that the cluster answered.
    pub id: Option<String>,
    pub address: Option<Address>,
    pub marks: Marks,
    /// Why an operator froze it.
    pub frozen: Option<String>,
    /// What is remembered of it comes from a backup, and no operator has yet allowed changes to it.
    pub restored: bool,
    /// Kept, so that it also holds for a command that is given no config.
    pub approval: ApprovalRule,
    /// As last configured, to notice a change.
    pub regions: Option<Vec<Region>>,
    pub claim: Claim,
}

impl ClusterRecord {
    /// A cluster that is frozen already keeps its reasons, and gains this one while there is room.
    pub fn freeze(&mut self, reason: &str) {
        const REASONS_BYTES: usize = 4_000;
        match &mut self.frozen {
            Some(all)
                if all.len() > REASONS_BYTES || format!("; {all}; ").contains(&format!("; {reason}; ")) => {}
            Some(all) => *all += &format!("; {reason}"),
            None => self.frozen = Some(reason.to_owned()),
        }
    }
}

/// Enough to finish a run when the next start does not configure its cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub bootstrap_servers: String,
    pub command_config: Option<PathBuf>,
    pub ledger: bool,
    pub guardrails: Guardrails,
}

/// Whether the cluster's ledger may hold this Kastellan's claim.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Claim {
    #[default]
    None,
    Written,
}
