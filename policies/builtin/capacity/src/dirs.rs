//! What each log directory holds.

use kastellan_sdk::metadata::{self, LogDir};
use kastellan_sdk::{Code, Layout, Result};

use crate::report::DirLoad;

/// The replicas that ACLs hide are left out.
pub fn read(dirs: &[LogDir], layout: &Layout) -> Result<Vec<DirLoad>> {
    let removed = metadata::removed_log_dirs()?;
    let unknown = |dir: &LogDir| DirLoad {
        broker: dir.broker,
        path: dir.path.clone(),
        state: match () {
            () if dir.offline => "failed",
            () if removed.iter().any(|(broker, path)| *broker == dir.broker && *path == dir.path) => {
                "removed"
            }
            () if dir.cordoned => "cordoned",
            () => "online",
        },
        replicas: None,
        data_bytes: None,
    };
    let placement = match layout.placement() {
        Err(error) if error.code == Code::Unknown => return Ok(dirs.iter().map(unknown).collect()),
        placement => placement?,
    };
    let mut sums = vec![(0, Some(0u64)); placement.dirs.len()];
    for (&dir, &bytes) in placement.replica_dirs.iter().zip(&placement.replica_sizes) {
        if let Ok(at) = usize::try_from(dir) {
            let (replicas, sum) = sums[at];
            sums[at] = (replicas + 1, sum.and_then(|sum| sum.checked_add(bytes.try_into().ok()?)));
        }
    }
    let load = |(dir, (replicas, data_bytes)): (&LogDir, _)| match dir.offline {
        true => unknown(dir),
        false => DirLoad { replicas: Some(replicas), data_bytes, ..unknown(dir) },
    };
    Ok(placement.dirs.iter().zip(sums).map(load).collect())
}
