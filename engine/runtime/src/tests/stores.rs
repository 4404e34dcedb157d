//! Where a world keeps its journal.

use std::sync::Arc;

use kastellan_records::Journal;
use kastellan_store::{Candidate, Postgres, Seat, SqliteStore, Term};
use kastellan_test_postgres::TestPostgres;

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Memory,
    Sqlite,
    Postgres(&'a TestPostgres),
}

#[derive(Default)]
pub enum Place {
    #[default]
    Memory,
    Sqlite(tempfile::TempDir),
    Postgres(Postgres, Option<Arc<Term>>),
}

impl Place {
    pub async fn new(kind: Kind<'_>) -> Self {
        match kind {
            Kind::Memory => Self::Memory,
            Kind::Sqlite => Self::Sqlite(tempfile::tempdir().unwrap()),
            Kind::Postgres(server) => {
                let database =
                    Postgres::new(&server.schema(&format!("world_{}", fastrand::u64(..)))).unwrap();
                database.prepare().await.unwrap();
                Self::Postgres(database, None)
            }
        }
    }

    /// As a new process does, or a new leader.
    pub async fn open(&mut self) -> Option<Arc<dyn Journal>> {
        self.leave().await;
        match self {
            Self::Memory => None,
            Self::Sqlite(folder) => Some(SqliteStore::open(&folder.path().join("db")).await.unwrap()),
            Self::Postgres(database, term) => {
                let Seat::Won(won) = database.campaign(&Candidate::default()).await.unwrap() else {
                    panic!("taken")
                };
                Some(database.store(Some(term.insert(won).clone())))
            }
        }
    }

    pub async fn leave(&self) {
        if let Self::Postgres(database, Some(term)) = self {
            database.resign(term).await.unwrap();
        }
    }
}
