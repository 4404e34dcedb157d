//! What an audit could not check: in words for its report, and as the findings that must stay open.

use std::collections::BTreeSet;

use kastellan_sdk::Code as ErrorCode;
use kastellan_sdk::run::Unchecked;

use crate::cluster::{Cluster, MIN_ISR, UNCLEAN_ELECTION};
use crate::finding::{Code, OTHERS, broker_subject, brokers_named, counted, topic_subject};
use crate::settings::Settings;

/// How many hidden topics the report names.
const MAX_HIDDEN_NAMED: usize = 1_000;

#[derive(Debug, Default)]
pub struct Gaps {
    /// What could not be read, and why.
    pub reasons: Vec<String>,
    /// Those of them that a healthy cluster has too, such as no history for a command.
    pub routine: Vec<String>,
    /// Codes and subjects. `None` stands for any.
    pub skipped: BTreeSet<(Option<Code>, Option<String>)>,
}

impl Gaps {
    /// Those that follow from the reads alone.
    pub fn of(cluster: &Cluster, settings: &Settings) -> Self {
        let mut gaps = Self::default();
        gaps.add_controllers(cluster);
        gaps.add_disks(cluster);
        gaps.add_topic_configs(cluster, settings);
        for (&id, error) in
            cluster.broker_configs.iter().filter_map(|(id, it)| Some((id, it.as_ref().err()?)))
        {
            let subject = broker_subject(id);
            gaps.reasons.push(format!("the configs of {subject}: {error}"));
            gaps.skip(&[Code::LeftoverThrottle, Code::StaleCordon], Some(&subject));
        }
        if cluster.last_hour.is_none() {
            gaps.reasons.push("elections and ISR shrinks: there is no history of the last hour".to_owned());
            gaps.routine.extend(gaps.reasons.last().cloned());
            gaps.skip(
                &[Code::FrequentElections, Code::FrequentControllerChanges, Code::FrequentIsrShrinks],
                None,
            );
        }
        gaps
    }

    pub fn skip(&mut self, codes: &[Code], subject: Option<&str>) {
        for &code in codes {
            self.skipped.insert((Some(code), subject.map(str::to_owned)));
        }
    }

    pub fn unchecked(&self) -> Vec<Unchecked> {
        let lift = |(code, subject): &(Option<Code>, Option<String>)| {
            Unchecked::new(code.map(Code::name), subject.as_deref())
        };
        self.skipped.iter().map(lift).collect()
    }

    fn add_controllers(&mut self, cluster: &Cluster) {
        match &cluster.controller {
            Ok(Some(_)) => {}
            Ok(None) => {
                self.reasons
                    .push("any change since the controller was lost: the brokers are not told".to_owned());
                self.skipped.insert((None, None));
            }
            Err(error) => {
                self.reasons.push(format!("the controller: {error}"));
                if error.code == ErrorCode::Unsupported {
                    self.routine.extend(self.reasons.last().cloned());
                } else {
                    self.skip(&[Code::NoController, Code::FrequentControllerChanges], None);
                }
            }
        }
        // A value that is set on the topic, or as the cluster's default, outranks the controllers' own.
        let inherits = cluster.topics().filter_map(|topic| cluster.configs(topic)).filter(|configs| {
            configs
                .0
                .get(UNCLEAN_ELECTION)
                .is_none_or(|entry| !["topic", "cluster"].contains(&&*entry.source))
        });
        if let count @ 1.. = inherits.count() {
            self.reasons.push(format!(
                "the controllers' own {UNCLEAN_ELECTION}, which decides for {}: brokers do not show it. Set it to \
                 false as the cluster's default to be sure",
                counted(count, "topic")
            ));
            self.routine.extend(self.reasons.last().cloned());
        }
    }

    fn add_disks(&mut self, cluster: &Cluster) {
        let disks = match &cluster.disks {
            Ok(disks) => disks,
            Err(error) => {
                self.reasons.push(format!("log directories, and whether ACLs hide a topic: {error}"));
                return self.skip(&[Code::FailedLogDir, Code::HiddenTopics], None);
            }
        };
        if !disks.unread.is_empty() {
            let brokers = brokers_named(disks.unread.iter().copied());
            self.reasons.push(format!("the log directories of {brokers}: no answer"));
            self.skip(&[Code::HiddenTopics], None);
        }
        // The host keeps the findings of a dead broker by itself, but a silent one may answer it a moment later.
        if disks.unread.iter().any(|&id| cluster.is_alive(id)) {
            self.skip(&[Code::FailedLogDir], None);
        }
        let hidden = cluster.hidden_topics();
        self.reasons
            .extend(hidden.iter().take(MAX_HIDDEN_NAMED).map(|name| format!("topic {name}: ACLs hide it")));
        self.skipped.extend(hidden.iter().map(|name| (None, Some(topic_subject(name)))));
    }

    fn add_topic_configs(&mut self, cluster: &Cluster, settings: &Settings) {
        let is_judged = settings.judged_topics();
        let (mut errors, mut unset) = (Vec::new(), 0);
        for topic in cluster.topics() {
            let error = cluster.configs_error(topic);
            if error.is_none() && cluster.min_isr(topic).is_some() {
                continue;
            }
            let subject = topic_subject(topic.name());
            let mut codes = vec![Code::UnderMinIsr];
            codes.extend(error.map(|_| Code::LeftoverThrottle));
            if is_judged(topic.name()) {
                codes.extend([Code::LowMinIsr, Code::NoIsrSlack]);
                codes.extend(error.map(|_| Code::UncleanElection));
            }
            self.skip(&codes, Some(&subject));
            self.skip(&codes, Some(OTHERS));
            errors.extend(error);
            unset += usize::from(cluster.configs(topic).is_some());
        }
        if let Some(first) = errors.first() {
            self.reasons.push(format!("the configs of {} of the topics: {first}", errors.len()));
        }
        if unset > 0 {
            self.reasons.push(format!("{MIN_ISR} of {unset} of the topics: it is unknown"));
        }
    }
}
