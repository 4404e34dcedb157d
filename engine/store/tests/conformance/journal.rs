//! The cases for a journal.

use kastellan_records::*;

use crate::records::*;

pub async fn values_are_kept_apart_replaced_and_deleted(journal: &dyn Journal) {
    let job = |job: &str, key: &str| Key::Job(job.into(), key.into());
    let keys = [
        Key::Part(RunId(1), Part::State),
        Key::Part(RunId(2), Part::State),
        Key::File(RunId(1), "state".into()),
        Key::Component("state".into()),
        job("a", "é"),
        job("a", "empty"),
        job("ab", "é"),
    ];
    let values: [&[u8]; 7] = [b"\0\xff", b"2", b"3", b"4", b"five", b"", b"7"];
    let puts = keys.iter().zip(values).map(|(key, value)| put(key.clone(), value));
    journal
        .commit([create(1), create(2), put(job("a", "é"), b"old")].into_iter().chain(puts).collect())
        .await
        .unwrap();
    assert_eq!(
        (journal.job_bytes("a").await.unwrap(), journal.job_bytes("b").await.unwrap()),
        (2 + 4 + 5, 0)
    );
    assert_eq!(journal.recover().await.unwrap().components, ["state".to_owned()].into());
    for (key, value) in keys.iter().zip(values) {
        assert_eq!(journal.value(key).await.unwrap().as_deref(), Some(value), "{key:?}");
        journal.commit(vec![Write::Value(key.clone(), None)]).await.unwrap();
        assert_eq!(journal.value(key).await.unwrap(), None);
    }
    assert!(journal.has_room().await);
}

pub async fn a_second_run_for_a_slot_or_a_key_fails_its_whole_commit_and_no_other(journal: &dyn Journal) {
    let slot = |job| RunSpec { slot: Some(at(0)), ..spec(Some(job), "prod", "audit") };
    let keyed = |key: &str| RunSpec { idempotency_key: Some(key.into()), ..spec(None, "prod", "audit") };
    journal.commit(vec![create_as(1, slot("a")), create_as(2, keyed("once"))]).await.unwrap();
    let mark = Key::Job("a".into(), "mark".into());
    let refused = |run| journal.commit(vec![put(mark.clone(), b""), run]);
    // Together, since a store may put commits that wait into one transaction.
    let (same_id, same_slot, others, same_key) = tokio::join!(
        refused(create(1)),
        refused(create_as(3, slot("a"))),
        journal.commit(vec![create_as(4, slot("b")), create_as(5, keyed("twice"))]),
        refused(create_as(6, keyed("once"))),
    );
    others.unwrap();
    for result in [same_id, same_slot, same_key] {
        assert!(matches!(result, Err(StoreError::Duplicate)), "{result:?}");
    }
    assert_eq!(journal.value(&mark).await.unwrap(), None);
    let ids: Vec<i64> = journal.recover().await.unwrap().runs.iter().map(|live| live.run.id.0).collect();
    assert_eq!(ids, [1, 2, 4, 5]);
}

pub async fn recovery_gives_unfinished_and_leased_runs_with_what_is_open_in_them(journal: &dyn Journal) {
    use ActionOutcome::*;
    use MoveState::*;
    let run = RunId(1);
    let (outcomes, states) = (
        [Pending, Applied, Failed, Unknown, Simulated],
        [Starting, Copying, Cancelling, Done, Cancelled, Lost],
    );
    let writes = vec![
        create(1),
        create(2),
        create(3),
        Write::Actions(run, (1..=5).map(|seq| action(seq, Pending)).collect()),
        Write::Moves(run, (1..=6).map(|seq| moved(seq, Starting)).collect()),
        Write::Events(run, vec![event(1), event(7)]),
        lease("prod", 1, Some(2), "100"),
    ];
    journal.commit(writes).await.unwrap();
    let actions: Vec<Action> = (1..).zip(outcomes).map(|(seq, outcome)| action(seq, outcome)).collect();
    let moves: Vec<Move> = (1..).zip(states).map(|(seq, state)| moved(seq, state)).collect();
    let writes = vec![
        Write::Actions(run, actions.clone()),
        Write::Moves(run, moves.clone()),
        finish(2, 0),
        finish(3, 0),
    ];
    journal.commit(writes).await.unwrap();

    let Recovered { runs, last_run, .. } = journal.recover().await.unwrap();
    let [open, leased] = &runs[..] else { panic!("{runs:?}") };
    assert_eq!((open.run.id, open.last_action, open.last_event, last_run), (run, 5, 7, 3));
    assert_eq!((&open.pending_actions[..], &open.moves_in_flight[..]), (&actions[..1], &moves[..3]));
    assert_eq!(
        (leased.run.id, leased.run.status.state, leased.last_action),
        (RunId(2), RunState::Succeeded, 0)
    );
}

pub async fn recovery_gives_the_last_word_on_leases_clusters_slots_and_the_instance(journal: &dyn Journal) {
    let first = journal.recover().await.unwrap();
    assert!(!first.instance.is_empty() && !first.restored);
    assert_eq!(journal.recover().await.unwrap().instance, first.instance);
    let record = |id: &str| ClusterRecord { id: Some(id.into()), ..ClusterRecord::default() };
    for (word, seconds) in [("old", 1), ("new", 2)] {
        let writes = vec![
            lease("prod", 1, None, word),
            lease("test", 1, None, word),
            Write::Cluster("prod".into(), Box::new(record(word))),
            Write::Slot { job: "a".into(), schedule: word.into(), until: at(seconds) },
            Write::Instance(word.into()),
        ];
        journal.commit(writes).await.unwrap();
    }
    journal.commit(vec![Write::DropLease { cluster: "test".into(), setting: setting(1) }]).await.unwrap();
    let Recovered { instance, leases, clusters, slots, .. } = journal.recover().await.unwrap();
    let leases: Vec<_> =
        leases.iter().map(|(cluster, lease)| (cluster.as_str(), lease.value.as_str())).collect();
    assert_eq!((instance.as_str(), leases), ("new", vec![("prod", "new")]));
    assert_eq!(clusters, [("prod".into(), record("new"))].into());
    assert_eq!(slots, [("a".into(), ("new".into(), at(2)))].into());
}

pub async fn findings_are_read_by_cluster_and_policy_until_they_are_resolved(journal: &dyn Journal) {
    let subjects = async |cluster, policy| {
        let records = journal.policy_findings(cluster, policy).await.unwrap();
        let mut subjects: Vec<String> = records.into_iter().map(|record| record.key.subject).collect();
        subjects.sort();
        subjects.join(" ")
    };
    let (x, y) = (("x", Severity::Info), ("y", Severity::Info));
    let writes = vec![
        check("prod", "a", 1, &[x, y], &[]),
        check("prod", "b", 2, &[y], &[]),
        check("test", "a", 3, &[x], &[]),
    ];
    journal.commit(writes).await.unwrap();
    assert_eq!([subjects("prod", "a").await, subjects("prod", "b").await], ["x y", "y"]);
    journal.commit(vec![check("prod", "a", 4, &[], &["x", "y"])]).await.unwrap();
    assert_eq!(
        [subjects("prod", "a").await, subjects("prod", "b").await, subjects("test", "a").await],
        ["", "y", "x"]
    );
}
