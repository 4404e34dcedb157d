//! The rules, each as a short story on one finding.

use super::sweep::LIFETIME;
use super::*;
use Severity::{Critical, Warning};

struct Story {
    roster: Roster,
    cluster: &'static str,
    now: Timestamp,
    runs: i64,
    records: Vec<FindingRecord>,
    notices: Vec<String>,
}

fn ad_hoc(scope: &str) -> Reporter {
    Reporter { policy: "audit".into(), scope: scope.into(), ..Reporter::default() }
}

fn job(name: &str, scope: &str) -> Reporter {
    Reporter { job: Some(name.into()), as_configured: true, ..ad_hoc(scope) }
}

fn key() -> FindingKey {
    FindingKey { code: "thin".into(), subject: "topic a".into() }
}

impl Story {
    fn with_jobs(names: &[&str]) -> Self {
        let roster = Roster { clusters: [("prod".into(), Some("id".into()))].into(), ..Roster::default() };
        let (now, records, notices) = Default::default();
        let mut story = Self { roster, cluster: "prod", now, runs: 0, records, notices };
        story.configure(names);
        story
    }

    fn configure(&mut self, names: &[&str]) {
        let job = RosterJob { clusters: vec![self.cluster.into()], policy: "audit".into(), scheduled: true };
        self.roster.jobs = names.iter().map(|&name| (name.to_owned(), job.clone())).collect();
    }

    /// The first step of a new run.
    fn begin(&mut self, reporter: &Reporter) -> Check {
        self.runs += 1;
        Check {
            cluster: self.cluster.into(),
            cluster_id: self.roster.clusters[self.cluster].clone(),
            run: RunId(self.runs),
            at: self.now,
            reporter: reporter.clone(),
            roster: self.roster.clone(),
            webhooks: Default::default(),
            disproved: BTreeSet::new(),
            reported: BTreeMap::new(),
            unchecked: BTreeSet::new(),
            absent: BTreeSet::new(),
        }
    }

    fn commit(&mut self, change: FindingChange) {
        let reads = change.reads();
        let is_read =
            |it: &mut FindingRecord| it.resolved_at.is_none() && reads.contains(&(&it.cluster, &it.key));
        let changed = change.apply(self.records.extract_if(.., is_read).collect());
        self.records.extend(changed.records);
        self.notices.extend(
            changed
                .notices
                .into_iter()
                .filter(|it| it.0.kind == crate::NoticeKind::Finding)
                .map(|it| it.0.message),
        );
    }

    fn sees(&mut self, reporter: &Reporter, severity: Severity) {
        let message = format!("says {}", reporter.name(self.cluster));
        let reported = [(key(), Observation { severity, message, remedy: String::new() })].into();
        let check = Check { reported, ..self.begin(reporter) };
        self.commit(FindingChange::Check(check));
    }

    fn end(&mut self, mut check: Check, checked: bool) {
        if self.records.iter().any(|it| it.resolved_at.is_none() && check.omits(it)) {
            if checked { &mut check.absent } else { &mut check.unchecked }.insert(key());
        }
        self.commit(FindingChange::Check(check));
    }

    /// Gives the severity that the finding is left with.
    fn misses(&mut self, reporter: &Reporter) -> Option<Severity> {
        let check = self.begin(reporter);
        self.end(check, true);
        self.open().map(|it| it.severity)
    }

    /// Gives whether the finding is still open.
    fn sweep(&mut self) -> bool {
        self.sweep_with(Some(self.roster.clone()))
    }

    fn sweep_with(&mut self, roster: Option<Roster>) -> bool {
        let open: Vec<_> = self.records.iter().filter(|it| it.resolved_at.is_none()).cloned().collect();
        if let Some(sweep) = Sweep::of(&open, roster, self.now) {
            self.commit(FindingChange::Sweep(sweep));
        }
        self.open().is_some()
    }

    fn open(&self) -> Option<Finding> {
        let mut open = self.records.iter().filter(|it| it.resolved_at.is_none());
        let only = open.next()?.shown(None);
        assert!(open.next().is_none(), "it is open twice");
        only
    }
}

