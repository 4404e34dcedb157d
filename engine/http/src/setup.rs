//! How the server is set up, as the API tells it. Nothing here may hold a URL, a header or a command, since any of
//! them may have a secret in it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Setup {
    /// Null for a command that keeps its records in memory.
    pub database: Option<DatabaseView>,
    /// Counts the leaders that the database has had. Null on SQLite, and on a standby.
    pub epoch: Option<i64>,
    pub hooks: Vec<HookView>,
    pub webhooks: Vec<WebhookView>,
    /// The cluster for which Cruise Control's API is served; null if it is not served.
    pub cruise_control_cluster: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DatabaseView {
    pub kind: DatabaseKind,
    /// SQLite's file, or PostgreSQL's host, port and database.
    pub place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DatabaseKind {
    Sqlite,
    Postgres,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HookView {
    pub name: String,
    pub kind: HookMeans,
    pub read_only: bool,
    /// Those that are granted it.
    pub jobs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HookMeans {
    Command,
    Http,
    /// A person or another tool does the work, and reports it.
    Manual,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WebhookView {
    pub name: String,
    pub events: Vec<String>,
    /// The least that a finding must have.
    pub min_severity: String,
    /// Null for all.
    pub clusters: Option<Vec<String>>,
    /// Null for all.
    pub jobs: Option<Vec<String>>,
    /// The notices that it has yet to accept.
    pub undelivered: u64,
    /// Of the notice that has been tried most often.
    pub failed_attempts: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConfigRefusal {
    /// Every reload has been refused since then.
    pub since: DateTime<Utc>,
    /// Only for an admin who is limited to no jobs or clusters.
    pub cause: Option<String>,
}
