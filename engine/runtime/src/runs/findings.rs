//! Tells the journal what a step has found and what it could not check. The rules are in `kastellan_records`.

use std::collections::{BTreeMap, BTreeSet};

use kastellan_config::JobConfig;
use kastellan_model::Hidden;
use kastellan_model::host::{ErrorCode, HostError, Level, Unchecked};
use kastellan_records::{
    Check, FindingChange, FindingKey, FindingRecord, Key, Observation, Part, Reporter, Roster, RosterJob,
    StoreResult, Sweep, Write,
};
use serde_json::{Value, json};

use super::{ActiveRun, read_part};
use crate::text::some_of;
use crate::{Runner, health};

/// A step that names more than this has checked nothing.
const MAX_DECLARED: usize = 50_000;

/// What one step has found, and what it could not check.
#[derive(Default)]
pub(crate) struct StepFindings {
    pub reported: BTreeMap<FindingKey, Observation>,
    /// The policy's own account, which is more exact than `failed_read`.
    declared: Option<BTreeSet<Unchecked>>,
    failed_read: bool,
}

impl StepFindings {
    pub fn declare(&mut self, findings: impl Iterator<Item = Unchecked>) {
        let declared = self.declared.get_or_insert_default();
        for finding in findings {
            declared.insert(if declared.len() < MAX_DECLARED { finding } else { Unchecked::default() });
        }
    }

    pub fn note_failed_read(&mut self, error: &HostError) {
        // The other errors are answers: there is no such thing, or no such call.
        self.failed_read |=
            matches!(error.code, ErrorCode::Unreachable | ErrorCode::Cluster | ErrorCode::Unknown);
    }

    fn has_no_gaps(&self) -> bool {
        self.declared.as_ref().map_or(!self.failed_read, BTreeSet::is_empty)
    }

    fn is_unchecked(&self, finding: &FindingKey) -> bool {
        let Some(declared) = &self.declared else { return self.failed_read };
        [None, Some(&finding.code)].into_iter().any(|code| {
            [None, Some(&finding.subject)].into_iter().any(|subject| {
                declared.contains(&Unchecked { code: code.cloned(), subject: subject.cloned() })
            })
        })
    }
}

/// The write for a step's findings, to be committed `with` the step's other writes. Only the step with which
/// a run has `succeeded` resolves any.
pub(super) async fn check_findings(
    runner: &Runner,
    run: &ActiveRun,
    step: &StepFindings,
    with: &[Write],
    succeeded: bool,
) -> StoreResult<Option<Write>> {
    let cluster = runner.clusters.successor(&run.cluster.name, &runner.runs).unwrap_or(run.cluster.clone());
    let open = match succeeded || !step.has_no_gaps() {
        true => runner.journal.policy_findings(&cluster.name, &run.spec.policy).await?,
        false => Vec::new(),
    };
    if open.is_empty() && step.reported.is_empty() {
        return Ok(None);
    }
    let mut check = Check {
        cluster: cluster.name.clone(),
        cluster_id: cluster.id(),
        run: run.id,
        at: runner.now(),
        reporter: reporter(runner, run, with).await?,
        roster: roster(runner),
        webhooks: runner.config().subscribers.clone(),
        reported: step.reported.clone(),
        unchecked: BTreeSet::new(),
        absent: BTreeSet::new(),
        disproved: BTreeSet::new(),
    };
    let planned = health::withhold_planned(runner, &run.cluster, &mut check.reported).await;
    let omitted = open.into_iter().filter(|record| check.omits(record)).map(|record| record.key);
    let (mut unchecked, mut absent): (BTreeSet<_>, BTreeSet<_>) =
        omitted.partition(|it| step.is_unchecked(it) || planned.contains(it));
    if succeeded && !absent.is_empty() {
        // Reads leave a hidden topic and a silent broker out with no error, so the policy may not know.
        let hidden = run.cluster.hidden().await.ok();
        let out_of_sight = |it: &FindingKey| hidden.as_ref().is_none_or(|hidden| names(&it.subject, hidden));
        unchecked.extend(absent.extract_if(.., out_of_sight));
        check.absent = absent;
    }
    if !unchecked.is_empty() {
        let shown: Vec<String> =
            unchecked.iter().map(|it| format!("{} of {}", it.code, it.subject)).collect();
        run.note(runner.now(), Level::Info, format!("not checked, so still open: {}", some_of(&shown)));
    }
    check.unchecked = unchecked;
    Ok((!check.is_empty()).then(|| Write::Findings(Box::new(FindingChange::Check(check)))))
}

