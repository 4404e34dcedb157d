//! `--verify`: compares a reassignment with the cluster.

use kastellan_model::{BrokerId, PartitionId, Replicas};
use serde::Serialize;

use super::files::{self, Plan};
use super::live::{Live, topics_of};
use super::runs::{self, LiveRun};
use super::{join, throttles};
use crate::exit::Exit;
use crate::output;
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    Completed,
    InProgress,
    /// Nothing is moving it, and it is not where the file says.
    Differs,
}

#[derive(Serialize)]
pub struct Status {
    partitions: Vec<PartitionStatus>,
    log_dirs: Vec<DirStatus>,
}

#[derive(Serialize)]
struct PartitionStatus {
    #[serde(flatten)]
    id: PartitionId,
    state: State,
    replicas: Replicas,
    target: Replicas,
}

#[derive(Serialize)]
struct DirStatus {
    #[serde(flatten)]
    id: PartitionId,
    broker: BrokerId,
    dir: Option<String>,
    future_dir: Option<String>,
    target: String,
}

impl Status {
    /// A partition that one of `runs` has yet to start is in progress, too.
    pub async fn read(cluster: &Live, plan: &Plan, runs: &[LiveRun]) -> anyhow::Result<Self> {
        let now = cluster.of_topics(&topics_of(plan.keys()), files::names_dirs(plan)).await?;
        let mut status = Self { partitions: Vec::new(), log_dirs: Vec::new() };
        for (id, wanted) in plan {
            let partition = now.get(id);
            let replicas = partition.map(|partition| partition.replicas.clone()).unwrap_or_default();
            let target: Replicas = wanted.replicas.iter().copied().map(BrokerId).collect();
            let state = match partition {
                Some(partition) if partition.is_moving() => State::InProgress,
                _ if replicas == target => State::Completed,
                Some(_) if runs.iter().any(|run| run.plan.contains_key(id)) => State::InProgress,
                _ => State::Differs,
            };
            status.partitions.push(PartitionStatus { id: id.clone(), state, replicas, target });
            for (broker, target) in &wanted.dirs {
                let broker = BrokerId(*broker);
                let replica = partition.and_then(|partition| partition.dir_on(broker));
                status.log_dirs.push(DirStatus {
                    id: id.clone(),
                    broker,
                    dir: replica.map(|replica| replica.dir.clone()),
                    future_dir: replica.and_then(|replica| replica.future_dir.clone()),
                    target: target.trim_end_matches('/').to_owned(),
                });
            }
        }
        status.log_dirs.sort_by(|a, b| (a.broker, &a.id).cmp(&(b.broker, &b.id)));
        Ok(status)
    }

    pub fn text(&self) -> String {
        let partitions = join(self.partitions.iter().map(PartitionStatus::line), "\n");
        let dirs = join(self.log_dirs.iter().map(DirStatus::line), "\n");
        format!("Status of partition reassignment:\n{partitions}\n{dirs}")
    }
}

impl PartitionStatus {
    fn line(&self) -> String {
        let id = &self.id;
        match self.state {
            State::Completed => format!("Reassignment of partition {id} is completed."),
            State::InProgress => format!("Reassignment of partition {id} is still in progress."),
            State::Differs => format!(
                "There is no active reassignment of partition {id}, but replica set is {} rather than {}.",
                join(&self.replicas, ","),
                join(&self.target, ","),
            ),
        }
    }
}

impl DirStatus {
    fn line(&self) -> String {
        let Self { id, broker, target, .. } = self;
        match (&self.dir, &self.future_dir) {
            (None, _) => {
                format!("Partition {id} cannot be found in any live log directory on broker {broker}.")
            }
            (_, Some(future)) if future == target => {
                format!("Reassignment of replica {id}-{broker} is still in progress.")
            }
            (_, Some(future)) => {
                format!(
                    "Partition {id} on broker {broker} is being moved to log dir {future} instead of {target}."
                )
            }
            (Some(dir), None) if dir == target => {
                format!("Reassignment of replica {id}-{broker} completed successfully.")
            }
            (Some(dir), None) => {
                format!(
                    "Partition {id} on broker {broker} is not being moved from log dir {dir} to {target}."
                )
            }
        }
    }
}

/// Exits with 0 whatever it finds, as Kafka's tool does.
pub async fn run(target: &Target, plan: &Plan, preserve_throttles: bool) -> anyhow::Result<Exit> {
    let cluster = Live::open(target).await?;
    let runs = runs::live(target).await?;
    let status = Status::read(&cluster, plan, &runs).await?;
    if target.json {
        output::json(&status)?;
    } else {
        output::line(status.text())?;
    }
    if !preserve_throttles && runs.is_empty() && status.log_dirs.iter().all(|dir| dir.future_dir.is_none()) {
        throttles::clear_if_idle(target, &cluster, plan).await?;
    }
    Ok(Exit::Success)
}
