// Sends println! and eprintln! to the run's log.
#[macro_use]
extern crate kastellan_print;

use kastellan_sdk::run::{self, Severity};
use kastellan_sdk::{Grant, Outcome, Policy, Result, done, json, metadata};

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// The fewest replicas that a partition may have
    #[serde(default = "two")]
    #[schemars(range(min = 1))]
    min_replicas: usize,
}

fn two() -> usize {
    2
}

struct ThinTopics;
kastellan_sdk::export!(ThinTopics);

impl Policy for ThinTopics {
    const NAME: &str = "policy-name";
    const DESCRIPTION: &str = "Finds topics with too few replicas.";
    const GRANTS: &[Grant] = &[];
    type Settings = Settings;
    type State = ();

    fn step(Settings { min_replicas }: Settings, _: Option<()>) -> Result<Outcome> {
        let layout = metadata::all()?;
        let topics: Vec<_> = layout.topics().filter(|topic| !topic.is_internal()).collect();
        let mut thin = Vec::new();
        for topic in &topics {
            if topic.partitions().any(|partition| partition.replicas().len() < min_replicas) {
                let (name, remedy) = (topic.name(), "Raise its replication factor.");
                let message = format!("{name} has a partition with fewer than {min_replicas} replicas");
                run::finding("too-few-replicas", name, Severity::Warning, &message, remedy);
                thin.push(name);
            }
        }
        println!("checked {} topics", topics.len());
        done(json!({ "thin": thin }))
    }
}
