//! Compares the declared quotas with the cluster's, and decides what to change.

use std::collections::BTreeMap;

use kastellan_sdk::Result;
use kastellan_sdk::quotas::{self, ActiveOverride, Quota};
use serde::{Deserialize, Serialize};

use crate::budget::Share;
use crate::precedence::{self, Lowered};
use crate::quota::{Entity, Slot, Values};
use crate::settings::Settings;

/// The cluster's quotas.
#[derive(Debug, Default)]
pub struct Present {
    /// As they would be with no override.
    pub lasting: Values,
    pub overrides: Vec<Overridden>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Overridden {
    #[serde(flatten, serialize_with = "Slot::in_words")]
    pub slot: Slot,
    pub value: f64,
    pub remaining_secs: u64,
}

impl Present {
    pub fn new(current: Vec<Quota>, overrides: Vec<ActiveOverride>, now_ms: u64) -> Self {
        let split =
            |quota: Quota| (Slot { entity: Entity::from_host(quota.entity), key: quota.key }, quota.value);
        let mut present = Self { lasting: current.into_iter().map(split).collect(), overrides: Vec::new() };
        for ActiveOverride { quota, beneath, until_ms } in overrides {
            let (slot, value) = split(quota);
            match beneath {
                Some(beneath) => present.lasting.insert(slot.clone(), beneath),
                None => present.lasting.remove(&slot),
            };
            let remaining_secs = until_ms.saturating_sub(now_ms).div_ceil(1_000);
            present.overrides.push(Overridden { slot, value, remaining_secs });
        }
        present
    }
}

/// What a job keeps between its runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// As the last run left them.
    kept: Vec<Kept>,
    /// What a run that has not finished was about to set.
    claims: Vec<(Slot, f64)>,
    /// Each counts only while the cluster holds its value.
    lowered: Vec<Lowered>,
    /// Whether other runs, about other clients, share this memory.
    #[serde(skip)]
    shared: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Kept {
    slot: Slot,
    value: f64,
    /// False for one that was right before the job ever ran.
    own: bool,
}

impl Memory {
    /// Keeps what was last seen, and gives up the right to remove it.
    pub fn disown(&mut self) {
        self.kept.iter_mut().for_each(|kept| kept.own = false);
        self.claims.clear();
        self.shared = true;
    }

    /// A claim counts only if the cluster turns out to hold its value, so one that was never set does no harm.
    pub fn claim(&mut self, plan: &Plan) {
        self.lowered.retain(|known| !plan.memory.lowered.contains(known));
        self.lowered.extend(plan.memory.lowered.iter().cloned());
        let changes =
            plan.changes.iter().filter(|it| !matches!(it.reason, Reason::Outranking | Reason::Restored));
        let claims = changes.filter_map(|change| Some((change.slot.clone(), change.after?)));
        let mut by_slot: Values = self.claims.drain(..).collect();
        by_slot.extend(claims);
        self.claims = by_slot.into_iter().collect();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// It is declared for the first time, or with a new value.
    Declared,
    /// A budget's topic has other leaders, or the budget has changed.
    Budget,
    /// Someone else set, changed or removed it.
    Drift,
    /// This job set it, and no longer declares it.
    Undeclared,
    Pruned,
    /// A declared quota would not bind some of its clients without it.
    Outranking,
    /// It was set for a declared quota that has no more need of it.
    Restored,
}

#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten, serialize_with = "Slot::in_words")]
    pub slot: Slot,
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub reason: Reason,
}

impl Change {
    pub fn for_host(&self) -> quotas::Change {
        quotas::Change { entity: self.slot.entity.for_host(), key: self.slot.key.clone(), value: self.after }
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub declared: usize,
    /// The quotas that are not declared and stay.
    pub unmanaged: usize,
    pub changes: Vec<Change>,
    /// What to keep once the changes are made.
    pub memory: Memory,
}

pub fn plan(settings: &Settings, shares: &[Share], present: &Present, memory: &Memory) -> Result<Plan> {
    let budgets: Values =
        shares.iter().map(|it| (it.slot.clone(), it.per_broker_bytes_per_sec as f64)).collect();
    let mut wanted = settings.declared()?;
    wanted.extend(budgets.clone());
    let kept: BTreeMap<&Slot, &Kept> = memory.kept.iter().map(|kept| (&kept.slot, kept)).collect();
    let claims: Values = memory.claims.iter().cloned().collect();
    let is_own = |slot: &Slot, value: f64| {
        kept.get(slot).is_some_and(|kept| kept.own && kept.value == value) || claims.get(slot) == Some(&value)
    };

    let mut plan = Plan { declared: wanted.len(), ..Plan::default() };
    for (slot, &value) in &wanted {
        let before = present.lasting.get(slot).copied();
        let differs = before != Some(value);
        if differs {
            let reason = if before != kept.get(slot).map(|kept| kept.value)
                && !before.is_some_and(|it| is_own(slot, it))
            {
                Reason::Drift
            } else if budgets.contains_key(slot) {
                Reason::Budget
            } else {
                Reason::Declared
            };
            plan.changes.push(Change { slot: slot.clone(), before, after: Some(value), reason });
        }
        plan.memory.kept.push(Kept { slot: slot.clone(), value, own: differs || is_own(slot, value) });
    }

    // What was lowered for a declared quota is worked out afresh, from the values that it replaced.
    let is_standing =
        |it: &&Lowered| present.lasting.get(&it.slot) == Some(&it.value) && !wanted.contains_key(&it.slot);
    let (own, others): (Vec<&Lowered>, Vec<&Lowered>) = memory
        .lowered
        .iter()
        .filter(is_standing)
        .partition(|it| settings.declares() && (!memory.shared || wanted.contains_key(&it.declared)));
    let (mut lasting, mut reasons) = (present.lasting.clone(), BTreeMap::new());
    for Lowered { slot, original, .. } in own {
        lasting.remove(slot);
        lasting.extend(original.map(|value| (slot.clone(), value)));
        reasons.insert(slot.clone(), Reason::Restored);
    }
    lasting.retain(|slot, &mut value| {
        let reason = if wanted.contains_key(slot) {
            return false;
        } else if settings.declares() && is_own(slot, value) {
            Reason::Undeclared
        } else if settings.prune {
            Reason::Pruned
        } else {
            return true;
        };
        reasons.insert(slot.clone(), reason);
        false
    });
    let lowered = precedence::lower_rivals(&wanted, &settings.not_binding(), &lasting);
    for Lowered { slot, value, .. } in &lowered {
        lasting.remove(slot);
        reasons.remove(slot);
        let before = present.lasting.get(slot).copied();
        if before != Some(*value) {
            plan.changes.push(Change {
                slot: slot.clone(),
                before,
                after: Some(*value),
                reason: Reason::Outranking,
            });
        }
    }
    for (slot, reason) in reasons {
        let (before, after) = (present.lasting.get(&slot).copied(), lasting.get(&slot).copied());
        plan.changes.push(Change { slot, before, after, reason });
    }
    plan.unmanaged = lasting.len();
    plan.memory.lowered = others.into_iter().cloned().chain(lowered).collect();
    Ok(plan)
}
