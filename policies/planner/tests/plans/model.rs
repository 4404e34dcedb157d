//! A cluster as plain data, which a plan can be applied to.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_planner::{
    Broker, BrokerId, Cluster, Error, Goal, Log, NoteKind, Partition, Plan, Scope, plan,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub topic: usize,
    pub replicas: Vec<BrokerId>,
    pub out_of_sync: Vec<BrokerId>,
    pub lost: Vec<BrokerId>,
    pub min_isr: Option<u16>,
    pub size: u64,
    pub traffic: f64,
    pub consumed: f64,
    /// The directory of each replica on a broker that has several.
    pub dirs: BTreeMap<BrokerId, u16>,
    pub usual_order: Vec<BrokerId>,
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
            consumed: 0.0,
            dirs: BTreeMap::new(),
            usual_order: vec![],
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

    /// By directory.
    pub fn dir_bytes(&self, id: BrokerId) -> Vec<u64> {
        let in_dir = |dir| {
            self.parts.iter().filter(|part| part.dirs.get(&id) == Some(&dir)).map(|part| part.size).sum()
        };
        (0..self.broker(id).dirs.len() as u16).map(in_dir).collect()
    }

    /// Has each volume that holds directories hold their logs, and nothing else.
    pub fn measure_volumes(&mut self) {
        for at in 0..self.brokers.len() {
            let bytes = self.dir_bytes(self.brokers[at].id);
            let Broker { dirs, volumes, .. } = &mut self.brokers[at];
            dirs.iter().flat_map(|dir| dir.volume).for_each(|volume| volumes[volume].used_bytes = 0);
            for (dir, bytes) in dirs.iter().zip(bytes) {
                dir.volume.into_iter().for_each(|volume| volumes[volume].used_bytes += bytes);
            }
        }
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
                let log =
                    |id| part.dirs.get(id).map(|&dir| Log { dir, bytes: part.size, is_arriving: false });
                topic.add(Partition {
                    logs: &part.replicas.iter().map(log).collect::<Vec<_>>(),
                    usual_order: &part.usual_order,
                    bytes_out_per_sec: Some(part.consumed),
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
            let part = &mut after.parts[change.partition as usize];
            part.replicas = change.replicas.to_vec();
            part.dirs.retain(|id, _| change.replicas.contains(id));
            for (id, path) in change.dirs {
                let dir = self.broker(*id).dirs.iter().position(|dir| dir.path == *path).unwrap();
                part.dirs.insert(*id, dir as u16);
            }
        }
        after.measure_volumes();
        Ok((plan, after))
    }

    pub fn plan(&self, goal: &Goal) -> (Plan, Self) {
        self.try_plan(goal).unwrap()
    }
}
