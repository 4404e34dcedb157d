//! One version of one policy, and the checking of settings for it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use kastellan_input::file;
use kastellan_model::policy::{Description, Limits, Policy};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::{CatalogError, printable, schema};

pub struct Entry {
    pub name: String,
    /// The component's SHA-256, in lower-case hex.
    pub digest: String,
    pub builtin: bool,
    pub component: Arc<[u8]>,
    pub policy: Arc<dyn Policy>,
}

/// A policy as operators are shown it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Policy)]
pub struct Listing {
    pub name: String,
    pub builtin: bool,
    pub digest: Option<String>,
    pub size_bytes: Option<usize>,
    pub description: Option<Description>,
    /// Why it cannot be run.
    pub quarantined: Option<String>,
    /// Nothing else is known of it until that ends.
    pub compiling: bool,
}

/// The SHA-256 that names a component, in lower-case hex.
pub fn digest(component: &[u8]) -> String {
    hex::encode(Sha256::digest(component))
}

impl Entry {
    pub fn new(
        name: impl Into<String>,
        builtin: bool,
        component: Arc<[u8]>,
        policy: Arc<dyn Policy>,
    ) -> Self {
        Self { name: name.into(), digest: digest(&component), builtin, component, policy }
    }

    pub fn listing(&self) -> Listing {
        Listing {
            name: self.name.clone(),
            builtin: self.builtin,
            digest: Some(self.digest.clone()),
            size_bytes: Some(self.component.len()),
            description: Some(self.policy.description().clone()),
            quarantined: None,
            compiling: false,
        }
    }

    /// Gives the settings as the policy is to get them. With a `base_dir`, a path in one of the description's
    /// `files` settings is replaced by that file's text; without one, no file is ever read.
    pub async fn check_settings(
        &self,
        settings: Map<String, Value>,
        base_dir: Option<&Path>,
        limits: Limits,
    ) -> Result<Map<String, Value>, CatalogError> {
        let bad = |message: String| CatalogError::BadSettings(printable(&message));
        let (policy, base_dir) = (self.policy.clone(), base_dir.map(Path::to_owned));
        let prepared =
            tokio::task::spawn_blocking(move || prepare(policy.description(), settings, base_dir.as_deref()));
        let failed = |error| CatalogError::Io(format!("checking the settings failed: {error}"));
        let (settings, json) = prepared.await.map_err(failed)?.map_err(bad)?;
        match self.policy.validate(&json, limits).await {
            Ok(verdict) => verdict.map(|()| settings).map_err(bad),
            Err(fault) => {
                Err(bad(format!("policy {} failed while checking its settings: {fault}", self.name)))
            }
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.digest)
    }
}

fn prepare(
    description: &Description,
    mut settings: Map<String, Value>,
    base_dir: Option<&Path>,
) -> Result<(Map<String, Value>, String), String> {
    if let Some(base_dir) = base_dir {
        for key in &description.files {
            if let Some(Value::String(text)) = settings.get_mut(key)
                && is_path(text)
            {
                *text = read_text(&base_dir.join(&*text)).map_err(|cause| format!("{key}: {cause}"))?;
            }
        }
    }
    if let Some(schema) = &description.settings {
        settings = schema::check(schema, settings)?;
    }
    let json = serde_json::to_string(&settings).map_err(|error| error.to_string())?;
    Ok((settings, json))
}

/// Whether a setting that takes a file names one, and is not its contents. Those are JSON, or are meant to be.
pub fn is_path(text: &str) -> bool {
    !text.contains(['"', '\n']) && kastellan_input::json::from_str::<Value>(text).is_err()
}

fn read_text(path: &Path) -> Result<String, String> {
    let bytes = file::read(path, file::MAX_DATA_BYTES);
    let bytes = bytes.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    kastellan_input::text::decode(&bytes)
        .map(Into::into)
        .map_err(|error| format!("{}: {error}", path.display()))
}
