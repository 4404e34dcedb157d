//! Plans where replicas and leaders should be, continues as `migrate`, and checks the result when that hands back.

mod demotion;
mod dirs;
mod file;
mod health;
mod leaving;
mod removal;
mod report;
mod settings;
mod survey;
mod topics;
mod translate;
mod vet;

use std::collections::BTreeSet;
use std::time::Duration;

use kastellan_input::Assignment;
use kastellan_input::text::some_of;
use kastellan_planner::{Draft, NoteKind};
use kastellan_sdk::run::{self, Severity};
use kastellan_sdk::storage::{self, Scope};
use kastellan_sdk::{
    BrokerId, Context, Error, Grant, Outcome, Partition, Policy, Result, Value, again, again_when_unblocked,
    continue_as, done, info, json, raw, reassign,
};
use serde::{Deserialize, Serialize};

use crate::demotion::Demotions;
use crate::file::{assignment, store, with_current_dirs};
use crate::health::{Health, repair_only};
use crate::leaving::Leaving;
use crate::report::{Note, Report, brokers, count, from_planner, joined, note};
use crate::settings::Settings;
use crate::survey::Survey;
use crate::vet::vet;

const PLAN_FILE: &str = "plan.json";
/// Where the chosen topics are now, for `reassign --generate`.
const CURRENT_FILE: &str = "current.json";
/// Where the partitions of a plan were when it was made.
const BEFORE_FILE: &str = "before.json";
/// A handover carries no state, so what must outlast `migrate` is a file of the run.
const LEDGER_FILE: &str = "rebalance.json";
const MIGRATE_REPORT_FILE: &str = "migrate-report.json";

/// How many plans a drain may carry out, when topics keep being created on the broker.
const MAX_PLANS: usize = 10;
/// A broker may answer with what was true a moment ago, so a drain looks twice before it plans again.
const SECOND_LOOK: Duration = Duration::from_secs(2);
const MOVES_POLL: Duration = Duration::from_secs(15);
/// The controller elects a new leader some seconds after a disk or a broker has failed.
const ELECTION_WAIT_MS: u64 = 60_000;
const MAX_WAIT_MS: u64 = 24 * 3_600_000;
const MAX_PARTITIONS_LISTED: usize = 1_000;

struct Rebalance;
kastellan_sdk::export!(Rebalance);

#[derive(Serialize, Deserialize)]
enum State {
    /// The run is blocked, and has kept no plan.
    Blocked,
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
    leaving: Leaving,
    /// Dead brokers that are not to hold a repair back.
    down: BTreeSet<BrokerId>,
}

impl Policy for Rebalance {
    const NAME: &str = "rebalance";
    const DESCRIPTION: &str =
        "Evens out disks and leaders, and fills, drains or heals brokers, with few moves";
    const GRANTS: &[Grant] = &[Grant::Reassign, Grant::Throttle, Grant::Elect];
    const FILES: &[&str] = &["plan"];
    type Settings = Settings;
    type State = State;

    fn validate(settings: &Settings) -> Result<()> {
        settings.check()
    }

