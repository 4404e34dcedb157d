//! What a run tells the operator: its changes, its findings and the export.

use std::collections::BTreeMap;

use kastellan_sdk::run::Severity;
use kastellan_sdk::{Value, json};
use serde::Serialize;

use crate::budget::Share;
use crate::plan::{Change, Overridden, Plan, Present, Reason};
use crate::quota::{CLIENT_ID, Entity, Slot, USER, Values};
use crate::settings::{Mode, Settings};

const MAX_FINDINGS_OF_A_KIND: usize = 200;

#[derive(Debug, Serialize)]
pub struct Report {
    pub summary: String,
    pub mode: Mode,
    pub declared: usize,
    pub unmanaged: usize,
    /// In `report` mode, those that it would make.
    pub changes: Vec<Change>,
    pub budgets: Vec<Share>,
    pub overrides: Vec<Overridden>,
    /// `null` unless the brokers' metrics tell.
    pub throttled: Option<Vec<Throttled>>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Value>,
}

#[derive(Debug, Serialize)]
pub struct Throttled {
    pub subject: String,
    pub request: &'static str,
    pub throttle_ms: f64,
    pub bytes_per_sec: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub code: &'static str,
    pub subject: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

fn warning(code: &'static str, subject: impl ToString, message: String, remedy: &str) -> Finding {
    Finding {
        code,
        subject: subject.to_string(),
        severity: Severity::Warning,
        message,
        remedy: remedy.to_owned(),
    }
}

impl Report {
    pub fn new(
        settings: &Settings,
        plan: Plan,
        budgets: Vec<Share>,
        present: &Present,
        throttled: Option<Vec<Throttled>>,
    ) -> Self {
        let mut in_force = present.lasting.clone();
        for change in plan.changes.iter().filter(|_| settings.mode == Mode::Enforce) {
            match change.after {
                Some(value) => in_force.insert(change.slot.clone(), value),
                None => in_force.remove(&change.slot),
            };
        }
        let exported = settings.export.then(|| export(&in_force));
        in_force.extend(present.overrides.iter().map(|active| (active.slot.clone(), active.value)));

        let drifts = plan.changes.iter().filter_map(|change| drift(change, settings.mode));
        let mut findings: Vec<Finding> = drifts.take(MAX_FINDINGS_OF_A_KIND).collect();
        findings.extend(shadows(&in_force).take(MAX_FINDINGS_OF_A_KIND));
        findings.extend(
            budgets.iter().filter(|it| it.leaders.is_empty()).map(no_leaders).take(MAX_FINDINGS_OF_A_KIND),
        );

        let verb = if settings.mode == Mode::Enforce { "changed" } else { "to change" };
        let summary = format!(
            "Quotas: {} declared, {} {verb}, {} overridden, {} left alone.",
            plan.declared,
            plan.changes.len(),
            present.overrides.len(),
            plan.unmanaged
        );
        Self {
            summary,
            mode: settings.mode,
            declared: plan.declared,
            unmanaged: plan.unmanaged,
            changes: plan.changes,
            budgets,
            overrides: present.overrides.clone(),
            throttled,
            findings,
            settings: exported,
        }
    }
}

fn drift(change: &Change, mode: Mode) -> Option<Finding> {
    let show = |value: Option<f64>| value.map_or("unset".to_owned(), |value| value.to_string());
    let (slot, before, after) = (&change.slot, show(change.before), show(change.after));
    let (message, remedy) = match (mode, change.reason) {
        (Mode::Report, _) => (
            format!("{slot} is {before}, and should be {after}."),
            "Set mode = \"enforce\", or declare it as it is.",
        ),
        (Mode::Enforce, Reason::Drift) => (
            format!("{slot} was {before}, and has been put back to {after}."),
            "Change it in the job's settings, or for a while with `override`.",
        ),
        (Mode::Enforce, _) => return None,
    };
    Some(warning("quota-drift", slot, message, remedy))
}

fn no_leaders(share: &Share) -> Finding {
    let message = format!(
        "Topic {} does not exist or has no leader, so its budget is split among all brokers.",
        share.topic
    );
    warning("budget-without-leaders", &share.slot, message, "Check the topic's name.")
}

/// Kafka takes the first quota that matches, and tries all those with a user before any for a client id alone.
/// One for a user and this very client id is taken to be meant.
fn shadows(in_force: &Values) -> impl Iterator<Item = Finding> {
    let for_any_client =
        |slot: &&Slot| slot.entity.part(USER).is_some() && slot.entity.part(CLIENT_ID).flatten().is_none();
    let users: Vec<&Slot> = in_force.keys().filter(for_any_client).collect();
    let clients = in_force.keys().filter(|slot| slot.entity.part(USER).is_none());
    clients.filter_map(move |client| {
        let is_named = client.entity.part(CLIENT_ID)?.is_some();
        let rivals: Vec<&Entity> =
            users.iter().filter(|user| user.key == client.key).map(|user| &user.entity).collect();
        let message = match rivals.iter().find(|rival| rival.part(USER) == Some(None)) {
            Some(default) => format!("{client} never applies: the quota of the {default} outranks it."),
            // A default for all clients is there to be outranked by named users.
            None => {
                let first = rivals.first().filter(|_| is_named)?;
                let others =
                    if rivals.len() > 1 { format!(" (one of {})", rivals.len()) } else { String::new() };
                format!("{client} does not apply to a user with a quota of its own, such as {first}{others}.")
            }
        };
        Some(warning(
            "quota-shadowed",
            client,
            message,
            "Declare it for the user and the client id together.",
        ))
    })
}

fn export(values: &Values) -> Value {
    let mut entries: BTreeMap<&Entity, serde_json::Map<String, Value>> = BTreeMap::new();
    for (Slot { entity, key }, &value) in values {
        let new = || entity.to_settings().map(|(kind, name)| (kind, name.into())).collect();
        let number = if value.fract() == 0.0 { json!(value as u64) } else { json!(value) };
        entries.entry(entity).or_insert_with(new).insert(key.clone(), number);
    }
    json!({ "quotas": entries.into_values().collect::<Vec<_>>() })
}
