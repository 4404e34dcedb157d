//! The cases for all that a store does besides being a journal.

use kastellan_records::Severity::{Critical, Info, Warning};
use kastellan_records::*;

use crate::records::*;

async fn ids(store: &dyn Store, filter: RunFilter, limit: u32) -> Vec<i64> {
    store.runs(&filter, limit).await.unwrap().iter().map(|run| run.id.0).collect()
}

pub async fn runs_are_filtered_and_paged_newest_first(store: &dyn Store) {
    let keyed = RunSpec { idempotency_key: Some("once".into()), ..spec(None, "prod", "migrate") };
    let writes = vec![
        create_as(1, spec(Some("a"), "prod", "audit")),
        create_as(2, spec(Some("b"), "prod", "migrate")),
        create_as(3, spec(Some("a"), "test", "audit")),
        create_as(4, keyed),
        finish(1, 0),
        finish(2, 0),
    ];
    store.commit(writes).await.unwrap();
    let all = RunFilter::default;
    // Each set of these five, since a store may have an index for each.
    for set in 0..32 {
        let given = |bit: u32, text: &str| (set >> bit & 1 == 1).then(|| text.to_owned());
        let filter = RunFilter {
            job: given(0, "a"),
            cluster: given(1, "prod"),
            policy: given(2, "audit"),
            state: given(3, "").map(|_| RunState::Succeeded),
            live: given(4, "").is_some(),
            ..all()
        };
        let matches = [(4, 0b10010), (3, 0b10101), (2, 0b01010), (1, 0b01111)];
        let expected: Vec<i64> =
            matches.into_iter().filter(|(_, bits)| set & !bits == 0).map(|it| it.0).collect();
        assert_eq!(ids(store, filter.clone(), 9).await, expected, "{filter:?}");
    }
    assert_eq!(ids(store, RunFilter { before: Some(RunId(4)), ..all() }, 2).await, [3, 2]);
    assert_eq!(ids(store, RunFilter { among_jobs: Some(vec!["a".into()]), ..all() }, 9).await, [3, 1]);
    assert!(ids(store, RunFilter { among_jobs: Some(Vec::new()), ..all() }, 9).await.is_empty());
    assert_eq!(ids(store, RunFilter { among_clusters: Some(vec!["test".into()]), ..all() }, 9).await, [3]);
    assert_eq!(store.run(RunId(2)).await.unwrap().unwrap().status.finished_at, Some(at(0)));
    assert_eq!(store.run_by_idempotency_key("once").await.unwrap().unwrap().id, RunId(4));
    assert!(store.run(RunId(5)).await.unwrap().is_none());
    assert!(store.run_by_idempotency_key("never").await.unwrap().is_none());
}

pub async fn a_runs_rows_are_paged_in_order(store: &dyn Store) {
    let (run, numbers) = (RunId(1), [10, 2, 1, 3]);
    let (applied, done) = (|seq| action(seq, ActionOutcome::Applied), |seq| moved(seq, MoveState::Done));
    let writes = vec![
        create(1),
        create(2),
        Write::Actions(run, numbers.map(applied).into()),
        Write::Moves(run, numbers.map(done).into()),
        Write::Events(run, numbers.map(event).into()),
        put(Key::File(run, "b".into()), b"123"),
        put(Key::File(run, "a".into()), b""),
        put(Key::Part(run, Part::Report), b"{}"),
        put(Key::Job("a".into(), "y".into()), b"2"),
        put(Key::Job("a".into(), "x".into()), b"1"),
    ];
    store.commit(writes).await.unwrap();
    assert_eq!(store.actions(run, 1, 2).await.unwrap(), [2, 3].map(applied));
    assert_eq!(store.moves(run, 2, u32::MAX).await.unwrap(), [3, 10].map(done));
    assert_eq!(store.events(run, 0, 1).await.unwrap(), [event(1)]);
    assert_eq!(store.events(run, u64::MAX, 1).await.unwrap(), []);
    assert_eq!((store.counts(run).await.unwrap(), store.counts(RunId(2)).await.unwrap()), ((4, 10), (0, 0)));
    let file = |name: &str, size_bytes| FileInfo { name: name.into(), size_bytes };
    assert_eq!(store.files(run).await.unwrap(), [file("a", 0), file("b", 3)]);
    assert_eq!(store.job_values("a").await.unwrap(), [("x".into(), b"1".into()), ("y".into(), b"2".into())]);
}

async fn listed(
    store: &dyn Store,
    cluster: &str,
    job: Option<&str>,
    resolved: bool,
    skip: u64,
) -> Vec<String> {
    let jobs = job.map(|job| vec![job.to_owned()]);
    let findings = store.findings(cluster, jobs.as_deref(), resolved, skip, 3).await.unwrap();
    findings.iter().map(|it| format!("{} {}", it.subject, it.message)).collect()
}

