//! The policy's settings, and the quotas that they declare.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use kastellan_sdk::input::{Rate, Span};
use kastellan_sdk::{Context, Result, bail};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::quota::{
    CLIENT_ID, CONNECTION_CREATION_RATE, CONSUMER_BYTE_RATE, CONTROLLER_MUTATION_RATE, Entity, IP,
    PRODUCER_BYTE_RATE, REQUEST_PERCENTAGE, Slot, USER, Values,
};

/// The host allows no longer.
const LONGEST_OVERRIDE: Duration = Duration::from_secs(31 * 86_400);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The client quotas that the cluster should have. Kafka applies each one per broker.
    pub quotas: Option<Vec<Declared>>,
    /// Limits for one application on one topic, over the whole cluster. Each run turns them into quotas per
    /// broker.
    pub budgets: Option<Vec<Budget>>,
    /// For `budgets`: the client id that an application uses for a topic. `{app}` and `{topic}` are filled
    /// in.
    pub client_id_pattern: String,
    /// A temporary quota for an emergency. When it ends, the earlier quota comes back.
    pub r#override: Option<Override>,
    /// What to do when the cluster's quotas differ from these settings. Default: enforce.
    pub mode: Mode,
    /// Also remove every quota that these settings do not list, whoever set it.
    pub prune: bool,
    /// Write the cluster's current quotas, without overrides, as settings for this policy. They go to
    /// `settings` in the report, and to the run's file `settings.json`.
    pub export: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Correct each difference, and report it.
    Enforce,
    /// Report each difference, and change nothing.
    Report,
}

/// Serde cannot both flatten a struct and refuse unknown keys, so the shared fields are written out by this.
macro_rules! with_quota_fields {
    (pub struct $name:ident { $($own:tt)* }) => {
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The user to limit, or `<default>` for each user with no quota of their own.
            #[serde(default, deserialize_with = "name")]
            user: Option<String>,
            /// The client id to limit, or `<default>` for each client id with no quota of its own.
            #[serde(default, deserialize_with = "name")]
            client_id: Option<String>,
            /// The IP address to limit, or `<default>`. It goes only with `connection_creation_rate`.
            #[serde(default, deserialize_with = "name")]
            ip: Option<String>,
            /// The most that the clients may produce, per broker.
            producer_byte_rate: Option<Rate>,
            /// The most that the clients may fetch, per broker.
            consumer_byte_rate: Option<Rate>,
            /// The most request time that the clients may use per broker, in percent of one thread.
            request_percentage: Option<f64>,
            /// The most partitions that the clients may create or delete per second.
            controller_mutation_rate: Option<f64>,
            /// The most new connections per second from the `ip`, per broker.
            connection_creation_rate: Option<u32>,
            $($own)*
        }

        impl $name {
            pub fn quotas(&self) -> Result<Vec<(Slot, f64)>> {
                let parts = [(USER, &self.user), (CLIENT_ID, &self.client_id), (IP, &self.ip)];
                let entity = Entity::from_settings(parts.map(|(kind, name)| (kind, name.as_deref())));
                quotas(&entity, &[
                    (PRODUCER_BYTE_RATE, self.producer_byte_rate.map(|rate| rate.0 as f64)),
                    (CONSUMER_BYTE_RATE, self.consumer_byte_rate.map(|rate| rate.0 as f64)),
                    (REQUEST_PERCENTAGE, self.request_percentage),
                    (CONTROLLER_MUTATION_RATE, self.controller_mutation_rate),
                    (CONNECTION_CREATION_RATE, self.connection_creation_rate.map(f64::from)),
                ])
            }
        }
    };
}

with_quota_fields! {
    pub struct Declared {
        /// Make this limit hold even where Kafka would choose a more specific, higher quota, by lowering that
        /// one too. Default: false.
        binding: Option<bool>,
    }
}

with_quota_fields! {
    pub struct Override {
        /// How long the override lasts, from 1s to 31d.
        r#for: Span,
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// The application's name, as it stands in its client id.
    pub app: String,
    /// The topic that the budget is for.
    pub topic: String,
    /// The user that the application logs in as. Default: any user.
    #[serde(default, deserialize_with = "name")]
    pub user: Option<String>,
    /// The most that the application may produce to the topic, over all brokers together.
    pub producer_byte_rate: Option<Rate>,
    /// The most that the application may fetch from the topic, over all brokers together.
    pub consumer_byte_rate: Option<Rate>,
    /// How the budget is turned into the one rate that Kafka applies on each broker. Default: brokers.
    #[serde(default)]
    pub split: Split,
}

/// How a budget becomes the one rate that Kafka applies on every broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    /// Divide it by the number of brokers that serve the topic, so that it is never exceeded.
    #[default]
    Brokers,
    /// Size it for the broker that serves the most partitions, so that a client which spreads its traffic
    /// evenly gets the whole budget.
    Partitions,
}

/// Snapshots write the default entity as `null`. Here that would silently widen or narrow the quota.
fn name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    match Option::<String>::deserialize(from)? {
        Some(name) if !name.is_empty() => Ok(Some(name)),
        _ => Err(D::Error::custom("write a name or \"<default>\", or leave the key out")),
    }
}

