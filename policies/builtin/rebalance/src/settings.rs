//! The settings, and the planner's goal that they stand for.

use std::collections::BTreeMap;
use std::time::Duration;

use kastellan_input::{Bytes, Span};
use kastellan_planner::{self as planner, Goal};
use kastellan_sdk::{BrokerId, Error, Partition, Region, Result, Value, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Map;
use serde_json::value::RawValue;

use crate::topics::Patterns;

const SCHEDULED_TRIGGER_PERCENT: f64 = 10.0;
const MEASURE: Duration = Duration::from_secs(5);
const LONGEST_MEASURE: Duration = Duration::from_secs(60);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The brokers that should hold the topics. Replicas move off every other broker. Default: all.
    pub brokers: Option<Vec<BrokerId>>,
    /// Move `topics` to the brokers of this region.
    pub region: Option<String>,
    /// Drain these brokers. No other replica moves, unless you also give `brokers`, `region` or
    /// `trigger_percent`.
    pub remove_brokers: Vec<BrokerId>,
    /// Move leaders off these brokers, for this run only. If you ask for nothing else, no data is copied.
    pub demote_brokers: Vec<BrokerId>,
    /// Change only these topics. Each is a regular expression for the whole name, so write `logs-.*` and not
    /// `logs-*`. Default: all, internal topics included.
    pub topics: Vec<String>,
    /// Never change these topics. Each is a regular expression for the whole name. Protected topics, and
    /// those outside the job's grants, are always left out.
    pub exclude_topics: Vec<String>,
    /// The new replication factor of `topics`. Default: unchanged.
    #[schemars(range(min = 1))]
    pub replication_factor: Option<u16>,
    /// A new replication factor for each topic, by its exact name, in place of `topics` and
    /// `replication_factor`. If you ask for nothing else, no other replica moves. The run checks the result
    /// at its end.
    pub replication_factors: BTreeMap<String, u16>,
    /// Change only which replica leads each partition, and copy no data.
    pub leaders_only: bool,
    /// Even out the log directories inside each broker. If you ask for nothing else, no replica moves to
    /// another broker.
    pub disks: bool,
    /// Empty these log directories, each written as `BROKER:PATH`. If you ask for nothing else, no replica
    /// moves to another broker.
    pub remove_disks: Vec<String>,
    /// Cordon the brokers and log directories that this run empties, so that later runs put no replicas
    /// there. Default: true.
    pub keep_empty: Option<bool>,
    /// Plan as if no broker had a rack. The `rack-spread` guardrail still applies.
    pub ignore_racks: bool,
    /// The plan fills no disk beyond this percentage. The cluster's `disk` guardrail has a limit of its own.
    /// Default: 85.
    pub max_disk_percent: Option<f64>,
    /// The plan takes no broker's CPU use beyond this percentage. It needs the brokers' Prometheus endpoints.
    /// Default: 80.
    pub max_cpu_percent: Option<f64>,
    /// How long to measure the traffic before planning, if the samples cover less time. It may be 1m at most.
    /// Default: 5s, or 0s for `heal_only` and for work on log directories alone.
    pub measure: Option<Span>,
    /// The most data that one run copies. The worst imbalance is corrected first. Default: no limit.
    pub max_bytes: Option<Bytes>,
    /// Balance only if some broker's load differs from its fair share by more than this percentage. Default:
    /// 10 when a schedule or an event starts the run, and otherwise always balance.
    pub trigger_percent: Option<f64>,
    /// Replace the replicas of a broker that has been down for this long. Default: never.
    pub heal_after: Option<Span>,
    /// Only replace the replicas of dead brokers (see `heal_after`) and of failed log directories. Do not
    /// balance.
    pub heal_only: bool,
    /// If more brokers than this are down, replace no replicas, and report `too-many-dead`. Default: 1.
    pub max_dead_brokers: Option<u16>,
    /// Make the plan, and change nothing. The run's file `plan.json` has the plan, and `before.json` has the
    /// same partitions as they are now.
    pub plan_only: bool,
    /// Carry out this plan instead of making one. It is the JSON, or the file, from an earlier `plan_only`
    /// run with the same settings. A drain still checks at its end that the broker is empty.
    #[schemars(with = "Option<Value>")]
    pub plan: Option<Box<RawValue>>,
    /// Settings for the `migrate` policy, which makes the moves, such as its `throttle`.
    #[schemars(extend("x-continues-as" = {"policy": "migrate", "settings": {"plan_file": "plan.json"}}))]
    pub migrate: Map<String, Value>,
}