    fn step(settings: Settings, state: Option<State>) -> Result<Outcome<State>> {
        let settings = settings.resolved();
        if matches!(state, Some(State::Blocked)) && run::blocked().is_some() {
            return again_when_unblocked(State::Blocked);
        }
        let Some(mut ledger) = storage::get::<Ledger>(Scope::Run, LEDGER_FILE)? else {
            return begin(&settings);
        };
        match state {
            Some(State::Blocked) => begin(&settings),
            Some(State::Planned { is_empty }) => {
                if settings.keeps_empty() {
                    ledger.leaving.drained.iter().try_for_each(|&broker| reassign::cordon(broker))?;
                    removal::mark(&ledger.leaving.dirs)?;
                }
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

fn begin(settings: &Settings) -> Result<Outcome<State>> {
    let scheduled = run::is_unattended();
    let mut survey = Survey::read(settings)?;
    let removed = removal::resolve(&settings.remove_disks, &survey.dirs.all, &survey.dirs.removed)?;
    survey.dirs.removed.extend(removed.iter().cloned());
    if !scheduled {
        survey.check_topics(settings)?;
    }
    if let Some(plan) = &settings.plan {
        let changes = file::from_setting(plan)?;
        let (leaving, unseen) = Leaving::read(settings, &survey, &BTreeSet::new(), removed)?;
        let mut report = Report::of_given_plan(changes.len());
        report.add_obstacles(unseen);
        let ledger = Ledger { report, leaving, down: BTreeSet::new() };
        return adopt(settings, &survey, Demotions::read(settings, &survey)?, changes, ledger);
    }
    let mut goal = settings.goal(&survey.regions, scheduled)?;
    let health = Health::read(settings, &survey, &goal)?;
    if scheduled && let Some(why) = health.reason_to_wait(&survey) {
        health.notes.iter().for_each(Note::publish);
        return done(json!({ "summary": format!("nothing was changed: {why}"), "notes": health.notes }));
    }
    if !health.heal.is_empty() || scheduled && has_lost(settings, &survey) {
        repair_only(&mut goal, &health.heal);
    }

    let demotions = Demotions::read(settings, &survey)?.within(&goal);
    // So that a demotion changes no other leader, and its end brings back just those.
    goal.only_required |= goal.leaders_only && demotions.has_work(&survey);
    // A drain or a repair does not take up a removal that an earlier run has left unfinished.
    if goal.only_required && !goal.even_dirs {
        survey.dirs.empty_only(&removed);
    }

    let cluster = translate::cluster(&survey, settings, &demotions)?;
    let draft = Draft::new(&cluster, &goal).map_err(Error::bad_request)?;
    let plan = draft.plan();
    // A repair does what it can. A request is refused whole if no later run could finish it either.
    let impossible = plan.notes.iter().find(|note| note.kind == NoteKind::TooFewBrokers);
    if let Some(note) = impossible.filter(|_| settings.asks_for_placement() && health.heal.is_empty()) {
        return Err(Error::bad_request(format_args!("{}. {}", note.message, note.kind.remedy())));
    }
    let (plan, refused) = vet(draft, plan, &cluster, &goal)?;
    let (leaving, unseen) = Leaving::read(settings, &survey, &health.heal, removed)?;
    let mut report = Report::new(&plan)?;
    report.add_obstacles(refused.into_iter().chain(leaving.left_by(&plan)).chain(unseen));
    report.cordoned_in_kafka.clone_from(&survey.dirs.cordoned);
    report.notes.extend(survey.dirs.notes());
    report.notes.extend(removal::cautions(&leaving.dirs));
    report.notes.extend(survey.unknown_sizes(settings));
    report.notes.extend(health.notes.iter().cloned());

    let mut changes: Vec<_> = plan.changes(&cluster).map(assignment).collect();
    let before = &plan.summary.before;
    let imbalance =
        if goal.even_dirs { before.worst().max(before.dirs.unwrap_or(0.0)) } else { before.worst() };
    if let Some(trigger) = goal.trigger_percent.filter(|&trigger| imbalance <= trigger)
        && plan.summary.partitions_required == 0
    {
        report.hold_back(&plan, imbalance, trigger, &health);
        changes.clear();
    }
    if settings.plan_only {
        store(BEFORE_FILE, survey.before(&changes))?;
        store(PLAN_FILE, changes)?;
        if !settings.topics.is_empty() {
            let current = survey.assignments(|_| true);
            // A plan for leaders alone is made even if the brokers do not list their logs.
            let lists_logs = survey.layout.sizes().is_ok();
            store(CURRENT_FILE, if lists_logs { with_current_dirs(current)? } else { current })?;
        }
        return done(report);
    }

    // That note holds only for a plan that another tool carries out.
    report.notes.retain(|note| note.code != NoteKind::CopiedBelowMinIsr.code());
    let down = if health.heal.is_empty() { BTreeSet::new() } else { health.down };
    adopt(settings, &survey, demotions, changes, Ledger { report, leaving, down })
}

fn has_lost(settings: &Settings, survey: &Survey) -> bool {
    !Leaving::default().partitions(settings, survey).is_empty()
}

/// Stores the plan that the run is to carry out.
fn adopt(
    settings: &Settings,
    survey: &Survey,
    demotions: Demotions,
    mut changes: Vec<Assignment>,
    mut ledger: Ledger,
) -> Result<Outcome<State>> {
    let elections = survey.led_by_demoted(settings, &changes);
    changes.extend(elections);
    let has_work = !changes.is_empty() || !ledger.leaving.is_empty() || has_lost(settings, survey);
    // By the time that the run may act, this plan is stale: the broker that it heals may be back.
    if run::blocked().is_some_and(|block| has_work || block.is_window()) {
        return again_when_unblocked(State::Blocked);
    }
    demotions.remember(survey, &changes)?;
    if !has_work {
        ledger.report.notes.extend(survey.still_led_by_demoted(settings));
        return finish(ledger.report);
    }
    info!("{}", ledger.report.summary);
    if settings.keeps_empty() && !(ledger.leaving.drained.is_empty() && ledger.leaving.dirs.is_empty()) {
        info!(
            "what this run empties gets no replicas until `kastellan brokers restore`, even after a cancel"
        );
    }
    let is_empty = changes.is_empty();
    store(BEFORE_FILE, survey.before(&changes))?;
    store(PLAN_FILE, changes)?;
    storage::put(Scope::Run, LEDGER_FILE, &ledger)?;
    again(Duration::ZERO, State::Planned { is_empty })
}

fn hand_over(settings: &Settings, ledger: &Ledger) -> Result<Outcome<State>> {
    let own: Value = serde_json::from_str(&raw::kastellan::policy::run::settings(&["plan".to_owned()]))?;
    let mut migrate = settings.migrate.clone();
    migrate.insert("plan_file".into(), PLAN_FILE.into());
    migrate.insert("then".into(), json!({ "policy": Rebalance::NAME, "settings": own }));
    if settings.changes_factors() {
        migrate.insert("allow_replication_factor_change".into(), true.into());
    }
    if !ledger.down.is_empty() {
        migrate.entry("ignore_down_brokers").or_insert(json!(ledger.down));
    }
    continue_as("migrate", migrate)
}

/// Reads the cluster afresh, and ends the run unless replicas that had to move are left, and still can.
fn conclude(
    settings: &Settings,
    mut ledger: Ledger,
    rechecking_since_ms: Option<u64>,
) -> Result<Outcome<State>> {
    // A directory that is empty by now is cordoned in Kafka too, so nothing can arrive after the reading below.
    if settings.keeps_empty() {
        removal::mark(&ledger.leaving.dirs)?;
    }
    let mut survey = Survey::read(settings)?;
    survey.dirs.removed.extend(ledger.leaving.dirs.iter().cloned());
    survey.dirs.empty_only(&ledger.leaving.dirs);
    ledger.leaving.healed.retain(|&id| !survey.is_alive(id));
    let Ledger { mut report, leaving, .. } = ledger;
    let (left, unseen) = (leaving.partitions(settings, &survey), leaving.unseen(settings, &survey)?);
    if left.is_empty() && unseen.is_empty() {
        // Replicas that were out of reach when the plan was made have left by other means.
        let was_all = !leaving.drained.is_empty() || !settings.asks_for_placement();
        if !report.complete && was_all && !settings.changes_factors() {
            report.complete = true;
            report.notes.retain(|note| !note.is_critical());
        }
        report.notes.extend(survey.still_led_by_demoted(settings));
        report.conclude(leaving.verdict(&survey, settings.keeps_empty(), run::is_dry_run()));
        return finish(report);
    }
    let now_ms = run::now_ms();
    let Some(since_ms) = rechecking_since_ms else {
        return again(SECOND_LOOK, State::Rechecking { since_ms: now_ms });
    };
    let awaits_election = |it: &Partition<'_>| {
        let may_lead = |id: BrokerId| survey.is_alive(id) && it.offline().all(|gone| gone != id);
        it.leader().is_none() && it.isr().any(may_lead)
    };
    if left.iter().any(awaits_election) && now_ms.saturating_sub(since_ms) < ELECTION_WAIT_MS {
        return again(SECOND_LOOK, State::Rechecking { since_ms });
    }
    // A move to a list with a dead broker or a lost replica may never end.
    let may_end =
        |it: &&Partition<'_>| it.is_moving() && it.offline().all(|id| it.removing().any(|gone| gone == id));
    if let Some(moving) = left.iter().find(may_end).filter(|_| now_ms.saturating_sub(since_ms) < MAX_WAIT_MS)
    {
        let message = format!("waiting for other moves, such as that of {moving}");
        run::progress(json!({ "stage": "drain", "message": message }));
        return again(MOVES_POLL, State::Rechecking { since_ms });
    }

    let mut causes = Vec::new();
    let mut what = match leaving.drained.is_empty() && leaving.dirs.is_empty() {
        true if !settings.replication_factors.is_empty() => {
            "the change of replication factor is not finished".to_owned()
        }
        true => "the repair is not finished".to_owned(),
        false => "the drain is not finished".to_owned(),
    };
    if !left.is_empty() {
        let remains = format!(
            "{} still {}",
            count(left.len() as u64, "partition"),
            place(settings, &survey, &leaving, &left)
        );
        match plan_again(settings, &survey, &leaving, &report)? {
            Rest::Planned => {
                info!("{remains}; planned again");
                return again(Duration::ZERO, State::Planned { is_empty: false });
            }
            Rest::Stuck(notes) if notes.is_empty() => {
                let message = format!("{}: excluded, or placed there during the run", some_of(&left, ", "));
                causes.push(note("not-empty", Severity::Critical, message, "Include them, and run again."));
            }
            Rest::Stuck(notes) => causes = notes,
        }
        what += &format!(", with {remains}");
    }
    causes.extend(unseen);
    report.complete = false;
    report.summary = format!("{what}: {}", joined(&causes));
    report.partitions_left = left.iter().take(MAX_PARTITIONS_LISTED).map(ToString::to_string).collect();
    report.notes = causes;
    Err(Error::incomplete(&report.summary).with_report(&report))
}

/// Such as "on broker 1", "in a failed log directory", or both.
fn place(settings: &Settings, survey: &Survey, leaving: &Leaving, left: &[Partition<'_>]) -> String {
    let mut holders = leaving.brokers();
    holders.retain(|id| left.iter().any(|partition| partition.replicas().contains(id)));
    let on = (!holders.is_empty()).then(|| format!("on {}", brokers(&holders)));
    let lost = left.iter().any(|&partition| survey.lost(partition).next().is_some());
    let in_dirs = left.iter().any(|&partition| removal::holds(&leaving.dirs, survey, partition));
    on.into_iter()
        .chain(in_dirs.then(|| format!("in {}", removal::words(&leaving.dirs))))
        .chain(
            left.iter()
                .any(|&it| settings.misses_factor(it))
                .then(|| "at another replication factor".to_owned()),
        )
        .chain(lost.then(|| "in a failed log directory".to_owned()))
        .collect::<Vec<_>>()
        .join(" or ")
}

enum Rest {
    /// A further plan is stored.
    Planned,
    /// Why no more can be moved.
    Stuck(Vec<Note>),
}

fn plan_again(settings: &Settings, survey: &Survey, leaving: &Leaving, report: &Report) -> Result<Rest> {
    let mut goal = settings.goal(&survey.regions, false)?;
    repair_only(&mut goal, &leaving.healed);
    // Kafka forgets a dead broker along with its last replica.
    let holders = survey.holders();
    goal.remove_brokers.retain(|id| survey.is_alive(id.0) || holders.contains(&id.0));
    goal.max_bytes = goal.max_bytes.map(|cap| cap.saturating_sub(report.bytes_copied()));
    let cluster = translate::cluster(survey, settings, &Demotions::read(settings, survey)?.within(&goal))?;
    let draft = Draft::new(&cluster, &goal).context("planning for what is left")?;
    let plan = draft.plan();
    let (plan, refused) = vet(draft, plan, &cluster, &goal)?;
    if plan.summary.partitions_required > 0 && report.migrations.len() < MAX_PLANS {
        store(PLAN_FILE, plan.changes(&cluster).map(assignment).collect())?;
        return Ok(Rest::Planned);
    }
    let explains =
        |kind: NoteKind| kind.defeats_goal() || matches!(kind, NoteKind::ExcludedStays | NoteKind::Capped);
    Ok(Rest::Stuck(
        plan.notes.iter().filter(|note| explains(note.kind)).map(from_planner).chain(refused).collect(),
    ))
}

fn finish(report: Report) -> Result<Outcome<State>> {
    if !report.complete {
        let causes: Vec<_> = report.notes.iter().filter(|note| note.is_critical()).cloned().collect();
        return Err(
            Error::incomplete(format!("the goal was not reached: {}", joined(&causes))).with_report(&report)
        );
    }
    report.notes.iter().for_each(Note::publish);
    done(report)
}
