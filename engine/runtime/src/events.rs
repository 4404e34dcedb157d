//! Starts jobs on findings and on new brokers.
//!
//! It works from what is open now, so an event that ends during its hold, a cool-down or a closed window starts
//! nothing. What a job has dealt with is stored in the commit that creates its run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kastellan_config::{JobConfig, JobEvents};
use kastellan_model::{Broker, BrokerId, Timestamp};
use kastellan_records::{Finding, Key, StoreResult, Write};
use serde::{Deserialize, Serialize};

use crate::clusters::ManagedCluster;
use crate::runs::ActiveRun;
use crate::scheduler::{Cause, start_job};
use crate::text::some_of;
use crate::{Runner, gate, health, since};

/// A job whose own work brings its event back is stopped after this many starts for it in a day.
const MOST_STARTS: usize = 3;
const DAY: Duration = Duration::from_secs(86_400);

pub(crate) fn in_words(events: &JobEvents) -> Vec<String> {
    let opened = events.findings.iter().cloned();
    let resolved = events.resolved.iter().map(|code| format!("{code} resolved"));
    opened.chain(resolved).chain(events.new_broker.then(|| "a new broker".to_owned())).collect()
}

/// What one job has seen.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Seen {
    /// The findings that have lasted for the hold, by `CODE of SUBJECT`.
    findings: BTreeMap<String, Occurrence>,
    /// `None` before the first look.
    brokers: Option<BTreeSet<BrokerId>>,
    /// The others, and since when each has been up.
    joined: BTreeMap<BrokerId, Timestamp>,
    last_start: Option<Timestamp>,
    /// The events that have started it in the last day.
    starts: Vec<(Timestamp, String)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Occurrence {
    broker: Option<BrokerId>,
    /// The job has yet to start for its opening.
    is_new: bool,
    awaits_end: bool,
    ended_at: Option<Timestamp>,
}

struct Due {
    events: Vec<String>,
    brokers: Vec<BrokerId>,
}

impl Seen {
    fn follow(&mut self, wanted: &JobEvents, open: &[&Finding], brokers: &[Broker], now: Timestamp) {
        self.findings.values_mut().for_each(|it| it.ended_at = it.ended_at.or(Some(now)));
        for finding in open {
            let (is_new, awaits_end) =
                (wanted.findings.contains(&finding.code), wanted.resolved.contains(&finding.code));
            let name = format!("{} of {}", finding.code, finding.subject);
            if let Some(known) = self.findings.get_mut(&name) {
                known.ended_at = None;
            } else if (is_new || awaits_end) && since(finding.first_seen_at, now) >= wanted.hold {
                let broker = health::broker_of(&finding.subject);
                self.findings.insert(name, Occurrence { broker, is_new, awaits_end, ended_at: None });
            }
        }
        self.findings.retain(|_, it| it.ended_at.is_none() || it.awaits_end);
        self.starts.retain(|(at, _)| since(*at, now) < DAY);
        if wanted.new_broker {
            let known = self.brokers.get_or_insert_with(|| brokers.iter().map(|it| it.id).collect());
            known.retain(|id| brokers.iter().any(|it| it.id == *id));
            let new = brokers.iter().filter(|it| it.alive && !known.contains(&it.id));
            self.joined = new.map(|it| (it.id, self.joined.get(&it.id).copied().unwrap_or(now))).collect();
        }
    }

    /// Marks what is due as dealt with.
    fn take_due(&mut self, wanted: &JobEvents, now: Timestamp) -> Option<Due> {
        if self.last_start.is_some_and(|at| since(at, now) < wanted.cool_down) {
            return None;
        }
        let is_held = |at: Timestamp| since(at, now) >= wanted.hold;
        let (mut events, mut brokers) = (Vec::new(), BTreeSet::new());
        for (name, over) in self.findings.extract_if(.., |_, it| it.ended_at.is_some_and(is_held)) {
            events.push(format!("{name} is resolved"));
            brokers.extend(over.broker.filter(|_| wanted.findings.is_empty()));
        }
        for (name, open) in self.findings.iter_mut().filter(|_| !wanted.findings.is_empty()) {
            let is_due = open.ended_at.is_none() && std::mem::take(&mut open.is_new);
            events.extend(is_due.then(|| format!("{name} is open")));
            brokers.extend(open.broker.filter(|_| !open.is_new));
        }
        for (id, _) in self.joined.extract_if(.., |_, at| is_held(*at)) {
            events.push(format!("broker {id} is new"));
            brokers.insert(id);
            self.brokers.get_or_insert_default().insert(id);
        }
        (!events.is_empty()).then(|| Due { events, brokers: brokers.into_iter().collect() })
    }

