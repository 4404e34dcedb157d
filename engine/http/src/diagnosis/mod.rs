//! Groups what is wrong with a cluster by its cause, and says what to do about each.
//!
//! The last sample decides what is broken now, so that needs no finding and no right to see one. Findings join the
//! cause that explains them, and the rest are grouped by their code.

mod faults;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kastellan_input::text::count;
use kastellan_model::{BrokerId, Timestamp};
use kastellan_records::{Finding, Severity};
use kastellan_runtime::broker_of;
use kastellan_sampler::{ClusterSummary, Faults, PartitionState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const UNREACHABLE: &str = "cluster-unreachable";
const NO_CONTROLLER: &str = "no-controller";
const BROKER_CODES: [&str; 3] = ["broker-down", "silent-broker", "failed-log-dir"];
const TOPIC_CODES: [&str; 3] = ["offline-partitions", "under-min-isr", "under-replicated"];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Diagnosis {
    /// The urgent ones first, and then by severity.
    pub groups: Vec<FindingGroup>,
    /// The caller sees only the findings of these jobs; null if it sees all. Brokers and partitions are never hidden.
    pub only_jobs: Option<Vec<String>>,
}

/// One cause, with all that follows from it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FindingGroup {
    /// As `group`, it makes the list of findings give this group's.
    pub id: String,
    pub severity: Severity,
    /// It is about the cluster's health now. Any other group is advice.
    pub urgent: bool,
    pub title: String,
    pub detail: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Timestamp>,
    /// The brokers that it is about, and that its remedies are for.
    pub brokers: Vec<BrokerId>,
    pub harms: Vec<Harm>,
    /// What to do.
    pub advice: String,
    /// What Kastellan can do, the likeliest first.
    pub remedies: Vec<Remedy>,
    /// How many open findings it has, and their codes.
    pub findings: usize,
    pub codes: BTreeSet<String>,
}

/// Some partitions. `only` and `missing` are the query that lists them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Harm {
    pub only: PartitionState,
    pub missing: Option<String>,
    pub partitions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    /// `roll`, for the brokers.
    Restart,
    /// `rebalance` with `remove_brokers`.
    Drain,
    /// `rebalance` with `heal_only`.
    ReplaceLostReplicas,
    /// `rebalance` with `demote_brokers`.
    MoveLeadersAway,
    /// `leader-rebalance`.
    ElectPreferredLeaders,
    /// `rebalance`, with no settings.
    Rebalance,
    /// Forgetting the brokers.
    Forget,
    /// Undoing the pending leases.
    ReleaseLeases,
}

pub(crate) struct Evidence {
    pub summary: ClusterSummary,
    pub faults: Faults,
    pub pending_leases: usize,
    /// The config has a hook that may restart a broker.
    pub can_restart: bool,
}

pub(crate) struct Grouped {
    pub group: FindingGroup,
    pub findings: Vec<Finding>,
}

impl FindingGroup {
    fn new(id: &str, severity: Severity, title: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            id: id.to_owned(),
            severity,
            urgent: severity > Severity::Info,
            title: title.into(),
            detail: None,
            since: None,
            brokers: Vec::new(),
            harms: Vec::new(),
            advice: advice.into(),
            remedies: Vec::new(),
            findings: 0,
            codes: BTreeSet::new(),
        }
    }

    /// Takes the findings that it explains out of `open`.
    fn take(mut self, open: &mut Vec<Finding>, explains: impl Fn(&Finding) -> bool) -> Grouped {
        let findings: Vec<Finding> = open.extract_if(.., |finding| explains(finding)).collect();
        (self.findings, self.codes) = (findings.len(), findings.iter().map(|it| it.code.clone()).collect());
        Grouped { group: self, findings }
    }
}