#[test]
fn whoever_reports_it_there_is_one_finding_and_one_notice() {
    let mut story = Story::with_jobs(&["a", "b"]);
    for reporter in [ad_hoc("plain"), job("a", "plain"), job("b", "strict"), job("a", "plain")] {
        story.sees(&reporter, Warning);
    }
    assert_eq!(story.open().unwrap().reported_by, ["a", "b"]);
    assert_eq!(story.notices, ["warning: topic a: says audit@prod"]);
}

#[test]
fn only_a_rise_of_the_findings_own_severity_is_news() {
    let mut story = Story::with_jobs(&["a", "b"]);
    let (a, b) = (job("a", "plain"), job("b", "strict"));
    for (reporter, severity) in [(&a, Warning), (&b, Critical), (&a, Warning), (&b, Critical), (&a, Critical)]
    {
        story.sees(reporter, severity);
    }
    story.sees(&a, Warning);
    assert_eq!(story.misses(&b), Some(Warning));
    assert_eq!(story.notices, ["warning: topic a: says a", "critical (was warning): topic a: says b"]);
}

#[test]
fn nobody_with_other_settings_resolves_what_a_job_sees() {
    let mut story = Story::with_jobs(&["lenient", "strict"]);
    let triggered = Reporter { as_configured: false, ..job("strict", "one topic") };
    story.sees(&job("strict", "strict"), Warning);
    for other in [job("lenient", "plain"), ad_hoc("plain"), triggered] {
        assert!(story.misses(&other).is_some());
        story.sees(&other, Warning);
        assert!(story.misses(&other).is_some());
    }
    assert_eq!(story.misses(&job("strict", "edited")), None);
    assert!(!story.records[0].expired);
}

#[test]
fn a_run_with_a_jobs_own_settings_speaks_for_it_unless_the_job_has_stored_values() {
    let mut story = Story::with_jobs(&["a"]);
    story.sees(&job("a", "plain"), Critical);
    story.sees(&ad_hoc("plain"), Warning);
    assert_eq!(story.open().unwrap().severity, Warning);
    assert_eq!(story.misses(&ad_hoc("plain")), None);

    story.sees(&Reporter { has_stored_values: true, ..job("a", "plain") }, Warning);
    assert!(story.misses(&ad_hoc("plain")).is_some());
}

#[test]
fn an_ad_hoc_run_resolves_that_of_another_only_if_it_has_seen_the_finding_itself() {
    let mut story = Story::with_jobs(&[]);
    story.sees(&ad_hoc("drill"), Warning);
    assert!(story.misses(&ad_hoc("narrow")).is_some());
    story.sees(&ad_hoc("plain"), Warning);
    assert!(story.misses(&ad_hoc("narrow")).is_some());
    assert_eq!(story.misses(&ad_hoc("plain")), None);
}

#[test]
fn what_a_one_off_or_a_renamed_job_saw_goes_once_every_scheduled_job_of_the_policy_has_missed_it() {
    for gone in [ad_hoc("drill"), job("old", "before")] {
        let mut story = Story::with_jobs(&["old"]);
        story.sees(&gone, Critical);
        story.configure(&["narrow", "wide"]);
        assert!(story.sweep());
        assert!(story.misses(&Reporter { policy: "capacity".into(), ..ad_hoc("plain") }).is_some());
        assert!(story.misses(&job("narrow", "narrow")).is_some());
        assert!(story.misses(&job("narrow", "narrow")).is_some());
        assert_eq!(story.misses(&job("wide", "wide")), None);
    }
}

#[test]
fn a_command_with_no_config_takes_no_job_for_gone() {
    let mut story = Story::with_jobs(&["strict"]);
    story.sees(&job("strict", "strict"), Warning);
    story.configure(&[]);
    story.sees(&ad_hoc("plain"), Warning);
    assert!(story.misses(&ad_hoc("plain")).is_some());
    story.sees(&ad_hoc("plain"), Warning);
    story.now += LIFETIME;
    story.sweep_with(None);
    assert_eq!(story.open().unwrap().reported_by, ["strict"]);
}

#[test]
fn a_run_does_not_resolve_what_it_or_a_newer_run_has_seen_or_could_not_check() {
    let mut story = Story::with_jobs(&["a"]);
    let older = story.begin(&job("a", "plain"));
    story.sees(&job("a", "plain"), Warning);
    story.end(older, true);
    let two_steps = story.begin(&job("a", "plain"));
    story.end(two_steps.clone(), false);
    story.end(two_steps, true);
    assert!(story.open().is_some());
    assert_eq!(story.misses(&job("a", "plain")), None);
}

