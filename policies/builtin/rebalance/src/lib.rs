//! Plans where replicas and leaders should be, continues as `migrate`, and checks the result when that hands back.

mod health;
mod report;
mod settings;
mod survey;
mod topics;

use std::collections::BTreeSet;
use std::time::Duration;

use kastellan_planner::{self as planner, Change, NoteKind};
use kastellan_sdk::run::{self, Severity};
use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{
    BrokerId, Code, Context, Error, Grant, Outcome, Policy, Result, Value, again, continue_as, done, info,
    json, raw, reassign,
};
use serde::{Deserialize, Serialize};

use crate::health::Health;
use crate::report::{Note, Report, brokers, count};
use crate::settings::Settings;
use crate::survey::Survey;

const PLAN_FILE: &str = "plan.json";
/// Where the chosen topics are now, for `reassign --generate`.
const CURRENT_FILE: &str = "current.json";
/// A handover carries no state, so what must outlast `migrate` is a file of the run.
const LEDGER_FILE: &str = "rebalance.json";
const MIGRATE_REPORT_FILE: &str = "migrate-report.json";

/// How many plans a drain may carry out, when topics keep being created on the broker.
const MAX_PLANS: usize = 10;
/// A broker may answer with what was true a moment ago, so a drain looks twice before it plans again.
const SECOND_LOOK: Duration = Duration::from_secs(2);
const MOVES_POLL: Duration = Duration::from_secs(15);
const MAX_WAIT_MS: u64 = 24 * 3_600_000;

struct Rebalance;
kastellan_sdk::export!(Rebalance);

#[derive(Serialize, Deserialize)]
enum State {
    /// The plan is stored, so an approval covers exactly that plan.
    Planned {
        is_empty: bool,
    },
    Rechecking {
        since_ms: u64,
    },
}

#[derive(Serialize, Deserialize)]
struct Ledger {
    report: Report,
    drained: BTreeSet<BrokerId>,
    /// Dead brokers that are not to hold a repair back.
    down: BTreeSet<BrokerId>,
}

impl Policy for Rebalance {
    const NAME: &str = "rebalance";
    const DESCRIPTION: &str =
        "Evens out disks and leaders, and fills, drains or heals brokers, with few moves";
    const GRANTS: &[Grant] = &[Grant::Reassign, Grant::Throttle, Grant::Elect];
    type Settings = Settings;
    type State = State;

    fn validate(settings: &Settings) -> Result<()> {
        settings.check()
    }

    fn step(settings: Settings, state: Option<State>) -> Result<Outcome<State>> {
        let Some(mut ledger) = storage::get::<Ledger>(Scope::Run, LEDGER_FILE)? else {
            return begin(&settings);
        };
        match state {
            Some(State::Planned { is_empty }) => {
                ledger.drained.iter().try_for_each(|&broker| reassign::cordon(broker))?;
                if is_empty { conclude(&settings, ledger, None) } else { hand_over(&settings, &ledger) }
            }
            Some(State::Rechecking { since_ms }) => conclude(&settings, ledger, Some(since_ms)),
            None => {
                ledger
                    .report
                    .migrations
                    .push(storage::get(Scope::Run, MIGRATE_REPORT_FILE)?.unwrap_or_default());
                storage::put(Scope::Run, LEDGER_FILE, &ledger)?;
                conclude(&settings, ledger, None)
            }
        }
    }
}

/// Settings that do not fit this cluster. The report lets `kastellan plan` tell that from a failure.
fn invalid(message: impl ToString) -> Error {
    Error::coded(Code::Invalid, message.to_string()).with_report(json!({ "bad_request": true }))
}

fn begin(settings: &Settings) -> Result<Outcome<State>> {
    let scheduled = run::is_scheduled();
    let survey = Survey::read(settings)?;
    if !scheduled {
        survey.check_topics(settings)?;
    }
    let mut goal = settings.goal(&survey.regions, scheduled)?;
    let health = Health::read(settings, &survey, &goal)?;
    if scheduled && let Some(why) = health.reason_to_wait(&survey) {
        health.notes.iter().for_each(Note::publish);
        return done(json!({ "summary": format!("nothing was changed: {why}"), "notes": health.notes }));
    }
    health.amend(&mut goal);

    let cluster = survey.cluster(settings)?;
    let plan = planner::plan(&cluster, &goal).map_err(invalid)?;
    // A repair does what it can. A request is refused whole if no later run could finish it either.
    let requested = settings.asks_for_placement();
    if requested && let Some(note) = plan.notes.iter().find(|note| note.kind == NoteKind::TooFewBrokers) {
        return Err(invalid(format_args!("{}. {}", note.message, note.kind.remedy())));
    }
    let mut report = Report::new(&plan, requested)?;
    report.notes.extend(survey.unknown_sizes(settings));
    report.notes.extend(health.notes.iter().cloned());

    let mut changes: Vec<_> = plan.changes(&cluster).collect();
    let imbalance = plan.summary.before.worst();
    if let Some(trigger) = goal.trigger_percent.filter(|&trigger| imbalance <= trigger)
        && plan.summary.partitions_required == 0
    {
        report.hold_back(&plan, trigger);
        changes.clear();
    }
    if settings.plan_only {
        store(PLAN_FILE, &changes)?;
        if !settings.topics.is_empty() {
            store(CURRENT_FILE, &as_changes(&survey.assignments(|_| true)))?;
        }
        return done(report);
    }

    let elections = survey.led_by_demoted(settings, &changes);
    changes.extend(as_changes(&elections));
    let down = if health.heal.is_empty() { BTreeSet::new() } else { health.down };
    let ledger = Ledger { report, drained: survey.drained(settings), down };
    if changes.is_empty() && ledger.drained.is_empty() {
        return finish(ledger.report);
    }
    info!("{}", ledger.report.summary);
    store(PLAN_FILE, &changes)?;
    storage::put(Scope::Run, LEDGER_FILE, &ledger)?;
    again(Duration::ZERO, State::Planned { is_empty: changes.is_empty() })
}

