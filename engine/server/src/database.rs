//! Where the records are: SQLite in the data folder, or the PostgreSQL that the config names.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use kastellan_config::{Config, Secret, SecretSource};
use kastellan_records::{Recovered, RunFilter, Store, StoreResult};
use kastellan_store::{FILE_NAME, Postgres, SqliteStore};

use crate::uploads::{self, Copies};
use crate::{Folder, Lock, bad_input};

#[derive(Clone)]
pub struct Database {
    pub(crate) folder: Arc<Folder>,
    pub(crate) shared: Option<Arc<Shared>>,
}

pub(crate) struct Shared {
    pub postgres: Postgres,
    /// For hooks' supervisors.
    pub url: Secret,
    pub reader: Arc<dyn Store>,
    pub uploads: Copies,
}

fn read_url(source: &SecretSource) -> anyhow::Result<(Postgres, Secret)> {
    let read = source.read().and_then(|url| Ok((Postgres::new(url.expose())?, url)));
    read.map_err(|cause| bad_input(format_args!("database: {cause}")))
}

/// Finds a fault in the URL, and asks the database nothing.
pub fn check_database(source: &SecretSource) -> anyhow::Result<()> {
    read_url(source).map(drop)
}

impl Database {
    async fn connect(config: &Config, folder: &Arc<Folder>) -> anyhow::Result<Self> {
        let Some(source) = &config.database else {
            return match folder.shared_database() {
                None => Ok(Self { folder: folder.clone(), shared: None }),
                Some(place) => Err(bad_input(format_args!(
                    "the records of {} are in PostgreSQL, at {place}; give the config that names it with --config, \
                     or choose another folder with --data-dir",
                    folder.path().display()
                ))),
            };
        };
        let (postgres, url) = read_url(source)?;
        postgres.prepare().await?;
        let (reader, uploads) = (postgres.store(None), Copies::new(folder.path().join("uploads")));
        Ok(Self { folder: folder.clone(), shared: Some(Arc::new(Shared { postgres, url, reader, uploads })) })
    }

    /// For a command. It refuses to work beside a history that has yet to be imported, with its freezes and marks.
    pub async fn open(config: &Config, folder: &Arc<Folder>) -> anyhow::Result<Self> {
        let database = Self::connect(config, folder).await?;
        if let Some(shared) = &database.shared
            && folder.database().exists()
            && shared.reader.runs(&RunFilter::default(), 1).await?.is_empty()
        {
            return Err(database.not_imported());
        }
        Ok(database)
    }

    /// For a server, which refuses any history that is left in its folder.
    pub async fn open_to_serve(config: &Config, folder: &Arc<Folder>, _: &Lock) -> anyhow::Result<Self> {
        let database = Self::connect(config, folder).await?;
        if database.shared.is_some() && folder.database().exists() {
            return Err(database.not_imported());
        }
        database.mark_folder().map(|()| database)
    }

    /// Keeps a command with no config from starting a second history in the folder.
    pub fn mark_folder(&self) -> anyhow::Result<()> {
        let shared = self.shared.as_ref().filter(|_| !self.folder.database().exists());
        shared.map_or(Ok(()), |shared| self.folder.set_shared_database(&shared.postgres.place()))
    }

    fn not_imported(&self) -> anyhow::Error {
        bad_input(format_args!(
            "the config names a database, and {} has a history of its own; move it there with \
             `kastellan database import`, or choose another folder with --data-dir",
            self.folder.database().display()
        ))
    }

    /// What an engine would start from.
    pub async fn recover(&self, _: &Lock) -> anyhow::Result<Recovered> {
        if let Some(shared) = &self.shared {
            return Ok(shared.reader.recover().await?);
        }
        let store = SqliteStore::open(&self.folder.database()).await?;
        let recovered = store.recover().await;
        store.close().await;
        Ok(recovered?)
    }

    /// Needs no lock: it is safe while an engine runs.
    pub async fn backup(&self, destination: &Path) -> StoreResult<()> {
        match &self.shared {
            Some(shared) => shared.postgres.backup(destination).await,
            None => SqliteStore::backup(&self.folder.database(), destination).await,
        }
    }

    /// Fills an empty database from a backup of either kind. Gives where that is, and the files
    /// that it has added to the policy folder.
    pub async fn restore(
        config: &Config,
        folder: &Arc<Folder>,
        _: &Lock,
        backup: &Path,
    ) -> anyhow::Result<(String, Vec<String>)> {
        let (database, file) = (Self::connect(config, folder).await?, folder.database());
        if database.shared.is_none() && file.exists() {
            return Err(bad_input(format_args!(
                "{} exists already; restore into an empty data folder",
                file.display()
            )));
        }
        let scratch = tempfile::Builder::new().prefix("restore-").tempdir_in(folder.path())?;
        let copy = scratch.path().join(FILE_NAME);
        SqliteStore::restore(backup, &copy).await.map_err(bad_input)?;
        if let Some(shared) = &database.shared {
            shared.postgres.load(&copy, Vec::new()).await?;
            return database.mark_folder().map(|()| (shared.postgres.place(), Vec::new()));
        }
        let store = SqliteStore::open(&copy).await?;
        let moved = uploads::move_to_folder(&*store, config.policy_dir.as_deref()).await;
        store.close().await;
        let policies = moved?;
        // What an earlier database has left would be taken for part of this one.
        ["-wal", "-shm"]
            .iter()
            .for_each(|end| drop(std::fs::remove_file(file.with_file_name(format!("{FILE_NAME}{end}")))));
        std::fs::rename(&copy, &file).with_context(|| format!("cannot write {}", file.display()))?;
        Ok((file.display().to_string(), policies))
    }

    /// Moves the folder's history, and the files of the policy folder, into an empty PostgreSQL. Gives where that is,
    /// and the name that the SQLite file has afterwards.
    pub async fn import(config: &Config, folder: &Arc<Folder>, _: &Lock) -> anyhow::Result<(String, String)> {
        let file = folder.database();
        if config.database.is_none() {
            return Err(bad_input("the config has no key database to import into; see --config"));
        } else if !file.exists() {
            return Err(bad_input(format_args!("there is no {} to import; see --data-dir", file.display())));
        }
        let shared = Self::connect(config, folder).await?.shared.context("the config names no database")?;
        let policies = config.policy_dir.as_deref().map(uploads::writes_of_folder).transpose()?;
        shared.postgres.load(&file, policies.unwrap_or_default()).await?;
        let (place, kept) = (shared.postgres.place(), file.with_extension("db.imported"));
        folder.set_shared_database(&place)?;
        std::fs::rename(&file, &kept)
            .with_context(|| format!("it is imported, but {} cannot be renamed", file.display()))?;
        let _ = std::fs::remove_file(file.with_extension("db-reserve"));
        Ok((place, kept.display().to_string()))
    }
}