async fn reporter(runner: &Runner, run: &ActiveRun, uncommitted: &[Write]) -> StoreResult<Reporter> {
    let spec = &run.spec;
    let settings: Option<Value> = read_part(&*runner.journal, run.id, Part::Settings).await?;
    let mut scope = json!([spec.digest, settings, spec.grants, spec.windows]);
    scope.sort_all_objects();
    let stores = uncommitted.iter().any(|write| matches!(write, Write::Value(Key::Job(..), Some(_))));
    Ok(Reporter {
        job: spec.job.clone(),
        as_configured: spec.job.is_some() && !spec.altered_by_trigger && spec.rollback_of.is_none(),
        policy: spec.policy.clone(),
        scope: kastellan_catalog::digest(scope.to_string().as_bytes()),
        has_stored_values: stores || runner.journal.job_bytes(&spec.storage_owner()).await? > 0,
    })
}

fn roster(runner: &Runner) -> Roster {
    let config = runner.config();
    let id = |name: &str| runner.clusters.remember(name).id();
    let job = |job: &JobConfig| RosterJob {
        clusters: job.clusters().cloned().collect(),
        policy: job.policy.clone(),
        scheduled: job.schedule.is_some(),
    };
    Roster {
        clusters: config.clusters.keys().map(|name| (name.clone(), id(name))).collect(),
        jobs: config.jobs.iter().map(|(name, config)| (name.clone(), job(config))).collect(),
    }
}

/// Only a server has all of the config, and so can tell that a job or a cluster is gone.
pub(crate) async fn sweep_findings(
    runner: &Runner,
    open: &[FindingRecord],
    serving: bool,
) -> StoreResult<()> {
    match Sweep::of(open, serving.then(|| roster(runner)), runner.now()) {
        Some(sweep) => {
            runner.journal.commit(vec![Write::Findings(Box::new(FindingChange::Sweep(sweep)))]).await
        }
        None => Ok(()),
    }
}

/// Whether a subject names a hidden topic (`orders`, `topic orders`, `orders-3`) or an unread broker (`4`,
/// `broker 4`, `broker 4:/data`).
fn names(subject: &str, hidden: &Hidden) -> bool {
    let words = subject.split(|it: char| !it.is_ascii_alphanumeric() && !"._-".contains(it));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let is_hidden = |word: &str| hidden.storage.topics.contains_key(word);
    let is_unread = |word: &str| hidden.unread.iter().any(|id| word.parse() == Ok(id.0));
    let of_hidden = |word: &str| {
        word.rsplit_once('-').is_some_and(|(topic, number)| number.parse::<u32>().is_ok() && is_hidden(topic))
    };
    is_unread(subject)
        || words.windows(2).any(|pair| pair[0] == "broker" && is_unread(pair[1]))
        || words.iter().any(|word| is_hidden(word) || of_hidden(word))
}

#[cfg(test)]
mod tests {
    use kastellan_model::{BrokerId, Storage};

    use super::*;

    #[test]
    fn a_subject_names_a_topic_or_a_broker_only_as_a_whole_word() {
        let storage = Storage { dirs: Vec::new(), topics: [("pay.v1".into(), Vec::new())].into() };
        let hidden = Hidden { storage, unread: [BrokerId(4)].into() };
        for subject in ["pay.v1", "topic pay.v1", "pay.v1-3", "etl/pay.v1", "4", "broker 4", "broker 4:/data"]
        {
            assert!(names(subject, &hidden), "{subject}");
        }
        for subject in
            ["pay", "pay.v10", "pay.v1-old", "broker 41", "broker 1:/data/4", "orders-4", "cluster"]
        {
            assert!(!names(subject, &hidden), "{subject}");
        }
    }
}
