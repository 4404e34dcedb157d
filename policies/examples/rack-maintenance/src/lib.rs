//! Moves leadership off a rack before its maintenance, and copies no data. `kastellan runs rollback` puts it back.

use kastellan_sdk::run::{self, Severity};
use kastellan_sdk::{
    BrokerId, Grant, Outcome, Partition, Policy, Result, Target, again_when_unblocked, bail, done, json,
    metadata, migrate,
};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The rack that is to lead nothing
    rack: String,
}

struct RackMaintenance;
kastellan_sdk::export!(RackMaintenance);

impl Policy for RackMaintenance {
    const NAME: &str = "rack-maintenance";
    const DESCRIPTION: &str = "Moves leadership off a rack, by changing the order of replicas.";
    const GRANTS: &[Grant] = &[Grant::Reassign, Grant::Elect];
    type Settings = Settings;
    type State = ();

    fn step(Settings { rack }: Settings, _: Option<()>) -> Result<Outcome> {
        let brokers = metadata::brokers()?;
        let leaving: Vec<_> =
            brokers.iter().filter(|it| it.rack.as_ref() == Some(&rack)).map(|it| it.id).collect();
        let unfit: Vec<_> =
            brokers.iter().filter(|it| it.demoted).map(|it| it.id).chain(leaving.clone()).collect();
        if leaving.is_empty() {
            bail!("no broker is in rack {rack}");
        }
        // Which replicas are in sync matters at the time of the change, so it plans only when it may act.
        if run::blocked().is_some() {
            return again_when_unblocked(());
        }
        let mut plan = Vec::new();
        for partition in metadata::all()?.partitions().filter(|it| !it.topic().is_off_limits()) {
            if ![partition.leader(), partition.preferred()].iter().flatten().any(|it| leaving.contains(it)) {
                continue;
            }
            match reordered(partition, &unfit) {
                Some(replicas) => plan.push(Target::new(partition.id(), replicas)),
                None => {
                    let message =
                        format!("{partition} is moving, or has no replica in sync outside rack {rack}");
                    let remedy = "Wait for it, or give it a replica in another rack, before the maintenance.";
                    run::finding(
                        "leader-stays",
                        &partition.to_string(),
                        Severity::Critical,
                        &message,
                        remedy,
                    );
                }
            }
        }
        if plan.is_empty() { done(json!({ "moved": 0 })) } else { migrate(&plan) }
    }
}

/// The same replicas, with one that can lead first and those that must not last.
fn reordered(partition: Partition<'_>, unfit: &[BrokerId]) -> Option<Vec<BrokerId>> {
    let heir = partition.isr().find(|broker| !unfit.contains(broker)).filter(|_| !partition.is_moving())?;
    let mut replicas = partition.replicas().to_vec();
    replicas.sort_by_key(|broker| (*broker != heir, unfit.contains(broker)));
    Some(replicas)
}

#[cfg(test)]
mod tests {
    use kastellan_sdk::{Layout, PartitionSpec};

    use super::*;

    #[test]
    fn a_lagging_replica_is_not_made_the_leader() {
        let lagging = PartitionSpec { isr: vec![1, 3], ..PartitionSpec::new("orders", 0, &[1, 2, 3]) };
        let layout: Layout = [lagging, PartitionSpec::new("orders", 1, &[1, 4])].into_iter().collect();
        let orders: Vec<_> = layout.partitions().map(|partition| reordered(partition, &[1, 4])).collect();
        assert_eq!(orders, [Some(vec![3, 2, 1]), None]);
    }
}