/// Refuses what Kafka would, so that a run does not stop halfway.
fn quotas(entity: &Entity, values: &[(&str, Option<f64>)]) -> Result<Vec<(Slot, f64)>> {
    let ip = entity.part(IP);
    if entity.0.is_empty() {
        bail!("name a user, a client_id, both, or an ip");
    } else if ip.is_some() && entity.0.len() > 1 {
        bail!("an ip cannot be combined with a user or a client_id");
    }
    // Kafka takes a host's name too, and only it can resolve one.
    let is_host_name = |name: &str| name.contains(char::is_alphabetic) && !name.contains([':', '/', ' ']);
    if let Some(ip) = ip.flatten().filter(|ip| ip.parse::<IpAddr>().is_err() && !is_host_name(ip)) {
        bail!("{ip:?} is not one IP address; Kafka has no quota for a range");
    }
    let mut quotas = Vec::new();
    for (key, value) in values.iter().filter_map(|&(key, value)| Some((key, value?))) {
        let most = if key == CONNECTION_CREATION_RATE { i32::MAX.into() } else { i64::MAX as f64 };
        if value <= 0.0 || value > most {
            let fault = if value > most { "is more than Kafka can store" } else { "must be above 0" };
            bail!("{key} {fault}; leave it out for no limit");
        } else if ip.is_some() != (key == CONNECTION_CREATION_RATE) {
            bail!(
                "{key} cannot be set for {entity}: an ip can have only {CONNECTION_CREATION_RATE}, and only an ip can have that"
            );
        }
        quotas.push((Slot { entity: entity.clone(), key: key.to_owned() }, value));
    }
    if quotas.is_empty() {
        bail!(
            "{entity} has no limit; set one such as {}",
            if ip.is_some() { CONNECTION_CREATION_RATE } else { values[0].0 }
        );
    }
    Ok(quotas)
}

impl Override {
    pub fn period(&self) -> Duration {
        self.r#for.0
    }
}

impl Budget {
    /// Its cluster-wide rates.
    pub fn quotas(&self, client_id_pattern: &str) -> Result<Vec<(Slot, f64)>> {
        if self.app.trim().is_empty() || self.topic.trim().is_empty() {
            bail!("app and topic must not be empty");
        }
        let parts: Vec<String> =
            client_id_pattern.split("{app}").map(|it| it.replace("{topic}", &self.topic)).collect();
        let client_id = parts.join(&self.app);
        let entity = Entity::from_settings([(USER, self.user.as_deref()), (CLIENT_ID, Some(&client_id))]);
        let rate = |rate: Option<Rate>| rate.map(|rate| rate.0 as f64);
        quotas(
            &entity,
            &[
                (PRODUCER_BYTE_RATE, rate(self.producer_byte_rate)),
                (CONSUMER_BYTE_RATE, rate(self.consumer_byte_rate)),
            ],
        )
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            quotas: None,
            budgets: None,
            client_id_pattern: "{app}.{topic}".to_owned(),
            r#override: None,
            mode: Mode::Enforce,
            prune: false,
            export: false,
        }
    }
}

impl Settings {
    /// A run that declares nothing, such as one that only overrides or exports, removes nothing either.
    pub fn declares(&self) -> bool {
        self.quotas.is_some() || self.budgets.is_some()
    }

    pub fn budgets(&self) -> &[Budget] {
        self.budgets.as_deref().unwrap_or_default()
    }

    /// Every declared quota, with each budget at its cluster-wide rate.
    pub fn declared(&self) -> Result<Values> {
        let quotas =
            self.quotas.iter().flatten().enumerate().map(|(at, it)| (format!("quotas[{at}]"), it.quotas()));
        let budgets = self.budgets().iter().enumerate();
        let budgets = budgets.map(|(at, it)| (format!("budgets[{at}]"), it.quotas(&self.client_id_pattern)));
        let mut declared = Values::new();
        for (place, quotas) in quotas.chain(budgets) {
            for (slot, value) in quotas.context(&place)? {
                if declared.insert(slot.clone(), value).is_some() {
                    bail!("{place}: {slot} is declared twice");
                }
            }
        }
        Ok(declared)
    }

    /// The declared quotas that leave Kafka's precedence as it is.
    pub fn not_binding(&self) -> BTreeSet<Slot> {
        let quotas = self.quotas.iter().flatten().filter(|it| it.binding != Some(true));
        quotas.flat_map(Declared::quotas).flatten().map(|(slot, _)| slot).collect()
    }

    pub fn check(&self) -> Result<()> {
        let pattern = &self.client_id_pattern;
        let literal = pattern.replace("{app}", "").replace("{topic}", "");
        if literal.contains(['{', '}']) || literal.len() == pattern.len() {
            bail!("client_id_pattern: {pattern:?} must hold {{app}} or {{topic}}, and no other braces");
        }
        if self.prune && !self.declares() {
            bail!(
                "prune: no quota is declared, so it would remove them all; if you mean that, set quotas = []"
            );
        }
        if let Some(emergency) = &self.r#override {
            emergency.quotas().context("override")?;
            if !(Duration::from_secs(1)..=LONGEST_OVERRIDE).contains(&emergency.period()) {
                bail!("override.for: it must be from 1s to 31d");
            } else if self.mode == Mode::Report {
                bail!("override: mode is \"report\", which changes nothing; set mode = \"enforce\"");
            }
        }
        self.declared().map(drop)
    }
}
