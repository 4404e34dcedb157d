//! Makes declared quotas bind where Kafka would give their clients a higher one.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_precedence::{Part, Quotas};
use serde::{Deserialize, Serialize};

use crate::quota::{Entity, Slot, Values};

/// A quota that is set for the sake of a declared one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lowered {
    pub slot: Slot,
    pub value: f64,
    /// What it replaces, and what comes back.
    pub original: Option<f64>,
    pub declared: Slot,
}

/// A quota that outranks another.
pub struct Rival {
    pub entity: Entity,
    /// Where to limit just the clients that the two have in common.
    pub overlap: Slot,
}

/// Quotas in Kafka's order of precedence, by key.
#[derive(Default)]
pub struct Ranking(BTreeMap<String, Quotas>);

impl Ranking {
    pub fn of<'a>(values: impl IntoIterator<Item = (&'a Slot, &'a f64)>) -> Self {
        let mut ranking = Self::default();
        values.into_iter().for_each(|(slot, &value)| ranking.set(slot, value));
        ranking
    }

    fn set(&mut self, slot: &Slot, value: f64) {
        self.0.entry(slot.key.clone()).or_default().0.extend(slot.entity.ranked().map(|it| (it, value)));
    }

    pub fn higher_rivals(&self, slot: &Slot, value: f64) -> Vec<Rival> {
        let Some((quotas, target)) = self.0.get(&slot.key).zip(slot.entity.ranked()) else {
            return Vec::new();
        };
        let higher = quotas.outranking(&target, |theirs| theirs > value).into_iter();
        let rivals = higher.map(|rival| Rival {
            entity: Entity::from_ranked(&rival.entity),
            overlap: Slot { entity: Entity::from_ranked(&rival.overlap), key: slot.key.clone() },
        });
        rivals.collect()
    }
}

/// What to set beside the `declared` quotas, given the `others` that stay. A declared quota is never lowered.
pub fn lower_rivals(declared: &Values, not_binding: &BTreeSet<Slot>, others: &Values) -> Vec<Lowered> {
    let mut ranking = Ranking::of(others.iter().chain(declared));
    let mut binding: Vec<_> = declared.iter().filter(|(slot, _)| !not_binding.contains(slot)).collect();
    // Users first, so that a client id is never given more than its user is about to have.
    binding.sort_by_cached_key(|(slot, _)| slot.entity.ranked().map(|it| it.user == Part::Absent));
    let mut lowered = BTreeMap::new();
    for (source, &value) in binding {
        for Rival { overlap: slot, .. } in ranking.higher_rivals(source, value) {
            if !declared.contains_key(&slot) {
                ranking.set(&slot, value);
                let original = others.get(&slot).copied();
                lowered.insert(slot.clone(), Lowered { slot, value, original, declared: source.clone() });
            }
        }
    }
    lowered.into_values().collect()
}