fn ids(ids: &[BrokerId]) -> Vec<planner::BrokerId> {
    ids.iter().copied().map(planner::BrokerId).collect()
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        Patterns::new("topics", &self.topics)?;
        Patterns::new("exclude_topics", &self.exclude_topics)?;
        if self.brokers.as_ref().is_some_and(Vec::is_empty) {
            bail!("brokers: the list is empty; leave it out to use all brokers");
        }
        if let Some(id) = self.brokers.iter().flatten().find(|id| self.remove_brokers.contains(id)) {
            bail!("remove_brokers: broker {id} is also listed in brokers");
        }
        if self.region.is_some() && self.topics.is_empty() {
            bail!("region: name the topics that should move there; \".*\" is all of them");
        }
        if self.replication_factor == Some(0) {
            bail!("replication_factor: it must be at least 1");
        }
        if let Some((topic, _)) = self.replication_factors.iter().find(|(_, factor)| **factor == 0) {
            bail!("replication_factors.{topic}: it must be at least 1");
        }
        if !self.replication_factors.is_empty()
            && (self.replication_factor.is_some() || !self.topics.is_empty())
        {
            bail!(
                "replication_factors: it names the topics itself, so it cannot go with topics or replication_factor"
            );
        }
        if self.plan.is_some() && (self.plan_only || self.heal_only || self.heal_after.is_some()) {
            bail!("plan: it cannot go with plan_only, heal_only or heal_after");
        }
        if self.max_disk_percent.is_some_and(|percent| !(1.0..=100.0).contains(&percent)) {
            bail!("max_disk_percent: it must be from 1 to 100");
        }
        if self.max_cpu_percent.is_some_and(|percent| !(1.0..=100.0).contains(&percent)) {
            bail!("max_cpu_percent: it must be from 1 to 100");
        }
        if self.measure() > LONGEST_MEASURE {
            bail!("measure: it may be a minute at most; a server samples for longer");
        }
        self.remove_disks.iter().try_for_each(|text| crate::removal::parse(text).map(drop))?;
        if self.heal_only
            && (self.asks_for_placement()
                || self.asks_for_dirs()
                || self.leaders_only
                || self.trigger_percent.is_some())
        {
            bail!(
                "heal_only: it cannot go with brokers, region, remove_brokers, replication_factor, disks, remove_disks, \
                 leaders_only or trigger_percent"
            );
        }
        if self.trigger_percent.is_some_and(|percent| percent < 0.0) {
            bail!("trigger_percent: it cannot be negative");
        }
        if self.leaders_only
            && (self.asks_for_placement() || self.asks_for_dirs() || self.heal_after.is_some())
        {
            bail!(
                "leaders_only: it moves no replicas, so it cannot go with brokers, region, remove_brokers, \
                 replication_factor, disks, remove_disks or heal_after"
            );
        }
        if let Some(key) =
            ["plan", "plan_file", "then"].into_iter().find(|&key| self.migrate.contains_key(key))
        {
            bail!("migrate.{key}: rebalance sets this itself");
        }
        Ok(())
    }

    /// With the topics of `replication_factors` as its `topics`.
    pub fn resolved(mut self) -> Self {
        self.topics.extend(self.replication_factors.keys().map(|name| name.replace('.', "\\.")));
        self
    }

    pub fn changes_factors(&self) -> bool {
        self.replication_factor.is_some() || !self.replication_factors.is_empty()
    }

    /// Whether `replication_factors` gives its topic another number of replicas.
    pub fn misses_factor(&self, partition: Partition<'_>) -> bool {
        let wanted = self.replication_factors.get(partition.topic().name());
        wanted.is_some_and(|&factor| partition.target().count() != usize::from(factor))
    }

    pub fn keeps_empty(&self) -> bool {
        self.keep_empty.unwrap_or(true)
    }

    pub fn asks_for_placement(&self) -> bool {
        self.brokers.is_some()
            || self.region.is_some()
            || !self.remove_brokers.is_empty()
            || self.changes_factors()
    }

    fn asks_for_dirs(&self) -> bool {
        self.disks || !self.remove_disks.is_empty()
    }

    /// A repair, and work inside the brokers, do not wait for the traffic.
    pub fn measure(&self) -> Duration {
        let is_urgent = self.heal_only || self.asks_for_dirs() && !self.asks_for_placement();
        self.measure.map_or(if is_urgent { Duration::ZERO } else { MEASURE }, |span| span.0)
    }

    /// Whether `brokers` is given, and lacks this one.
    pub fn leaves_out(&self, broker: BrokerId) -> bool {
        self.brokers.as_ref().is_some_and(|listed| !listed.contains(&broker))
    }

    pub fn moves_no_replicas(&self) -> bool {
        self.leaders_only
            || !(self.demote_brokers.is_empty()
                || self.asks_for_placement()
                || self.asks_for_dirs()
                || self.heal_only
                || self.heal_after.is_some())
    }

    pub fn goal(&self, regions: &[Region], scheduled: bool) -> Result<Goal> {
        let brokers = match &self.region {
            Some(name) => Some(self.brokers_in(name, regions)?),
            None => self.brokers.clone(),
        };
        let default = Goal::default();
        Ok(Goal {
            // Naming both the topics and their place is a request to move them there.
            cross_regions: brokers.is_some() && !self.topics.is_empty(),
            // A list of brokers, or a trigger, asks for balance as well.
            only_required: (!self.remove_brokers.is_empty() || !self.replication_factors.is_empty())
                && brokers.is_none()
                && self.trigger_percent.is_none()
                || self.asks_for_dirs() && !self.asks_for_placement()
                || self.heal_only,
            even_dirs: self.disks,
            max_cpu_percent: self.max_cpu_percent.unwrap_or(default.max_cpu_percent),
            brokers: brokers.as_deref().map(ids),
            remove_brokers: ids(&self.remove_brokers),
            demote_brokers: ids(&self.demote_brokers),
            replication_factor: self.replication_factor,
            topic_factors: self.replication_factors.clone(),
            ignore_racks: self.ignore_racks,
            leaders_only: self.moves_no_replicas(),
            max_disk_percent: self.max_disk_percent.unwrap_or(default.max_disk_percent),
            max_bytes: self.max_bytes.map(|bytes| bytes.0),
            trigger_percent: match self.heal_only {
                true => Some(f64::INFINITY),
                false => self.trigger_percent.or(scheduled.then_some(SCHEDULED_TRIGGER_PERCENT)),
            },
        })
    }

    fn brokers_in(&self, name: &str, regions: &[Region]) -> Result<Vec<BrokerId>> {
        let Some(region) = regions.iter().find(|region| region.name == name) else {
            let known: Vec<_> = regions.iter().map(|region| region.name.as_str()).collect();
            let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
            return Err(Error::bad_request(format_args!(
                "region: the cluster has no region {name:?}; it has {known}"
            )));
        };
        if let Some(id) = self.brokers.iter().flatten().find(|id| !region.brokers.contains(id)) {
            return Err(Error::bad_request(format_args!(
                "brokers: broker {id} is not in the region {name:?}"
            )));
        }
        let chosen = self.brokers.as_ref().unwrap_or(&region.brokers);
        Ok(chosen.iter().copied().filter(|id| !self.remove_brokers.contains(id)).collect())
    }
}

