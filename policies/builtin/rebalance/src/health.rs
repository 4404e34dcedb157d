//! What dead brokers mean for a run: heal them, or leave the cluster alone.

use std::collections::BTreeSet;

use kastellan_planner::{self as planner, Goal};
use kastellan_sdk::metrics::{self, Reading};
use kastellan_sdk::run::Severity;
use kastellan_sdk::{BrokerId, Result};

use crate::report::{Note, brokers, note};
use crate::settings::Settings;
use crate::survey::Survey;

#[derive(Debug, Default)]
pub struct Health {
    /// Dead brokers that hold replicas, and that the settings do not remove anyway.
    pub down: BTreeSet<BrokerId>,
    /// Those of them whose replicas are to be replaced.
    pub heal: BTreeSet<BrokerId>,
    pub notes: Vec<Note>,
}

impl Health {
    pub fn read(settings: &Settings, survey: &Survey, goal: &Goal) -> Result<Self> {
        let mut down = survey.holders();
        down.retain(|&id| {
            let listed = goal.brokers.as_ref().is_none_or(|ids| ids.contains(&planner::BrokerId(id)));
            listed && !survey.is_alive(id) && !settings.remove_brokers.contains(&id)
        });
        let wanted = settings.heal_after.is_some() && !down.is_empty();
        let down_secs = if wanted { metrics::latest("broker.down_secs")? } else { Vec::new() };
        Ok(Self::judge(settings, down, &down_secs))
    }

    fn judge(settings: &Settings, down: BTreeSet<BrokerId>, down_secs: &[Reading]) -> Self {
        let Some(heal_after) = settings.heal_after else { return Self { down, ..Self::default() } };
        let limit = settings.max_dead_brokers.unwrap_or(1);
        if down.len() > usize::from(limit) {
            let message =
                format!("{} are down, and max_dead_brokers is {limit}, so none is healed", brokers(&down));
            let remedy = "Look for a fault that they share. If they are gone for good, drain them with remove_brokers.";
            let notes = vec![note("too-many-dead", Severity::Critical, message, remedy)];
            return Self { down, notes, ..Self::default() };
        }
        let overdue = down_secs.iter().filter(|reading| reading.value >= heal_after.0.as_secs_f64());
        let heal = overdue
            .filter_map(|reading| reading.subject.parse().ok())
            .filter(|id| down.contains(id))
            .collect();
        Self { down, heal, notes: Vec::new() }
    }

    /// Why a scheduled run should do nothing.
    pub fn reason_to_wait(&self, survey: &Survey) -> Option<String> {
        if !self.heal.is_empty() {
            None
        } else if !self.down.is_empty() {
            Some(format!("{} {} down", brokers(&self.down), if self.down.len() == 1 { "is" } else { "are" }))
        } else {
            survey.layout.partitions().find(|it| it.is_moving()).map(|it| format!("{it} is being moved"))
        }
    }
}

/// A repair moves only what it must, so that it ends soon.
pub fn repair_only(goal: &mut Goal, healed: &BTreeSet<BrokerId>) {
    goal.brokers.iter_mut().for_each(|listed| listed.retain(|id| !healed.contains(&id.0)));
    goal.remove_brokers.extend(healed.iter().copied().map(planner::BrokerId));
    goal.trigger_percent = Some(f64::INFINITY);
    (goal.only_required, goal.even_dirs) = (true, false);
}

#[cfg(test)]
mod tests {
    use kastellan_sdk::parse_settings;

    use super::*;

    fn healed(settings: &str, down: &[BrokerId]) -> (Vec<BrokerId>, usize) {
        let reading = |(id, value): (&str, f64)| Reading { subject: id.to_owned(), value, measured: true };
        let readings = [("1", 3600.0), ("2", 3599.0)].map(reading);
        let health =
            Health::judge(&parse_settings(settings).unwrap(), down.iter().copied().collect(), &readings);
        (health.heal.into_iter().collect(), health.notes.len())
    }

    #[test]
    fn only_a_broker_known_to_be_dead_long_enough_is_healed() {
        assert_eq!(healed(r#"{"heal_after": "1h", "max_dead_brokers": 3}"#, &[1, 2, 3]), (vec![1], 0));
        assert_eq!(healed("{}", &[1]), (vec![], 0));
    }

    #[test]
    fn none_is_healed_when_too_many_are_dead() {
        assert_eq!(healed(r#"{"heal_after": "1h"}"#, &[1, 2]), (vec![], 1));
    }
}
