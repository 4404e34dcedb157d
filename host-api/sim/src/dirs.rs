//! Log directories: where a replica goes, moves between directories, cordons and failures.

use kastellan_model::{BrokerId, ClusterError, ClusterResult, PartitionId, entries};

use crate::state::{DirIndex, Node, NodeIndex, State};

pub(crate) use kastellan_model::keys::CORDONED_DIRS;

fn same_path(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
}

impl State {
    /// The directory that holds a replica.
    pub fn dir_of(&self, id: &PartitionId, broker: BrokerId) -> Option<DirIndex> {
        let node = self.node(broker)?;
        let placed = if node.dirs.len() > 1 { self.placed.get(&(id.clone(), broker)) } else { None };
        Some(placed.copied().unwrap_or(node.home))
    }

    pub fn dir_at(&self, node: &Node, path: &str) -> Option<DirIndex> {
        node.dirs.iter().copied().find(|&dir| same_path(&self.dirs[dir].path, path))
    }

    fn working_dirs(&self, node: &Node) -> impl Iterator<Item = DirIndex> {
        node.dirs.iter().copied().filter(|&dir| !self.dirs[dir].offline)
    }

    pub fn grow_dir(&mut self, dir: DirIndex, bytes: f64) {
        let volume = &mut self.volumes[self.dirs[dir].volume];
        volume.used_bytes = (volume.used_bytes + bytes).max(0.0);
    }

    /// The directory that was asked for, or else the one with the fewest logs, whatever its free space.
    pub fn dir_for_new_replica(&mut self, id: &PartitionId, broker: BrokerId) -> Option<DirIndex> {
        let asked = self.asked_dirs.remove(&(id.clone(), broker)).filter(|&dir| !self.dirs[dir].offline);
        let node = self.node(broker)?;
        let open = self.working_dirs(node).filter(|&dir| !self.dirs[dir].cordoned);
        let emptiest = open.min_by_key(|&dir| self.dirs[dir].logs);
        Some(asked.or(emptiest).or(self.working_dirs(node).next()).unwrap_or(node.home))
    }

    pub fn place(&mut self, id: &PartitionId, dir: DirIndex) {
        let broker = self.dirs[dir].broker;
        self.dirs[dir].logs += 1;
        if self.node(broker).is_some_and(|node| node.home != dir) {
            self.placed.insert((id.clone(), broker), dir);
        }
    }

    /// Says where the replica was.
    pub fn unplace(&mut self, id: &PartitionId, broker: BrokerId) -> Option<DirIndex> {
        let dir = self.dir_of(id, broker)?;
        self.dirs[dir].logs -= 1;
        self.placed.remove(&(id.clone(), broker));
        Some(dir)
    }

    /// By how much a replica, once whole, is smaller than the log's oldest one.
    pub fn lacking_bytes(&self, id: &PartitionId, broker: BrokerId) -> f64 {
        if self.lacking.is_empty() {
            return 0.0;
        }
        self.lacking.get(&(id.clone(), broker)).copied().unwrap_or(0.0)
    }

    /// The size of a replica once it is whole.
    pub fn replica_bytes(&self, id: &PartitionId, broker: BrokerId) -> f64 {
        let oldest = self.find(id).map_or(0.0, |(topic, at)| topic.logs[at].disk_bytes());
        oldest - self.lacking_bytes(id, broker)
    }

    /// Adds new bytes to a replica, or takes its oldest away.
    pub fn resize_replica(&mut self, id: &PartitionId, broker: BrokerId, bytes: f64) {
        let Some(serial) = self.topics.get(&id.topic).map(|topic| topic.serial) else { return };
        let whole = self.copying.replica(serial, id.partition, broker).is_none();
        if let Some(dir) = self.dir_of(id, broker).filter(|_| whole) {
            self.grow_dir(dir, bytes);
        }
        self.resize_copies(serial, id.partition, broker, bytes);
    }

