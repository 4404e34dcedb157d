//! `[webhooks.NAME]`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::server::check_url;
use crate::values::{Fault, List, Within, WrittenSecret, among, check_header, choose, one_of, secret};
use crate::{EngineConfig, Secret, Secrets};

const DEFAULT_EVENTS: [&str; 3] = ["failure", "approval", "finding"];
const EVENTS: [&str; 7] = ["failure", "approval", "finding", "resolved", "started", "succeeded", "freeze"];
const SEVERITIES: [&str; 3] = ["info", "warning", "critical"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookFormat {
    Json,
    Slack,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    pub name: String,
    pub url: Secret,
    pub format: WebhookFormat,
    pub headers: BTreeMap<String, Secret>,
    /// The least that a finding must have.
    pub min_severity: &'static str,
    pub clusters: Option<Vec<String>>,
    /// Of the notices about runs, it gets only these jobs'.
    pub jobs: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct WrittenWebhook {
    url: WrittenSecret,
    format: Option<String>,
    events: Option<List<String>>,
    #[serde(default)]
    headers: BTreeMap<String, WrittenSecret>,
    min_severity: Option<String>,
    clusters: Option<List<String>>,
    jobs: Option<List<String>>,
}

impl WrittenWebhook {
    pub fn subscribe(
        &self,
        name: &str,
        subscribers: &mut BTreeMap<String, Vec<String>>,
    ) -> Result<(), Fault> {
        let default = || DEFAULT_EVENTS.map(str::to_owned).to_vec();
        for event in self.events.as_ref().map_or_else(default, |events| events.0.clone()) {
            let event = one_of("event", &event, EVENTS.into_iter()).within("events")?;
            let names = subscribers.entry(event.to_owned()).or_default();
            names.push(name.to_owned());
            names.dedup();
        }
        Ok(())
    }

    pub fn resolve(
        self,
        name: &str,
        engine: &EngineConfig,
        (folder, secrets): (&Path, Secrets),
    ) -> Result<Option<Webhook>, Fault> {
        let url = secret(self.url, folder, secrets).within("url")?;
        url.as_ref().map(|url| check_url(url.expose())).transpose().within("url")?;
        let formats = [("json", WebhookFormat::Json), ("slack", WebhookFormat::Slack)];
        let mut headers = BTreeMap::new();
        for (name, value) in self.headers {
            let value = secret(value, folder, secrets).within(&name).within("headers")?;
            check_header(&name, value.as_ref()).within(&name).within("headers")?;
            headers.extend(value.map(|value| (name, value)));
        }
        let severity = self.min_severity.as_deref().unwrap_or("info");
        let format = choose("format", self.format.as_deref().unwrap_or("json"), &formats).within("format")?;
        let min_severity = one_of("severity", severity, SEVERITIES.into_iter()).within("min_severity")?;
        let clusters = among("cluster", self.clusters, &engine.clusters).within("clusters")?;
        let jobs = among("job", self.jobs, &engine.jobs).within("jobs")?;
        Ok(url.map(|url| Webhook {
            name: name.to_owned(),
            url,
            format,
            headers,
            min_severity,
            clusters,
            jobs,
        }))
    }
}
