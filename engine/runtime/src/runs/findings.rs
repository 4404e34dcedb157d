//! Keeps open the findings that a run could not check, so that only a check resolves one.

use std::collections::BTreeSet;

use kastellan_model::Hidden;
use kastellan_model::host::{ErrorCode, HostError, Level, Unchecked};
use kastellan_records::{Finding, StoreResult, Write};

use super::ActiveRun;
use crate::Runner;
use crate::host::Draft;
use crate::text::some_of;

/// A step that names more than this has checked nothing.
const MAX_DECLARED: usize = 50_000;

/// What one step could not check.
#[derive(Default)]
pub(crate) struct Gaps {
    /// The policy's own account, which is more exact than `failed_read`.
    declared: Option<BTreeSet<Unchecked>>,
    failed_read: bool,
}

impl Gaps {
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

    fn is_empty(&self) -> bool {
        self.declared.as_ref().map_or(!self.failed_read, BTreeSet::is_empty)
    }

    fn covers(&self, finding: &Finding) -> bool {
        let Some(declared) = &self.declared else { return self.failed_read };
        [None, Some(&finding.code)].into_iter().any(|code| {
            [None, Some(&finding.subject)].into_iter().any(|subject| {
                declared.contains(&Unchecked { code: code.cloned(), subject: subject.cloned() })
            })
        })
    }
}

/// The write that keeps the job's unchecked findings from being resolved when the run succeeds.
pub(super) async fn keep_unchecked(
    runner: &Runner,
    run: &ActiveRun,
    draft: &Draft,
    last_step: bool,
) -> StoreResult<Option<Write>> {
    if draft.gaps.is_empty() && !last_step {
        return Ok(None);
    }
    let (cluster, job) = (run.spec.cluster.clone(), run.spec.owner());
    let mut omitted = runner.journal.job_findings(&cluster, &job).await?;
    omitted.retain(|finding| finding.run < run.id && !draft.reports(finding));
    let (mut kept, rest): (Vec<_>, Vec<_>) = omitted.into_iter().partition(|it| draft.gaps.covers(it));
    if last_step && !rest.is_empty() {
        // Reads leave a hidden topic and a silent broker out with no error, so the policy may not know.
        let hidden = run.cluster.hidden().await.ok();
        let out_of_sight = |it: &Finding| hidden.as_ref().is_none_or(|hidden| names(&it.subject, hidden));
        kept.extend(rest.into_iter().filter(out_of_sight));
    }
    if kept.is_empty() {
        return Ok(None);
    }
    let shown: Vec<String> = kept.iter().map(|it| format!("{} of {}", it.code, it.subject)).collect();
    run.note(runner.now(), Level::Info, format!("not checked, so still open: {}", some_of(&shown)));
    let findings = kept.into_iter().map(|it| (it.code, it.subject)).collect();
    Ok(Some(Write::KeepFindings { cluster, job, run: run.id, findings }))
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
