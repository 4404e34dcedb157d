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
use crate::quota::{CONSUMER_BYTE_RATE, Entity, PRODUCER_BYTE_RATE, REQUEST_PERCENTAGE, Slot, Values};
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
    /// `null` unless the brokers' metrics tell. It is empty only if every live broker's were read.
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
        is_dry_run: bool,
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

        let drifts = plan.changes.iter().filter_map(|change| drift(change, settings.mode, is_dry_run));
        let mut findings: Vec<Finding> = drifts.take(MAX_FINDINGS_OF_A_KIND).collect();
        let declared = settings.declared().unwrap_or_default().into_keys().collect();
        findings.extend(shadows(&in_force, &declared).take(MAX_FINDINGS_OF_A_KIND));
        findings.extend(
            budgets.iter().filter(|it| it.brokers.is_empty()).map(no_leaders).take(MAX_FINDINGS_OF_A_KIND),
        );

        Self {
            summary: summary(settings, &plan, present.overrides.len(), is_dry_run),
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

fn quotas(count: usize) -> String {
    format!("{count} quota{}", if count == 1 { "" } else { "s" })
}

fn summary(settings: &Settings, plan: &Plan, overrides: usize, is_dry_run: bool) -> String {
    let (changes, declared) = (quotas(plan.changes.len()), quotas(plan.declared));
    let outcome = match (plan.changes.len(), settings.mode) {
        (0, _) if plan.declared == 0 => "The settings declare no quotas.".to_owned(),
        (0, _) => format!("No change is needed for the {declared} in the settings."),
        (_, Mode::Report) => {
            format!("{changes} must change to match the settings. Report mode changes nothing.")
        }
        (_, Mode::Enforce) if is_dry_run => format!("Would change {changes} to match the settings."),
        (_, Mode::Enforce) => format!("Changed {changes} to match the settings."),
    };
    let overridden = (overrides > 0).then(|| {
        let verb = if is_dry_run && settings.r#override.is_some() { "would apply" } else { "applies" };
        format!(" A temporary override {verb} to {}.", quotas(overrides))
    });
    let others = (plan.unmanaged > 0)
        .then(|| format!(" The cluster has {} that the settings do not declare.", quotas(plan.unmanaged)));
    [outcome].into_iter().chain(overridden).chain(others).collect()
}

/// With its unit. A byte rate is rounded unless it is to be `exact`.
fn in_words(key: &str, value: Option<f64>, exact: bool) -> String {
    let Some(value) = value else { return "not set".to_owned() };
    match key {
        PRODUCER_BYTE_RATE | CONSUMER_BYTE_RATE if exact => format!("{value} B/s"),
        PRODUCER_BYTE_RATE | CONSUMER_BYTE_RATE => Rate(value as u64).to_string(),
        REQUEST_PERCENTAGE => format!("{value}%"),
        _ => format!("{value} per second"),
    }
}

fn drift(change: &Change, mode: Mode, is_dry_run: bool) -> Option<Finding> {
    let slot = &change.slot;
    let both = |exact| [change.before, change.after].map(|value| in_words(&slot.key, value, exact));
    let [before, after] =
        Some(both(false)).filter(|[before, after]| before != after).unwrap_or_else(|| both(true));
    let in_settings =
        "To change this quota, change the job's settings. For a temporary change, use `override`.";
    let (message, remedy) = match (mode, change.reason) {
        (Mode::Report, _) => (
            match change.after {
                Some(_) => format!("{slot} is {before}, and should be {after}."),
                None => format!("{slot} is {before}, and should be removed."),
            },
            "To correct the cluster, set `mode = \"enforce\"`. To keep the cluster's value, declare it in the settings.",
        ),
        (Mode::Enforce, Reason::Drift) if is_dry_run => {
            (format!("{slot} is {before}. A real run would set it to the declared {after}."), in_settings)
        }
        (Mode::Enforce, Reason::Drift) => {
            (format!("{slot} was {before}. This run set it to the declared {after}."), in_settings)
        }
        (Mode::Enforce, _) => return None,
    };
    Some(Finding::new("quota-drift", slot, Warning, message, remedy))
}

fn no_leaders(share: &Share) -> Finding {
    let message = format!(
        "Topic {} does not exist or has no leader, so its budget is split among all brokers.",
        share.topic
    );
    Finding::new(
        "budget-without-leaders",
        &share.slot,
        Warning,
        message,
        "Check the topic's name in the budget, and that the topic is online.",
    )
}

/// The quotas that a higher one outranks. One that is declared for some of the same clients is meant to.
fn shadows<'a>(in_force: &'a Values, declared: &'a BTreeSet<Slot>) -> impl Iterator<Item = Finding> + 'a {
    let ranking = Ranking::of(in_force);
    in_force.iter().filter_map(move |(slot, &value)| {
        let mut rivals = ranking.higher_rivals(slot, value);
        rivals.retain(|rival| !declared.contains(&rival.overlap));
        let others = if rivals.len() > 1 { format!(" (one of {} such quotas)", rivals.len()) } else { String::new() };
        let message = format!(
            "{slot} does not limit all of its clients. For some, Kafka uses the higher quota of {}{others}, which takes precedence.",
            rivals.first()?.entity
        );
        let remedy = "To limit them all, declare it with `binding = true`. To keep the exception, declare a quota for that user and client id together.";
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