    fn count_start(&mut self, events: Vec<String>, now: Timestamp) -> Cause {
        let is_looping =
            |event: &String| self.starts.iter().filter(|it| it.1 == *event).count() >= MOST_STARTS;
        let (words, loops) = (some_of(&events), events.iter().all(is_looping));
        self.last_start = Some(now);
        if loops {
            let why = format!(
                "the same event ({words}) has started it {MOST_STARTS} times within a day, so it may be in a loop; \
                 look for the cause, and start the job by hand if it is needed"
            );
            return Cause::Refused(words, why);
        }
        self.starts.extend(events.into_iter().map(|event| (now, event)));
        Cause::Event(words)
    }
}

/// Starts the job if one of its events is due.
pub(crate) async fn consider(
    runner: &Runner,
    cluster: &ManagedCluster,
    name: &str,
    job: &JobConfig,
    open: &[Finding],
    brokers: &[Broker],
) -> StoreResult<Option<Arc<ActiveRun>>> {
    let (now, Some(wanted), Some(id)) = (runner.now(), &job.events, cluster.id()) else { return Ok(None) };
    // No job or policy has this name.
    let key = Key::Job(format!("{id}/**events"), name.to_owned());
    let stored = runner.journal.value(&key).await?.map(|bytes| serde_json::from_slice(&bytes));
    let before: Seen = stored.transpose()?.unwrap_or_default();
    let mut seen = before.clone();
    let of_others: Vec<&Finding> = open.iter().filter(|it| it.reported_by != [name]).collect();
    seen.follow(wanted, &of_others, brokers, now);

    let is_own = |run: &ActiveRun| {
        run.spec.job.as_deref() == Some(name) && !run.spec.dry_run && run.cluster.is(cluster)
    };
    let may_start = job.windows.is_open(now)
        && gate::freeze(runner, cluster).is_none()
        && runner.runs.unfinished(is_own).is_none();
    let due = may_start.then(|| seen.take_due(wanted, now)).flatten();
    let start = due.map(|Due { events, brokers }| (seen.count_start(events, now), brokers));
    let writes = vec![Write::Value(key, Some(serde_json::to_vec(&seen)?.into()))];
    match start {
        Some((cause, brokers)) => {
            let job =
                JobConfig { settings: JobEvents::fill(&job.settings, &brokers), ..job.on(&cluster.name) };
            start_job(runner, name, &job, cause, writes).await
        }
        None if seen == before => Ok(None),
        None => runner.journal.commit(writes).await.map(|()| None),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_timestamp(minute * 60, 0).unwrap()
    }

    /// A look each minute, while broker 2 is slow in these spans. Gives each start, with its brokers.
    fn starts(spans: &[(i64, i64)]) -> Vec<String> {
        let slow = vec!["slow-broker".to_owned()];
        let (hold, cool_down) = (JobEvents::DEFAULT_HOLD, JobEvents::DEFAULT_COOL_DOWN);
        let wanted = JobEvents { findings: slow.clone(), resolved: slow, new_broker: false, hold, cool_down };
        let (mut seen, mut starts) = (Seen::default(), Vec::new());
        for minute in 0..1_000 {
            let open = spans.iter().find(|span| (span.0..span.1).contains(&minute)).map(|span| {
                let finding = json!({
                    "cluster": "a", "job": "b", "code": "slow-broker", "subject": "broker 2", "severity": "warning",
                    "message": "", "remedy": "", "first_seen_at": at(span.0), "last_seen_at": at(minute),
                });
                serde_json::from_value::<Finding>(finding).unwrap()
            });
            seen.follow(&wanted, &Vec::from_iter(&open), &[], at(minute));
            if let Some(Due { events, brokers }) = seen.take_due(&wanted, at(minute)) {
                starts.push(match seen.count_start(events, at(minute)) {
                    Cause::Event(_) => format!("{minute}: [{}]", some_of(brokers)),
                    _ => format!("{minute}: refused"),
                });
            }
        }
        starts
    }

    #[test]
    fn an_event_starts_its_job_once_after_the_hold_and_the_cool_down() {
        assert_eq!(starts(&[(0, 4)]), [""; 0]);
        assert_eq!(starts(&[(0, 100)]), ["5: [2]", "105: []"]);
        assert_eq!(starts(&[(0, 7)]), ["5: [2]", "20: []"]);
        assert_eq!(starts(&[(0, 50), (52, 100)]), ["5: [2]", "105: []"]);
    }

    #[test]
    fn an_event_that_keeps_coming_back_is_refused() {
        let spans: Vec<_> = (0..4).map(|round| (round * 100, round * 100 + 50)).collect();
        assert_eq!(starts(&spans)[4..], ["205: [2]", "255: []", "305: refused", "355: refused"]);
    }
}
