//! Which of Kafka's client quotas applies to whom. The host uses it for overrides, and the `quotas` policy for
//! declared quotas and budgets.
//!
//! For each key, Kafka's `ClientQuotaManager` gives a client the first quota that exists in the order of
//! [`Entity`]'s parts: by user, and then by client id, a name before the default before no such part.

use std::collections::{BTreeMap, BTreeSet};

pub const USER: &str = "user";
pub const CLIENT_ID: &str = "client-id";

/// An entity's user or client id, in Kafka's order of precedence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Named(String),
    /// Stands for whoever has no quota by name.
    Default,
    Absent,
}

impl Part {
    fn is_named(&self) -> bool {
        matches!(self, Self::Named(_))
    }

    /// Itself and the parts that it falls back to, in order.
    fn fallbacks(&self) -> impl Iterator<Item = Self> {
        self.is_named().then(|| self.clone()).into_iter().chain([Self::Default, Self::Absent])
    }
}

/// Of two entities that match one client, the lesser applies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entity {
    pub user: Part,
    pub client: Part,
}

impl Entity {
    /// Takes each kind with its name, or `None` for the default. An address has no place in this order.
    pub fn from_parts<'k, 'n>(parts: impl IntoIterator<Item = (&'k str, Option<&'n str>)>) -> Option<Self> {
        let mut entity = Self { user: Part::Absent, client: Part::Absent };
        for (kind, name) in parts {
            let part = name.map_or(Part::Default, |name| Part::Named(name.to_owned()));
            match kind {
                USER => entity.user = part,
                CLIENT_ID => entity.client = part,
                _ => return None,
            }
        }
        Some(entity)
    }

    pub fn parts(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        [(USER, &self.user), (CLIENT_ID, &self.client)].into_iter().filter_map(|(kind, part)| match part {
            Part::Named(name) => Some((kind, Some(name.as_str()))),
            Part::Default => Some((kind, None)),
            Part::Absent => None,
        })
    }
}

/// A quota that applies to some clients where another might have.
#[derive(Clone, Debug, PartialEq)]
pub struct Rival {
    pub entity: Entity,
    pub value: f64,
    /// The entity that matches just the clients which the two have in common, and outranks both.
    pub overlap: Entity,
}

/// A cluster's quotas of one key.
#[derive(Clone, Debug, Default)]
pub struct Quotas(pub BTreeMap<Entity, f64>);

impl Quotas {
    /// The quota that applies to the clients of a user and client id.
    fn applying_to(&self, overlap: Entity) -> Option<Rival> {
        let (entity, value) = overlap.user.fallbacks().find_map(|user| {
            overlap.client.fallbacks().find_map(|client| {
                let entity = Entity { user: user.clone(), client };
                self.0.get(&entity).map(|&value| (entity, value))
            })
        })?;
        Some(Rival { entity, value, overlap })
    }

    /// The quotas with a `wanted` value that outrank one of `target`, for clients that it names.
    pub fn outranking(&self, target: &Entity, wanted: impl Fn(f64) -> bool) -> Vec<Rival> {
        let first_of = |user: &Part| Entity { user: user.clone(), client: Part::Named(String::new()) };
        let rivals: Vec<(&Entity, &f64)> = match (&target.user, &target.client) {
            (Part::Absent, client) => {
                // A user with a quota by name is not among those for whom a default is meant.
                let first =
                    first_of(&if client.is_named() { Part::Named(String::new()) } else { Part::Default });
                let of_users = self.0.range(first..first_of(&Part::Absent));
                let mut matching: Vec<_> =
                    of_users.filter(|(it, _)| it.client == *client || !it.client.is_named()).collect();
                matching.dedup_by_key(|(entity, _)| &entity.user);
                matching
            }
            (user, Part::Absent) => self.0.range(&first_of(user)..target).collect(),
            _ => Vec::new(),
        };
        let rival = |(entity, &value): (&Entity, &f64)| {
            let client = (&entity.client).min(&target.client).clone();
            Rival { entity: entity.clone(), value, overlap: Entity { user: entity.user.clone(), client } }
        };
        rivals.into_iter().filter(|(_, value)| wanted(**value)).map(rival).collect()
    }

    /// The quotas of named client ids that apply now, and that a new quota of `target` would outrank.
    fn outranked_by(&self, target: &Entity) -> Vec<Rival> {
        if target.user == Part::Absent || target.client.is_named() {
            return Vec::new();
        }
        let clients: BTreeSet<&Part> =
            self.0.keys().map(|it| &it.client).filter(|it| it.is_named()).collect();
        let overlap = |client: &Part| Entity { user: target.user.clone(), client: client.clone() };
        let rivals = clients.into_iter().filter_map(|client| self.applying_to(overlap(client)));
        rivals.filter(|rival| rival.entity.client.is_named() && *target < rival.entity).collect()
    }

    /// What to set, beside `target` itself, so that none of its clients gets more than `limit`. A client whose
    /// own quota is lower keeps that.
    pub fn beside_override(&self, target: &Entity, limit: f64) -> Vec<(Entity, f64)> {
        let higher = self.outranking(target, |value| value > limit).into_iter();
        let lower = self.outranked_by(target).into_iter().filter(|rival| rival.value < limit);
        higher.chain(lower).map(|rival| (rival.overlap, rival.value.min(limit))).collect()
    }
}

#[cfg(test)]
mod tests;