    /// Naming the directory that holds the replica cancels its move to another.
    pub fn set_log_dir(&mut self, id: &PartitionId, broker: BrokerId, path: &str) -> ClusterResult<()> {
        let (topic, at) = self.find(id)?;
        let (serial, partition) = (topic.serial, &topic.layout.partitions[at]);
        let node = &self.nodes[self.live_node_index(broker)?];
        let refuse = |cause: String| Err(ClusterError::Refused(cause));
        let Some(dir) = self.dir_at(node, path).filter(|&dir| !self.dirs[dir].offline) else {
            return refuse(format!("broker {broker} has no log directory {path} online"));
        };
        if self.dirs[dir].cordoned {
            return refuse(format!("log directory {path} of broker {broker} is in its {CORDONED_DIRS}"));
        }
        if partition.offline.contains(&broker) {
            return refuse(format!("the replica of {id} on broker {broker} is in a failed log directory"));
        }
        if !partition.replicas.contains(&broker) {
            self.asked_dirs.insert((id.clone(), broker), dir);
            return Ok(());
        }
        if self.copying.future(serial, id.partition, broker).is_some_and(|copy| copy.dir == dir) {
            return Ok(());
        }
        self.abort_copy(id, broker, true);
        if self.dir_of(id, broker) == Some(dir) {
            return Ok(());
        }
        match self.copying.replica(serial, id.partition, broker).map(|copy| copy.copied_bytes) {
            Some(copied_bytes) => {
                self.abort_copy(id, broker, false);
                self.unplace(id, broker);
                self.place(id, dir);
                self.start_copy(id, dir, false, copied_bytes);
            }
            None => self.start_copy(id, dir, true, 0.0),
        }
        Ok(())
    }

    /// Whether Kafka refuses every list of replicas that names the broker, even for a replica that it has.
    pub fn is_cordoned(&self, node: &Node) -> bool {
        let mut working = self.working_dirs(node).peekable();
        working.peek().is_some() && working.all(|dir| self.dirs[dir].cordoned)
    }

    pub fn check_cordon(&self, at: NodeIndex, paths: &str) -> Result<(), String> {
        let unknown =
            entries(Some(paths)).find(|&path| path != "*" && self.dir_at(&self.nodes[at], path).is_none());
        unknown.map_or(Ok(()), |path| Err(format!("names {path}, which is not one of its log directories")))
    }

    pub fn reread_cordon(&mut self, at: NodeIndex) {
        let node = &self.nodes[at];
        let paths = node.configs.get(CORDONED_DIRS).or(node.static_configs.get(CORDONED_DIRS));
        for &dir in &node.dirs {
            let dir = &mut self.dirs[dir];
            dir.cordoned = paths.is_some_and(|paths| {
                entries(Some(paths)).any(|path| path == "*" || same_path(path, &dir.path))
            });
        }
    }

    pub fn named_dir(&self, broker: BrokerId, path: &str) -> ClusterResult<DirIndex> {
        let dir = self.dir_at(&self.nodes[self.node_index(broker)?], path);
        dir.ok_or_else(|| ClusterError::NotFound(format!("broker {broker} has no log directory {path}")))
    }

    pub fn fail_volume(&mut self, volume: usize) {
        let dirs: Vec<DirIndex> =
            (0..self.dirs.len()).filter(|&dir| self.dirs[dir].volume == volume).collect();
        self.fail_dirs(&dirs);
    }

    /// The directories are one broker's. It halts if it has no other that works.
    pub fn fail_dirs(&mut self, dirs: &[DirIndex]) {
        let Some(node) = dirs.first().and_then(|&dir| self.node(self.dirs[dir].broker)) else { return };
        let broker = node.broker.id;
        if self.working_dirs(node).all(|dir| dirs.contains(&dir)) {
            return self.kill(broker);
        }
        dirs.iter().for_each(|&dir| self.dirs[dir].offline = true);
        let failed = |dir: DirIndex| dirs.contains(&dir);
        let between_dirs = self.copying.all().filter(|&(_, on, future, _)| future && on == broker);
        let broken: Vec<PartitionId> = between_dirs
            .filter(|&(id, .., copy)| failed(copy.dir) || self.dir_of(id, broker).is_some_and(failed))
            .map(|(id, ..)| id.clone())
            .collect();
        for id in broken {
            self.abort_copy(&id, broker, true);
        }
        self.review_replicas(broker);
    }

    pub fn repair_dir(&mut self, dir: DirIndex) {
        self.dirs[dir].offline = false;
        self.review_replicas(self.dirs[dir].broker);
        self.catch_up_soon();
    }
}