pub async fn findings_are_listed_counted_and_sent_once(store: &dyn Store) {
    let writes = vec![
        check("prod", "a", 1, &[("w", Info), ("x", Warning), ("y", Warning), ("z", Warning)], &[]),
        check("prod", "b", 2, &[("y", Warning)], &[]),
        check("prod", "b", 3, &[("z", Critical)], &[]),
    ];
    store.commit(writes).await.unwrap();
    assert_eq!(listed(store, "prod", None, false, 0).await, ["z says b", "x says a", "y says b"]);
    assert_eq!(listed(store, "prod", Some("a"), false, 2).await, ["y says a", "w says a"]);
    assert_eq!(listed(store, "prod", Some("b"), false, 1).await, ["y says b"]);
    assert!(listed(store, "test", None, false, 0).await.is_empty());
    let mut counts = store.finding_counts().await.unwrap();
    counts.sort();
    assert_eq!(
        counts,
        [(Info, 1), (Warning, 2), (Critical, 1)].map(|(it, count)| ("prod".to_owned(), it, count))
    );
    let sent = store.due_deliveries(at(9), 9).await.unwrap();
    let sent: Vec<_> = sent.iter().map(|it| (it.notice.run.unwrap().0, it.notice.findings.len())).collect();
    assert_eq!(sent, [(1, 4), (3, 1)]);

    let again = check("prod", "a", 6, &[("x", Info)], &[]);
    store
        .commit(vec![check("prod", "a", 4, &[], &["x", "y"]), check("prod", "b", 5, &[], &["y"]), again])
        .await
        .unwrap();
    assert_eq!(listed(store, "prod", None, true, 0).await, ["y says b", "x says a"]);
    assert_eq!(listed(store, "prod", Some("a"), true, 0).await, ["y says a", "x says a"]);
    assert_eq!(listed(store, "prod", None, false, 0).await, ["z says b", "w says a", "x says a"]);
}

pub async fn a_sweep_moves_findings_to_a_clusters_new_name(store: &dyn Store) {
    store
        .commit(vec![check("old", "a", 1, &[("x", Info)], &[]), check("gone", "a", 2, &[("y", Info)], &[])])
        .await
        .unwrap();
    let roster = Roster {
        clusters: [("new".into(), Some("id of old".into()))].into(),
        jobs: [("a".into(), RosterJob { clusters: vec!["new".into()], policy: "a".into(), scheduled: true })]
            .into(),
    };
    let sweep = Sweep::of(&store.open_findings().await.unwrap(), Some(roster), at(3)).unwrap();
    store.commit(vec![Write::Findings(Box::new(FindingChange::Sweep(sweep)))]).await.unwrap();
    assert_eq!(store.finding_counts().await.unwrap(), [("new".into(), Info, 1)]);
    assert_eq!(listed(store, "new", None, false, 0).await, ["x says a"]);
    assert!(store.findings("gone", None, true, 0, 1).await.unwrap()[0].expired);
}

pub async fn a_notice_is_due_for_each_webhook_until_it_is_ended(store: &dyn Store) {
    let notice = Notice {
        kind: NoticeKind::Failure,
        at: at(10),
        cluster: "prod".into(),
        job: None,
        run: Some(RunId(1)),
        message: "it failed".into(),
        findings: Vec::new(),
    };
    let write = Write::Notice { notice: notice.clone(), webhooks: vec!["pager".into(), "chat".into()] };
    store.commit(vec![write.clone()]).await.unwrap();
    let due = async |seconds, limit| store.due_deliveries(at(seconds), limit).await.unwrap();
    assert_eq!((due(9, 9).await.len(), due(10, 1).await.len()), (0, 1));
    let [pager, chat] = &due(10, 9).await[..] else { panic!("two are due") };
    assert_eq!((pager.webhook.as_str(), pager.attempts, &chat.notice), ("pager", 0, &notice));
    store.retry_delivery(pager.id, at(20)).await.unwrap();
    store.end_delivery(chat.id).await.unwrap();
    assert!(due(19, 9).await.is_empty());
    assert_eq!(due(20, 9).await.iter().map(|it| (it.id, it.attempts)).collect::<Vec<_>>(), [(pager.id, 1)]);
    // A receiver drops repeats by the id.
    store.commit(vec![write]).await.unwrap();
    assert!(due(19, 9).await.iter().all(|it| it.id > chat.id));
    let backlogs = store.backlogs().await.unwrap();
    let waiting = backlogs.iter().map(|it| (it.webhook.as_str(), it.notices, it.failed_attempts));
    assert_eq!(waiting.collect::<Vec<_>>(), [("chat", 1, 0), ("pager", 2, 1)]);
}