#[cfg(test)]
mod tests {
    use kastellan_sdk::{parse_settings, validate};

    use super::*;

    fn goal(json: &str, scheduled: bool) -> Result<Goal> {
        let cold = Region { name: "cold".into(), brokers: vec![4, 5, 6], ..Region::default() };
        parse_settings::<Settings>(json)?.goal(&[cold], scheduled)
    }

    #[test]
    fn a_bad_setting_is_named() {
        for (json, start) in [
            (r#"{"topics": ["a("]}"#, "topics: \"a(\" is not a regular expression"),
            (r#"{"brokers": []}"#, "brokers: the list is empty"),
            (r#"{"brokers": [1], "remove_brokers": [1]}"#, "remove_brokers: broker 1"),
            (r#"{"max_disk_percent": 0.85}"#, "max_disk_percent: "),
            (r#"{"leaders_only": true, "remove_brokers": [1]}"#, "leaders_only: "),
            (r#"{"migrate": {"plan": {}}}"#, "migrate.plan: "),
            (r#"{"region": "cold"}"#, "region: "),
            (r#"{"remove_disks": ["/data/b"]}"#, "remove_disks: \"/data/b\" is not a broker and a path"),
            (r#"{"heal_only": true, "disks": true}"#, "heal_only: "),
            (r#"{"replication_factors": {"a": 0}}"#, "replication_factors.a: "),
            (r#"{"replication_factors": {"a": 2}, "topics": ["b"]}"#, "replication_factors: "),
            (r#"{"plan": {"partitions": []}, "plan_only": true}"#, "plan: "),
            (r#"{"measure": "2m"}"#, "measure: "),
        ] {
            let message = validate::<crate::Rebalance>(json).unwrap_err().message;
            assert!(message.starts_with(start), "{message}");
        }
    }

    #[test]
    fn the_trigger_applies_by_default_only_on_a_schedule() {
        assert_eq!(goal("{}", true).unwrap().trigger_percent, Some(10.0));
        assert_eq!(goal("{}", false).unwrap(), Goal::default());
    }

    #[test]
    fn demoting_alone_copies_nothing() {
        assert!(goal(r#"{"demote_brokers": [1]}"#, false).unwrap().leaders_only);
        assert!(!goal(r#"{"demote_brokers": [1], "remove_brokers": [2]}"#, false).unwrap().leaders_only);
    }

    #[test]
    fn a_region_stands_for_its_brokers() {
        let moved = goal(r#"{"region": "cold", "topics": ["a"], "remove_brokers": [5]}"#, false).unwrap();
        assert_eq!((moved.brokers, moved.cross_regions), (Some(ids(&[4, 6])), true));
        let error = goal(r#"{"region": "warm", "topics": ["a"]}"#, false).unwrap_err();
        assert_eq!(error.message, "region: the cluster has no region \"warm\"; it has cold");
    }
}
