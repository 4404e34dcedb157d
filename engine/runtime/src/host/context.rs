//! The run's log, progress and findings: a policy's text, cleaned and bounded.

use std::sync::Arc;

use kastellan_model::host::{HostResult, Level, NewFinding, Unchecked};
use kastellan_records::{FindingKey, Observation, Severity};

use super::{Abandon, StepHost};
use crate::text::{printable, printable_json};

pub(super) const LINE_BYTES: usize = 4 << 10;
const NAME_BYTES: usize = 512;
const LINES_KEPT: usize = 1_000;
const LINES: usize = 10_000;
const PROGRESS_BYTES: usize = 256 << 10;
const FINDINGS: usize = 10_000;

impl StepHost {
    pub(super) fn settings_without(&self, omit: &[String]) -> String {
        let kept = self.settings.iter().filter(|(key, _)| !omit.contains(key));
        serde_json::to_string(&kept.collect::<std::collections::BTreeMap<_, _>>()).unwrap_or_default()
    }

    pub(super) fn fact(&self, key: &str) -> Option<String> {
        let spec = &self.run.spec;
        match key {
            "id" => Some(self.run.id.to_string()),
            "job" => spec.job.clone(),
            "cluster" => Some(spec.cluster.clone()),
            "trigger" => Some(spec.trigger.name().to_owned()),
            "event" => spec.event.clone(),
            "dry-run" => Some(spec.dry_run.to_string()),
            "moves-started" => Some(self.run.status().moves_started.to_string()),
            _ => None,
        }
    }

    pub(super) fn add_line(&self, level: Level, message: &str) {
        let lines = {
            let mut draft = self.draft.lock();
            draft.log_lines += 1;
            draft.log_lines
        };
        let now = self.runner.now();
        if lines <= LINES_KEPT {
            self.run.add_line(now, level, true, printable(message, LINE_BYTES));
        } else if lines == LINES_KEPT + 1 {
            self.run.note(
                now,
                Level::Warn,
                format!("the step has logged {LINES_KEPT} lines; the rest are dropped"),
            );
        } else if lines > LINES {
            self.abandon(Abandon::Limit(format!("the step logged more than {LINES} lines")));
        }
    }

    pub(super) fn set_progress(&self, json: &str) {
        if json.len() > PROGRESS_BYTES {
            return self.abandon(Abandon::Limit(format!("its progress is over {PROGRESS_BYTES} bytes")));
        }
        // Printable ASCII with no escapes needs no cleaning, and nearly all progress is that.
        let plain = json.bytes().all(|byte| (b' '..=b'~').contains(&byte) && byte != b'\\');
        let raw = if plain {
            serde_json::from_str(json)
        } else {
            printable_json(json).and_then(|clean| serde_json::value::to_raw_value(&clean))
        };
        match raw {
            Ok(raw) => self.draft.lock().progress = Some(Arc::from(raw)),
            Err(error) => self.add_line(Level::Warn, &format!("its progress is not JSON: {error}")),
        }
    }

    pub(super) fn add_unchecked(&self, findings: Vec<Unchecked>) {
        let clean = |name: Option<String>| name.map(|name| printable(&name, NAME_BYTES));
        let findings =
            findings.into_iter().map(|it| Unchecked { code: clean(it.code), subject: clean(it.subject) });
        self.draft.lock().findings.declare(findings);
    }

    /// A policy that goes on without an answer has not checked what depends on it.
    pub(super) fn answer_read<T>(&self, result: HostResult<T>) -> HostResult<T> {
        self.answer(result).inspect_err(|error| self.draft.lock().findings.note_failed_read(error))
    }

    pub(super) fn add_finding(&self, new: &NewFinding) {
        let key = FindingKey {
            code: printable(&new.code, NAME_BYTES),
            subject: printable(&new.subject, NAME_BYTES),
        };
        let observation = Observation {
            severity: Severity::from_name(&new.severity),
            message: printable(&new.message, LINE_BYTES),
            remedy: printable(&new.remedy, LINE_BYTES),
        };
        let mut draft = self.draft.lock();
        draft.findings.reported.insert(key, observation);
        if draft.findings.reported.len() > FINDINGS {
            draft
                .abandon
                .get_or_insert(Abandon::Limit(format!("the step reported more than {FINDINGS} findings")));
        }
    }
}