pub async fn samples_are_found_by_series_prefix_and_time(store: &dyn Store) {
    let block =
        |series: &str, start_ms, byte| SampleBlock { series: series.into(), start_ms, data: vec![byte] };
    let blocks = [
        block("a_/B", 1, 1),
        block("a_/a", 1, 2),
        block("a_/a", 2, 3),
        block("a_/é", 2, 4),
        block("ab/a", 1, 5),
    ];
    store.put_samples("prod", &[block("a_/a", 2, 0)]).await.unwrap();
    store.put_samples("prod", &blocks).await.unwrap();
    store.put_samples("test", &blocks).await.unwrap();
    assert_eq!(store.samples("prod", "a_/a", 0).await.unwrap(), blocks[1..3]);
    assert_eq!(store.samples_under("prod", "a_/", 0).await.unwrap(), blocks[..4]);
    assert_eq!(store.samples_under("prod", "a_/", 2).await.unwrap(), blocks[2..4]);
    store.prune_samples("prod", "a_/", 2).await.unwrap();
    assert_eq!(store.samples_under("prod", "", 0).await.unwrap(), blocks[2..]);
    assert_eq!(store.samples_under("test", "", 0).await.unwrap(), blocks);
}

pub async fn pruning_spares_what_is_unfinished_leased_or_recent_and_reuses_no_id(store: &dyn Store) {
    let mut writes: Vec<Write> = (1..=4).map(create).collect();
    writes.extend([finish(2, 0), lease("prod", 1, Some(2), "100"), finish(3, 10), finish(4, 9)]);
    writes.extend([Write::Events(RunId(4), vec![event(1)]), put(Key::File(RunId(4), "plan".into()), b"")]);
    writes.push(check("prod", "a", 1, &[("old", Info), ("open", Info), ("recent", Info)], &[]));
    writes.extend([check("prod", "a", 9, &[], &["old"]), check("prod", "a", 10, &[], &["recent"])]);
    store.commit(writes).await.unwrap();
    assert_eq!(store.prune(at(10)).await.unwrap(), 1);
    assert_eq!(ids(store, RunFilter::default(), 9).await, [3, 2, 1]);
    assert_eq!(
        (store.counts(RunId(4)).await.unwrap(), store.files(RunId(4)).await.unwrap()),
        ((0, 0), vec![])
    );
    assert_eq!(store.recover().await.unwrap().last_run, 4);
    assert_eq!(listed(store, "prod", None, true, 0).await, ["recent says a"]);
    assert_eq!(listed(store, "prod", None, false, 0).await, ["open says a"]);
}

pub async fn components_are_kept_while_an_unfinished_run_pins_them(store: &dyn Store) {
    let pinning = |digest: &str, handover: &str| RunSpec {
        digest: digest.into(),
        handovers: [("next".into(), handover.into())].into(),
        ..RunSpec::default()
    };
    let staged = RunStatus {
        stage: Some(Stage { policy: "next".into(), digest: "c".into() }),
        ..RunStatus::default()
    };
    let mut writes =
        Vec::from(["a", "b", "c", "d", "e", "f"].map(|it| put(Key::Component(it.into()), b"wasm")));
    writes.extend([create_as(1, pinning("a", "b")), Write::Status(RunId(1), Box::new(staged))]);
    writes.extend([create_as(2, pinning("d", "e")), finish(2, 0)]);
    store.commit(writes).await.unwrap();
    store.prune_components().await.unwrap();
    assert_eq!(Vec::from_iter(store.recover().await.unwrap().components), ["a", "b", "c"]);
}

pub async fn a_closed_store_fails(store: &dyn Store) {
    store.check_room().await.unwrap();
    store.close().await;
    assert!(store.commit(vec![create(1)]).await.is_err() && store.run(RunId(1)).await.is_err());
}

pub async fn any_text_and_any_number_of_rows_are_kept(store: &dyn Store) {
    let (run, odd) = (RunId(1), "'\0\x01\\\"$1%é");
    let client: String = (0..9_000).map(|_| fastrand::alphanumeric()).collect();
    let Write::Lease { mut lease, .. } = lease("prod", 1, None, odd) else { unreachable!() };
    lease.setting.key = client;
    let said = Event { message: odd.to_owned(), ..event(1) };
    let writes = vec![
        create(1),
        Write::Events(run, (1..=1_365).map(event).chain([said.clone()]).collect()),
        put(Key::File(run, odd.into()), b"1"),
        Write::Lease { cluster: "prod".into(), lease: lease.clone() },
        check("prod", "a", 1, &[(odd, Info)], &[]),
    ];
    store.commit(writes).await.unwrap();
    let events = store.events(run, 0, u32::MAX).await.unwrap();
    assert_eq!((events.len(), &events[0]), (1_365, &said));
    assert_eq!(store.files(run).await.unwrap()[0].name, odd);
    assert_eq!(store.recover().await.unwrap().leases[0].1.setting, lease.setting);
    assert!(ids(store, RunFilter { job: Some(odd.into()), ..RunFilter::default() }, 9).await.is_empty());
    store.commit(vec![check("prod", "a", 2, &[], &[odd])]).await.unwrap();
    assert_eq!(store.findings("prod", None, true, 0, 9).await.unwrap()[0].subject, odd);
    let block = |byte| SampleBlock { series: odd.into(), start_ms: 0, data: vec![byte] };
    store.put_samples("prod", &[block(1), block(2)]).await.unwrap();
    assert_eq!(store.samples_under("prod", "'\0", 0).await.unwrap(), [block(2)]);
}
