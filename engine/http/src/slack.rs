//! A notice as a Slack message: what has happened, on which cluster, and what to do.

use kastellan_records::{Finding, Notice, NoticeKind};
use serde_json::{Value, json};

/// More would bury the channel.
const MOST_FINDINGS: usize = 10;
const MOST_PER_CODE: usize = 3;

pub(crate) fn message(notice: &Notice, link: Option<String>) -> Value {
    let mut lines = vec![headline(notice)];
    lines.extend(findings(notice));
    lines.extend(link);
    // A policy's text must not become a link or call a whole channel.
    let text = lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false})
}

fn headline(notice: &Notice) -> String {
    let (cluster, message) = (&notice.cluster, notice.message.trim_end_matches('.'));
    match (notice.kind, notice.findings.len()) {
        (NoticeKind::Finding, 1) => format!("Kastellan has found a problem on cluster {cluster}."),
        (NoticeKind::Finding, _) => format!("Kastellan has found problems on cluster {cluster}."),
        (NoticeKind::Resolved, 1) => format!("A problem on cluster {cluster} has ended."),
        (NoticeKind::Resolved, _) => format!("These problems on cluster {cluster} have ended."),
        (NoticeKind::Freeze, _) => format!("{}.", capital(message)),
        _ => {
            let job = notice.job.as_ref().map_or(String::new(), |job| format!(", job {job}"));
            format!("Cluster {cluster}{job}: {message}.")
        }
    }
}

fn findings(notice: &Notice) -> Vec<String> {
    let mut shown: Vec<&Finding> = Vec::new();
    for finding in &notice.findings {
        let alike = shown.iter().filter(|it| it.code == finding.code).count();
        shown.extend((alike < MOST_PER_CODE && shown.len() < MOST_FINDINGS).then_some(finding));
    }
    let mut lines = Vec::new();
    for (at, finding) in shown.iter().enumerate() {
        if notice.kind == NoticeKind::Resolved {
            lines.push(format!("• Resolved: {}", finding.message));
            continue;
        }
        lines.push(format!("• {}: {}", capital(finding.severity.name()), finding.message));
        // Neighbours with one remedy share it.
        if !finding.remedy.is_empty() && shown.get(at + 1).is_none_or(|next| next.remedy != finding.remedy) {
            lines.push(format!("   What to do: {}", finding.remedy));
        }
    }
    if shown.len() < notice.findings.len() {
        let flag = if notice.kind == NoticeKind::Resolved { " --resolved" } else { "" };
        lines.push(format!(
            "There are more. `kastellan findings{flag} --cluster {}` lists them.",
            notice.cluster
        ));
    }
    lines
}

fn capital(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(kind: &str, said: &str, findings: &[Value]) -> String {
        let notice = json!({
            "kind": kind, "at": "2026-01-01T00:00:00Z", "cluster": "prod", "job": "nightly", "run": "7",
            "message": said, "findings": findings,
        });
        let message =
            message(&serde_json::from_value(notice).unwrap(), Some("https://k.example/".to_owned()));
        assert_eq!(message["mrkdwn"], false);
        message["text"].as_str().unwrap().to_owned()
    }

    fn finding(severity: &str, code: &str, message: &str, remedy: &str) -> Value {
        let at = "2026-01-01T00:00:00Z";
        json!({
            "cluster": "prod", "job": "nightly", "code": code, "subject": "", "severity": severity,
            "message": message, "remedy": remedy, "first_seen_at": at, "last_seen_at": at,
        })
    }

    #[test]
    fn each_kind_of_notice_reads_as_its_snapshot() {
        let topic = |name| {
            let message = format!(
                "Topic {name} has 1 partition under min ISR (0), so writes with acks=all fail there."
            );
            finding("critical", "under-min-isr", &message, "Check broker 3.")
        };
        let down = [finding(
            "warning",
            "broker-down",
            "Broker 3 is down. It holds 5 replicas.",
            "Start broker 3 again.",
        )];
        let outage = [&["a", "b", "c", "d", "e"].map(topic)[..], &down].concat();
        let texts = [
            text("finding", "", &outage),
            text("resolved", "", &down),
            text("started", "run 7 of rebalance has started", &[]),
            text("approval", "run 7 of rebalance awaits approval of 12 changes", &[]),
            text("succeeded", "run 7 of rebalance has succeeded", &[]),
            text("failure", "run 7 of mine failed: <!channel> a & b", &[]),
            text("freeze", "cluster prod is frozen (by oncall: sale), so no run makes a new change", &[]),
        ];
        assert_eq!(texts.join("\n\n") + "\n", include_str!("slack.snapshot.txt"));
    }
}