/// `open` has the most severe first.
pub(crate) fn group(evidence: &Evidence, mut open: Vec<Finding>) -> Vec<Grouped> {
    let mut groups = match unread(&evidence.summary) {
        // What was last known of brokers and partitions must not pass for the present.
        Some(group) => vec![group.take(&mut open, |it| is_of_health(&it.code))],
        None => of_sample(evidence, &mut open),
    };
    groups.extend(pending_leases(evidence.pending_leases).map(|it| it.take(&mut open, |_| false)));
    let mut by_code: BTreeMap<String, Vec<Finding>> = BTreeMap::new();
    open.into_iter().for_each(|finding| by_code.entry(finding.code.clone()).or_default().push(finding));
    groups.extend(by_code.into_values().filter_map(of_one_code));
    groups.sort_by_key(|it| Reverse((it.group.urgent, it.group.severity)));
    groups
}

fn is_of_health(code: &str) -> bool {
    [UNREACHABLE, NO_CONTROLLER].iter().chain(&BROKER_CODES).chain(&TOPIC_CODES).any(|own| *own == code)
}

fn unread(summary: &ClusterSummary) -> Option<FindingGroup> {
    if let Some(error) = &summary.error {
        let advice = "Check that the brokers and a majority of the controllers are running, and that Kastellan can \
                      reach them and log in.";
        let group =
            FindingGroup::new("unreachable", Severity::Critical, "The cluster does not answer", advice);
        let detail = format!("The state of its brokers and partitions is unknown. The error is: {error}");
        return Some(FindingGroup { detail: Some(detail), ..group });
    }
    let (title, advice) = ("Kastellan has not read the cluster yet", "Wait for the first sample.");
    summary.sampled_at.is_none().then(|| FindingGroup::new("not-sampled", Severity::Warning, title, advice))
}

fn of_sample(evidence: &Evidence, open: &mut Vec<Finding>) -> Vec<Grouped> {
    let (Faults { faults, has_no_controller, electable }, mut groups) = (&evidence.faults, Vec::new());
    if *has_no_controller {
        let advice = "Start the controllers that are down. Kafka needs a majority of them.";
        let group =
            FindingGroup::new("controller", Severity::Critical, "There is no active controller", advice);
        let detail = Some("If a broker fails now, its partitions get no new leader.".to_owned());
        groups.push(FindingGroup { detail, ..group }.take(open, |it| it.code == NO_CONTROLLER));
    }
    for fault in faults {
        let worst = open.iter().find(|it| it.code != "silent-broker" && faults::explains(fault, it));
        let group = faults::describe(fault, worst, evidence.can_restart);
        groups.push(group.take(open, |finding| faults::explains(fault, finding)));
    }
    groups.extend(outdated(evidence.summary.sampled_at, open));
    if let Some(partitions) = evidence.summary.not_preferred_partitions.filter(|_| *electable > 0) {
        let title = format!("{} can go back to the preferred leader", count(*electable, "partition"));
        let advice =
            "Elect the preferred leaders, so that each broker gets its share of the load. No data is copied.";
        let group = FindingGroup {
            harms: vec![Harm { only: PartitionState::NotPreferred, missing: None, partitions }],
            remedies: vec![Remedy::ElectPreferredLeaders],
            ..FindingGroup::new("leaders", Severity::Info, title, advice)
        };
        groups.push(group.take(open, |_| false));
    }
    groups
}

/// A sample can show a recovery some seconds before the findings are resolved.
fn outdated(sampled_at: Option<Timestamp>, open: &mut Vec<Finding>) -> Option<Grouped> {
    let title = "The last sample no longer shows some problems that were reported";
    let group = FindingGroup::new("outdated", Severity::Info, title, "Their findings end at the next check.");
    // A sample says nothing of the disks of a broker that is down.
    let is_sampled =
        |code: &str| code == "broker-down" || code == "silent-broker" || TOPIC_CODES.contains(&code);
    let grouped = group.take(open, |it| is_sampled(&it.code) && Some(it.last_seen_at) < sampled_at);
    (!grouped.findings.is_empty()).then_some(grouped)
}