fn as_changes<'a>(assignments: &'a [survey::Assignment<'a>]) -> Vec<Change<'a>> {
    assignments
        .iter()
        .map(|(topic, partition, replicas)| Change { topic, partition: *partition, replicas })
        .collect()
}

fn store(name: &str, partitions: &[Change<'_>]) -> Result<()> {
    #[derive(Serialize)]
    struct File<'a> {
        version: u8,
        partitions: &'a [Change<'a>],
    }
    storage::put(Scope::Run, name, &File { version: 1, partitions })
}

fn hand_over(settings: &Settings, ledger: &Ledger) -> Result<Outcome<State>> {
    let own: Value = serde_json::from_str(&raw::kastellan::policy::run::settings(&[]))?;
    let mut migrate = settings.migrate.clone();
    migrate.insert("plan_file".into(), PLAN_FILE.into());
    migrate.insert("then".into(), json!({ "policy": Rebalance::NAME, "settings": own }));
    if settings.replication_factor.is_some() {
        migrate.insert("allow_replication_factor_change".into(), true.into());
    }
    if !ledger.down.is_empty() {
        migrate.entry("ignore_down_brokers").or_insert(json!(ledger.down));
    }
    continue_as("migrate", migrate)
}

/// Reads the cluster afresh, and ends the run unless a drained broker has replicas that can still be moved.
fn conclude(
    settings: &Settings,
    mut ledger: Ledger,
    rechecking_since_ms: Option<u64>,
) -> Result<Outcome<State>> {
    let survey = Survey::read(settings)?;
    let left = survey.replicas_on(&ledger.drained);
    if left.is_empty() {
        // Replicas that were out of reach when the plan was made have left by other means.
        ledger.report.complete |= !ledger.drained.is_empty() && settings.replication_factor.is_none();
        ledger.report.notes.extend(survey.still_led_by_demoted(settings));
        ledger.report.conclude(&ledger.drained);
        return finish(ledger.report);
    }
    let now_ms = run::now_ms();
    let Some(since_ms) = rechecking_since_ms else {
        return again(SECOND_LOOK, State::Rechecking { since_ms: now_ms });
    };
    if left.iter().any(|partition| partition.is_moving()) && now_ms.saturating_sub(since_ms) < MAX_WAIT_MS {
        let message = format!("waiting for other moves that concern {}", brokers(&ledger.drained));
        run::progress(json!({ "stage": "drain", "message": message }));
        return again(MOVES_POLL, State::Rechecking { since_ms });
    }

    let mut goal = settings.goal(&survey.regions, false)?;
    goal.trigger_percent = Some(f64::INFINITY);
    goal.max_bytes = goal.max_bytes.map(|cap| cap.saturating_sub(ledger.report.bytes_copied()));
    let cluster = survey.cluster(settings)?;
    let plan = planner::plan(&cluster, &goal).context("planning for what is left")?;
    let what = format!("{} still on {}", count(left.len() as u64, "partition"), brokers(&ledger.drained));
    if plan.summary.partitions_required > 0 && ledger.report.migrations.len() < MAX_PLANS {
        info!("{what}; planned again");
        store(PLAN_FILE, &plan.changes(&cluster).collect::<Vec<_>>())?;
        return again(Duration::ZERO, State::Planned { is_empty: false });
    }
    let explains =
        |kind: NoteKind| kind.defeats_goal() || matches!(kind, NoteKind::ExcludedStays | NoteKind::Capped);
    let mut causes: Vec<_> = plan.notes.iter().filter(|note| explains(note.kind)).map(Note::from).collect();
    if causes.is_empty() {
        let message = format!("{} and others are excluded, or were placed there during the drain", left[0]);
        causes.push(Note::new("not-empty", Severity::Critical, message, "Run the drain again."));
    }
    ledger.report.complete = false;
    ledger.report.summary = format!("the drain is not finished, with {what}: {}", Note::join(&causes));
    ledger.report.notes = causes;
    Err(Error::new(&ledger.report.summary).with_report(&ledger.report))
}

fn finish(report: Report) -> Result<Outcome<State>> {
    if !report.complete {
        let causes: Vec<_> = report.notes.iter().filter(|note| note.is_critical()).cloned().collect();
        return Err(
            Error::new(format!("the goal was not reached: {}", Note::join(&causes))).with_report(&report)
        );
    }
    report.notes.iter().for_each(Note::publish);
    done(report)
}
