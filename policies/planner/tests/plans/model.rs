//! A cluster as plain data, which a plan can be applied to.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_planner::{Broker, BrokerId, Cluster, Error, Goal, NoteKind, Partition, Plan, Scope, plan};

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub topic: usize,
    pub replicas: Vec<BrokerId>,
    pub out_of_sync: Vec<BrokerId>,
    pub lost: Vec<BrokerId>,
    pub min_isr: Option<u16>,
    pub size: u64,
    pub traffic: f64,
    pub moving: bool,
}

impl Part {
    pub fn new(topic: usize, replicas: &[i32], size: u64) -> Self {
        Self {
            topic,
            replicas: ids(replicas.iter().copied()),
            out_of_sync: vec![],
            lost: vec![],
            min_isr: Some(1),
            size,
            traffic: 0.0,
            moving: false,
        }
    }
}

/// A partition's number is its position in `parts`, where each topic's are adjacent.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub brokers: Vec<Broker>,
    pub parts: Vec<Part>,
    pub excluded: BTreeSet<usize>,
}

pub fn ids(ids: impl IntoIterator<Item = i32>) -> Vec<BrokerId> {
    ids.into_iter().map(BrokerId).collect()
}

/// Brokers from 1 up, one for each letter, which is its rack. A dash is no rack.
pub fn brokers(racks: &str) -> Vec<Broker> {
    let broker = |(id, rack): (i32, char)| Broker {
        rack: (rack != '-').then(|| rack.to_string()),
        ..Broker::new(BrokerId(id))
    };
    (1..).zip(racks.chars()).map(broker).collect()
}

pub fn kinds(plan: &Plan) -> Vec<NoteKind> {
    plan.notes.iter().map(|note| note.kind).collect()
}

impl Model {
    pub fn new(racks: &str, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { brokers: brokers(racks), parts: parts.into_iter().collect(), excluded: BTreeSet::new() }
    }

    pub fn broker(&self, id: BrokerId) -> &Broker {
        &self.brokers[id.0 as usize - 1]
    }

    pub fn racks(&self, replicas: &[BrokerId]) -> usize {
        replicas.iter().map(|&id| &self.broker(id).rack).collect::<BTreeSet<_>>().len()
    }

    pub fn bytes(&self) -> BTreeMap<BrokerId, u64> {
        let mut bytes: BTreeMap<_, _> = self.brokers.iter().map(|broker| (broker.id, 0)).collect();
        for part in &self.parts {
            part.replicas.iter().for_each(|&id| *bytes.entry(id).or_default() += part.size);
        }
        bytes
    }

    pub fn leaders(&self) -> Vec<usize> {
        self.brokers
            .iter()
            .map(|b| self.parts.iter().filter(|part| part.replicas[0] == b.id).count())
            .collect()
    }

    /// The plan, and the cluster once it is carried out.
    pub fn try_plan(&self, goal: &Goal) -> Result<(Plan, Self), Error> {
        let mut cluster = Cluster::new(self.brokers.clone());
        let mut numbers = 0..;
        for parts in self.parts.chunk_by(|a, b| a.topic == b.topic) {
            let scope =
                if self.excluded.contains(&parts[0].topic) { Scope::Excluded } else { Scope::Included };
            let mut topic = cluster.add_topic(format!("t{}", parts[0].topic), scope);
            for (part, number) in parts.iter().zip(&mut numbers) {
                topic.add(Partition {
                    number,
                    replicas: &part.replicas,
                    out_of_sync: &part.out_of_sync,
                    lost: &part.lost,
                    min_isr: part.min_isr,
                    size_bytes: Some(part.size),
                    bytes_in_per_sec: Some(part.traffic),
                    moving: part.moving,
                });
            }
        }
        let plan = plan(&cluster, goal)?;
        let mut after = self.clone();
        for change in plan.changes(&cluster) {
            after.parts[change.partition as usize].replicas = change.replicas.to_vec();
        }
        Ok((plan, after))
    }

    pub fn plan(&self, goal: &Goal) -> (Plan, Self) {
        self.try_plan(goal).unwrap()
    }
}
