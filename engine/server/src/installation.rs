//! What the API's routes need beside the engine.

use std::fs::File;
use std::sync::Arc;

use async_trait::async_trait;
use kastellan_records::{StoreError, StoreResult};
use kastellan_runtime::Engine;
use kastellan_sampler::Sampler;

use crate::clusters::Clusters;
use crate::{Folder, job_faults};

pub(crate) struct Installation {
    clusters: Arc<Clusters>,
    folder: Option<Arc<Folder>>,
    /// One backup is made at a time.
    backing_up: tokio::sync::Mutex<()>,
}

impl Installation {
    pub fn new(clusters: Arc<Clusters>, folder: Option<Arc<Folder>>) -> Self {
        Self { clusters, folder, backing_up: Default::default() }
    }
}

#[async_trait]
impl kastellan_http::Installation for Installation {
    fn sampler(&self, cluster: &str) -> Option<Arc<Sampler>> {
        self.clusters.sampler(cluster)
    }

    async fn job_faults(&self, engine: &Engine) -> Vec<String> {
        job_faults(&engine.config(), engine.catalog()).await.into_iter().map(|fault| fault.message).collect()
    }

    async fn backup(&self) -> StoreResult<File> {
        let failed = |cause: std::io::Error| StoreError::Failed(format!("cannot make a backup: {cause}"));
        let folder =
            self.folder.as_ref().ok_or_else(|| StoreError::Failed("there is no data folder".to_owned()))?;
        let _turn = self.backing_up.lock().await;
        // Not in the system's temporary folder, which may be in memory.
        let scratch = tempfile::Builder::new().prefix("backup-").tempdir_in(folder.path()).map_err(failed)?;
        let copy = scratch.path().join(kastellan_store::FILE_NAME);
        folder.backup(&copy).await?;
        File::open(copy).map_err(failed)
    }
}