fn pending_leases(pending: usize) -> Option<FindingGroup> {
    let title = format!("Kastellan could not yet undo {}", count(pending, "temporary config change"));
    let advice = "Kastellan keeps trying. A throttle on a broker that is down is removed when the broker is back. If it \
                  is gone for good, abandon its leases.";
    let group = FindingGroup::new("leases", Severity::Warning, title, advice);
    (pending > 0).then(|| FindingGroup { remedies: vec![Remedy::ReleaseLeases], ..group })
}

/// The most severe finding speaks for the group.
fn of_one_code(mut findings: Vec<Finding>) -> Option<Grouped> {
    let first =
        findings.iter().min_by_key(|it| (Reverse(it.severity), it.subject == faults::OTHER_TOPICS))?;
    let brokers: BTreeSet<BrokerId> = findings.iter().filter_map(|it| broker_of(&it.subject)).collect();
    let remedy = match first.code.as_str() {
        "slow-broker" if !brokers.is_empty() => Some(Remedy::MoveLeadersAway),
        "disk-filling" | "rack-violation" => Some(Remedy::Rebalance),
        _ => None,
    };
    let is_watched = findings.iter().any(|it| it.run.is_none() || is_of_health(&it.code));
    let group = FindingGroup {
        urgent: first.severity == Severity::Critical || (is_watched && first.severity > Severity::Info),
        since: findings.iter().map(|it| it.first_seen_at).min(),
        brokers: brokers.into_iter().collect(),
        remedies: remedy.into_iter().collect(),
        ..FindingGroup::new(&format!("code:{}", first.code), first.severity, &first.message, &first.remedy)
    };
    Some(group.take(&mut findings, |_| true))
}

#[cfg(test)]
mod tests {
    use kastellan_sampler::{Cause, Fault};
    use serde_json::json;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_timestamp(second, 0).unwrap()
    }

    /// Each group of a sample from second 10 and of a finding that `orders` is offline, from second `seen`.
    fn groups(error: Option<&str>, faults: Vec<Fault>, seen: i64) -> Vec<(String, Severity, bool, usize)> {
        let finding = json!({
            "cluster": "a", "job": "j", "code": "offline-partitions", "subject": "topic orders",
            "severity": "critical", "message": "", "remedy": "", "first_seen_at": at(0), "last_seen_at": at(seen),
        });
        let summary =
            ClusterSummary { sampled_at: Some(at(10)), error: error.map(Into::into), ..Default::default() };
        let faults = Faults { faults, ..Faults::default() };
        let evidence = Evidence { summary, faults, pending_leases: 0, can_restart: false };
        let groups = group(&evidence, vec![serde_json::from_value(finding).unwrap()]).into_iter();
        groups.map(|Grouped { group, .. }| (group.id, group.severity, group.urgent, group.findings)).collect()
    }

    #[test]
    fn of_a_finding_and_a_sample_the_newer_one_counts() {
        assert_eq!(
            groups(None, vec![], 11),
            [("code:offline-partitions".into(), Severity::Critical, true, 1)]
        );
        assert_eq!(groups(None, vec![], 9), [("outdated".into(), Severity::Info, false, 1)]);
    }

    #[test]
    fn a_silent_broker_explains_what_has_happened_to_its_topics_since_the_sample() {
        let silent = Fault {
            cause: Cause::Silent,
            brokers: Vec::new(),
            partitions: Default::default(),
            topics: ["orders".into()].into(),
            is_replaceable: false,
        };
        assert_eq!(groups(None, vec![silent], 11), [("silent".into(), Severity::Critical, true, 1)]);
    }

    #[test]
    fn a_cluster_that_does_not_answer_has_no_other_state() {
        assert_eq!(
            groups(Some("no answer"), vec![], 11),
            [("unreachable".into(), Severity::Critical, true, 1)]
        );
    }
}