#[test]
fn only_a_schedule_or_a_run_that_tried_to_check_keeps_a_finding_from_expiring() {
    let mut story = Story::with_jobs(&["a"]);
    story.sees(&job("a", "plain"), Critical);
    story.now += LIFETIME * 10;
    assert!(story.sweep());
    story.roster.jobs.get_mut("a").unwrap().scheduled = false;
    assert!(!story.sweep() && story.records[0].expired);

    story.sees(&ad_hoc("drill"), Critical);
    story.now += LIFETIME / 2;
    let blind = story.begin(&job("a", "plain"));
    story.end(blind, false);
    story.now += LIFETIME / 2;
    assert!(story.sweep());
    story.now += LIFETIME / 2;
    assert!(!story.sweep());
}

#[test]
fn the_findings_of_a_policys_last_job_expire_with_it() {
    let mut story = Story::with_jobs(&["a"]);
    story.sees(&job("a", "plain"), Critical);
    story.configure(&[]);
    assert!(!story.sweep() && story.records[0].expired);
}

#[test]
fn a_finding_follows_its_cluster_to_a_new_name_and_expires_with_it() {
    for reported_again in [false, true] {
        let mut story = Story::with_jobs(&["prod-audit"]);
        story.sees(&job("prod-audit", "plain"), Critical);
        story.now += LIFETIME / 25;
        (story.cluster, story.roster.clusters) = ("main", [("main".into(), None)].into());
        story.configure(&["main-audit"]);
        assert!(story.sweep());
        story.roster.clusters.insert("main".into(), Some("id".into()));
        if reported_again {
            story.sees(&job("main-audit", "plain"), Critical);
        }
        story.sweep();
        let finding = story.open().unwrap();
        assert_eq!((finding.cluster.as_str(), finding.first_seen_at), ("main", Timestamp::default()));
        story.roster.clusters = [("other".into(), Some("other id".into()))].into();
        assert!(!story.sweep());
    }
}

#[test]
fn a_name_that_comes_to_mean_another_cluster_keeps_no_findings() {
    let mut story = Story::with_jobs(&[]);
    story.sees(&ad_hoc("plain"), Warning);
    story.roster.clusters.insert("prod".into(), Some("rebuilt".into()));
    story.sees(&ad_hoc("plain"), Warning);
    assert!(story.records[0].expired && story.notices.len() == 2);
    story.roster.clusters.insert("prod".into(), Some("rebuilt again".into()));
    assert_eq!(story.misses(&ad_hoc("narrow")), None);
    story.sees(&ad_hoc("plain"), Warning);
    story.roster.clusters.insert("prod".into(), Some("and again".into()));
    assert!(!story.sweep());
}

#[test]
fn a_token_for_one_job_is_shown_only_what_that_job_said() {
    let mut story = Story::with_jobs(&["a", "b"]);
    story.sees(&job("a", "plain"), Warning);
    story.sees(&job("b", "strict"), Critical);
    let seen_by = |story: &Story, job: &str| {
        story.records[0]
            .shown(Some(&[job.to_owned()]))
            .map(|it| (it.severity, it.message, it.run, it.reported_by))
    };
    let own = Some((Warning, "says a".to_owned(), Some(RunId(1)), vec!["a".to_owned()]));
    assert_eq!((seen_by(&story, "a"), seen_by(&story, "c")), (own.clone(), None));
    story.misses(&job("a", "plain"));
    assert_eq!(seen_by(&story, "a"), None);
    story.misses(&job("b", "strict"));
    assert_eq!(seen_by(&story, "a"), own);
}

#[test]
fn ad_hoc_runs_with_ever_new_settings_do_not_grow_a_finding() {
    let mut story = Story::with_jobs(&["a"]);
    story.sees(&job("a", "plain"), Warning);
    (0..100).for_each(|settings| story.sees(&ad_hoc(&settings.to_string()), Warning));
    assert_eq!((story.records[0].sightings.len(), story.records[0].withdrawn.len()), (17, 1));
    assert_eq!(story.records[0].jobs(), ["a"].into());
}
