//! What a run tells the operator: its changes, its findings and the export.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_sdk::input::Rate;
use kastellan_sdk::run::Finding;
use kastellan_sdk::run::Severity::Warning;
use kastellan_sdk::{Value, json};
use serde::Serialize;

use crate::budget::Share;
use crate::plan::{Change, Overridden, Plan, Present, Reason};
use crate::precedence::Ranking;
use crate::quota::{CONSUMER_BYTE_RATE, Entity, PRODUCER_BYTE_RATE, Slot, Values};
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
        let declared = settings.declared().unwrap_or_default().into_keys().collect();
        findings.extend(shadows(&in_force, &declared).take(MAX_FINDINGS_OF_A_KIND));
        findings.extend(
            budgets.iter().filter(|it| it.brokers.is_empty()).map(no_leaders).take(MAX_FINDINGS_OF_A_KIND),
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
    Some(Finding::new("quota-drift", slot, Warning, message, remedy))
}

fn no_leaders(share: &Share) -> Finding {
    let message = format!(
        "Topic {} does not exist or has no leader, so its budget is split among all brokers.",
        share.topic
    );
    Finding::new("budget-without-leaders", &share.slot, Warning, message, "Check the topic's name.")
}

/// The quotas that a higher one outranks. One that is declared for some of the same clients is meant to.
fn shadows<'a>(in_force: &'a Values, declared: &'a BTreeSet<Slot>) -> impl Iterator<Item = Finding> + 'a {
    let ranking = Ranking::of(in_force);
    in_force.iter().filter_map(move |(slot, &value)| {
        let mut rivals = ranking.higher_rivals(slot, value);
        rivals.retain(|rival| !declared.contains(&rival.overlap));
        let others = if rivals.len() > 1 { format!(" (one of {})", rivals.len()) } else { String::new() };
        let message = format!(
            "{slot} does not bind all of its clients: the higher quota of {}{others} outranks it.",
            rivals.first()?.entity
        );
        let remedy = "Declare it with `binding = true`; or declare the exception, for the user and client id together.";
        Some(Finding::new("quota-shadowed", slot, Warning, message, remedy))
    })
}

/// Declares what the cluster has, so that enforcing it changes nothing.
fn export(values: &Values) -> Value {
    let mut entries: BTreeMap<&Entity, serde_json::Map<String, Value>> = BTreeMap::new();
    for (Slot { entity, key }, &value) in values {
        let new = || entity.to_settings().map(|(kind, name)| (kind, name.into())).collect();
        let number = match key.as_str() {
            PRODUCER_BYTE_RATE | CONSUMER_BYTE_RATE => json!(Rate((value as u64).min(i64::MAX as u64))),
            _ if value.fract() == 0.0 => json!(value as u64),
            _ => json!(value),
        };
        entries.entry(entity).or_insert_with(new).insert(key.clone(), number);
    }
    json!({ "quotas": entries.into_values().collect::<Vec<_>>() })
}
