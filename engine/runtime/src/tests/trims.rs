//! A trim deletes no unread record, and no more than was asked or approved.

use kastellan_config::ApprovalRule;
use kastellan_model::host::RetentionLimit;
use kastellan_model::*;
use kastellan_records::{ActionKind, ActionOutcome, Part, RunState};
use serde_json::{Value, json};

use super::rig::Break;
use super::world::*;
use crate::runs::read_part;
use crate::{Preview, RunRequest};

const HOUR_MS: u64 = 3_600_000;

/// 2 MB in small records that are two hours old, and then 10 MB in large new ones.
fn uneven() -> Value {
    json!([{"count": 20_000, "bytes": 100, "age_ms": 2 * HOUR_MS}, {"count": 1_000, "bytes": 10_000, "age_ms": 0}])
}

fn cluster(records: Value, groups: Value) -> Value {
    json!({
        "brokers": [{"id": 1}, {"id": 2}, {"id": 3}],
        "topics": [{"name": "t", "configs": {"retention.ms": "-1"},
                    "partitions": [{"partition": 0, "replicas": [1, 2], "records": records}]}],
        "groups": groups,
    })
}

fn group_at(offset: i64) -> Value {
    json!({"id": "billing", "committed": [{"topic": "t", "partition": 0, "offset": offset}]})
}

fn trim(ms: Option<u64>, bytes: Option<u64>) -> RunRequest {
    once(move |host| async move {
        host.lower_retention("t", RetentionLimit { ms, bytes }, secs(60)).await.map(drop)
    })
}

fn trimmed_migration(retention: Value) -> RunRequest {
    let plan = json!({"partitions": [{"topic": "t", "partition": 0, "replicas": [3, 2]}]});
    let request = request("migrate", json!({"plan": plan, "retention": retention}));
    RunRequest { grants: Grants::of([GrantKind::Retention]), ..request }
}

impl World {
    async fn first_offset(&self) -> i64 {
        self.rig.sim.offsets(Scope::All, OffsetSpec::Earliest).await.unwrap()[&id("t", 0)]
    }

    fn create_again(&self) {
        self.apply(json!({"event": "topic-deleted", "topic": "t"}));
        self.apply(json!({"event": "topic-created", "topic": "t", "replicas": [[1, 2]]}));
        self.write_10_mb();
    }

    fn write_10_mb(&self) {
        let records = json!({"count": 1_000, "bytes": 10_000});
        self.apply(json!({"event": "records-written", "topic": "t", "partition": 0, "records": records}));
    }

    async fn bytes_left(&self) -> u64 {
        let (mut at, mut bytes) = (self.first_offset().await, 0);
        loop {
            let batches = self.rig.sim.batches(&id("t", 0), at, 8 << 20).await.unwrap();
            let Some(last) = batches.last() else { return bytes };
            (at, bytes) = (last.last_offset + 1, bytes + batches.iter().map(|it| it.bytes).sum::<u64>());
        }
    }
}

async fn after(snapshot: Value, request: RunRequest) -> World {
    let mut world = World::new(snapshot).await;
    let (before, run) = (world.overrides().await, world.submit(request).await);
    world.succeed(run).await;
    world.assert_clean(&before, "trimmed").await;
    world
}

#[tokio::test]
async fn a_trim_by_size_keeps_that_size_however_uneven_the_records() {
    let mut rng = fastrand::Rng::with_seed(1);
    for case in 0..30 {
        // The last two are too large to be measured batch by batch, and the last may hide large records between samples.
        let (scale, sizes, slack) = [
            (MB, [50, 1_000, 200_000], 200_000),
            (200 * MB, [500, 2_000, 5_000], 40 * MB),
            (200 * MB, [50, 1_000, 200_000], 3_000 * MB),
        ][case % 3];
        let runs: Vec<(u64, u64)> =
            (0..3).map(|_| (sizes[rng.usize(..3)], rng.u64(2 * scale..5 * scale))).collect();
        let records =
            runs.iter().map(|(bytes, total)| json!({"count": total / bytes, "bytes": bytes})).collect();
        let keep = rng.u64(scale..5 * scale);
        let kept = after(cluster(records, json!([])), trim(None, Some(keep))).await.bytes_left().await;
        assert!((keep..=keep + slack).contains(&kept), "{runs:?}: {kept} bytes were kept, not {keep}");
    }
}

#[tokio::test]
async fn a_trim_stops_at_the_slowest_reader() {
    let mut share = group_at(14_000);
    (share["id"], share["protocol"]) = (json!("queue"), json!("share"));
    for (groups, request, first) in [
        (json!([group_at(15_000)]), trim(None, Some(6 * MB)), 15_000),
        (json!([group_at(15_000), share]), trim(Some(HOUR_MS), None), 14_000),
        (json!([group_at(21_000)]), trim(Some(HOUR_MS), None), 20_000),
        (
            json!([group_at(15_000)]),
            RunRequest { relax: [Guardrail::UnreadData].into(), ..trim(Some(HOUR_MS), None) },
            20_000,
        ),
    ] {
        assert_eq!(after(cluster(uneven(), groups), request).await.first_offset().await, first);
    }
}

#[tokio::test]
async fn a_member_that_has_not_committed_has_read_nothing() {
    for member in [
        json!({"id": "new", "assigned": [{"topic": "t", "partition": 0}]}),
        json!({"id": "new", "subscribed": ["t"]}),
    ] {
        let mut world = World::new(cluster(uneven(), json!([group_at(21_000), member]))).await;
        assert!(world.refusal(trim(None, Some(MB))).await.contains("consumer group new has not yet read"));
        assert_eq!(world.first_offset().await, 0);
    }
}

#[tokio::test]
async fn a_trailing_transaction_marker_is_not_unread() {
    let records = json!([{"count": 100, "bytes": 100, "age_ms": 2 * HOUR_MS}, {"count": 1, "marker": true, "age_ms": 2 * HOUR_MS}]);
    for (read, first) in [(100, 101), (99, 99)] {
        let world = after(cluster(records.clone(), json!([group_at(read)])), trim(Some(HOUR_MS), None)).await;
        assert_eq!(world.first_offset().await, first);
    }
    let mut world = World::new(cluster(records, json!([group_at(100)]))).await;
    let run = world.submit(setting("t", "retention.ms", "1000")).await;
    world.succeed(run).await;
}

#[tokio::test]
async fn wherever_the_process_dies_the_trim_is_exact_and_reported() {
    for call in 1.. {
        let mut world = World::new(cluster(uneven(), json!([group_at(15_000)]))).await;
        let before = world.overrides().await;
        let run = world.submit(trimmed_migration(json!({"size": "6MB"}))).await;
        let crash_at = world.rig.breaks.lock().calls + call;
        world.rig.breaks.lock().planned = [(crash_at, Break::Crash)].into();
        world.succeed(run).await;
        world.write_10_mb();
        let past_the_end = world.rig.breaks.lock().calls < crash_at;
        world.assert_clean(&before, "crashed").await;
        world.pass(secs(3_600)).await;
        assert_eq!(world.first_offset().await, 15_000, "call {call}");
        let report: Value = read_part(&*world.rig, run, Part::Report).await.unwrap().unwrap();
        assert_eq!(report["trimmed"]["topics"], 1, "call {call}: {report}\n{}", world.log(run));
        let trims = world.rig.journal.actions(run, |it| it.kind == ActionKind::Retention);
        assert!(trims.iter().any(|it| (it.outcome, &it.after) == (ActionOutcome::Applied, &json!(15_000))));
        if past_the_end {
            return assert!(call > 20);
        }
    }
}

#[tokio::test]
async fn no_more_is_deleted_than_the_approver_saw() {
    let mut world = World::new(cluster(uneven(), json!([group_at(15_000)]))).await;
    let run =
        world.submit(RunRequest { approval: ApprovalRule::Manual, ..trimmed_migration(json!("1h")) }).await;
    world.pass(secs(7_200)).await;
    let preview: Preview = read_part(&*world.rig, run, Part::Preview).await.unwrap().unwrap();
    assert!(preview.irreversible[0].starts_with("deletes for good 15000 records"), "{preview:?}");
    assert!(preview.bytes_to_copy.abs_diff(10_500_000) < 100_000, "{preview:?}");
    world.apply(json!({"event": "group-changed", "group": group_at(21_000)}));
    crate::runs::approve(&world.runner, &world.active(run), "ops", None).await.unwrap();
    world.succeed(run).await;
    assert_eq!(world.first_offset().await, 15_000);
}

#[tokio::test]
async fn an_approval_does_not_reach_a_topic_that_was_created_again() {
    for request in [trim(None, Some(MB)), setting("t", "retention.ms", "1")] {
        let mut world = World::new(cluster(uneven(), json!([]))).await;
        let run = world.submit(RunRequest { approval: ApprovalRule::Manual, ..request }).await;
        world.pass(secs(1)).await;
        world.create_again();
        crate::runs::approve(&world.runner, &world.active(run), "ops", None).await.unwrap();
        world.pass(secs(600)).await;
        assert_eq!((world.status(run).state, world.first_offset().await), (RunState::AwaitingApproval, 0));
    }
}

#[tokio::test]
async fn a_topic_that_was_created_again_since_its_estimate_is_not_trimmed() {
    let mut world = World::new(cluster(uneven(), json!([]))).await;
    let limit = RetentionLimit { ms: None, bytes: Some(MB) };
    let run = world
        .submit(script(move |host, step| async move {
            match step {
                0 => host.estimate_retention("t", limit).await.map(|_| Some(secs(60))),
                _ => host.lower_retention("t", limit, secs(60)).await.map(|_| None),
            }
        }))
        .await;
    world.pass(secs(1)).await;
    world.create_again();
    assert!(world.finish(run).await.error.unwrap().message.contains("deleted and created again"));
    assert_eq!(world.first_offset().await, 0);
}

/// Only the last 2 MB are on the local disks.
fn tiered() -> Value {
    let mut snapshot = cluster(uneven(), json!([group_at(15_000)]));
    snapshot["topics"][0]["configs"][keys::REMOTE_STORAGE] = json!("true");
    snapshot["topics"][0]["partitions"][0]["size_bytes"] = json!(2 * MB);
    snapshot
}

#[tokio::test]
async fn a_tiered_topic_keeps_its_remote_records() {
    assert_eq!(after(tiered(), trim(None, Some(MB))).await.first_offset().await, 0);
}

#[tokio::test]
async fn a_tiered_topic_that_copies_nothing_is_not_trimmed() {
    let mut snapshot = tiered();
    snapshot["topics"][0]["configs"]["remote.log.copy.disable"] = json!("true");
    let refusal = World::new(snapshot).await.refusal(trim(None, Some(MB))).await;
    assert!(refusal.contains("remote.log.copy.disable"), "{refusal}");
}

#[tokio::test]
async fn no_lasting_config_deletes_unread_records() {
    let of_all = |key, value| RunRequest {
        relax: [Guardrail::ProtectedTopic].into(),
        ..changing(ConfigResource::Cluster, key, value)
    };
    for (request, words) in [
        (setting("t", "retention.bytes", "6000000"), "consumer group billing has not yet read"),
        (setting("t", "cleanup.policy", "compact"), "the last record of each key"),
        (of_all("log.cleanup.policy", Some("compact")), "the last record of each key"),
        (of_all("log.cleanup.policy", Some("delete")), "keys that compaction keeps"),
        (of_all("log.cleaner.delete.retention.ms", Some("1")), "every topic that inherits it"),
        (setting("t", "remote.log.delete.on.disable", "true"), "all remote data"),
        (setting("t", keys::REMOTE_STORAGE, "false"), "all remote data"),
    ] {
        let refusal = World::new(tiered()).await.refusal(request).await;
        assert!(refusal.contains(words) && refusal.contains("unread-data"), "{refusal} lacks {words:?}");
    }
    let mut world = World::new(tiered()).await;
    let run = world.submit(setting("t", "retention.bytes", "11000000")).await;
    world.succeed(run).await;
}

#[tokio::test]
async fn a_stored_lease_on_a_topics_whole_retention_is_undone_at_once() {
    let mut snapshot = cluster(uneven(), json!([]));
    snapshot["topics"][0]["configs"][keys::RETENTION_MS] = json!("1000");
    let mut world = World::new(snapshot).await;
    let now = world.clock.now();
    let lease = json!({
        "setting": {"resource": {"topic": "t"}, "key": keys::RETENTION_MS}, "kind": "retention", "original": "-1",
        "value": "1000", "earlier": [], "confirmed": true, "displaced": false, "adopted": false, "released": false,
        "topic_id": world.rig.sim.metadata(Scope::All).await.unwrap().topics[0].id,
        "created_at": now, "changed_at": now, "expires_at": crate::later(now, secs(600)),
    });
    let write = kastellan_records::Write::Lease {
        cluster: "test".into(),
        lease: serde_json::from_value(lease).unwrap(),
    };
    kastellan_records::Journal::commit(&*world.rig, vec![write]).await.unwrap();
    world.restart().await;
    world.pass(secs(1)).await;
    assert_eq!(world.overrides().await["topic t retention.ms"], "-1");
}

#[tokio::test]
async fn a_log_whose_record_sizes_keep_changing_is_measured_exactly_or_says_that_it_is_not() {
    for (large, small) in [((450, 10_000), (75, 50)), ((30, 100_000), (3_000, 20))] {
        for (repeats, keep) in [(20, 20 * MB), (1_000, 1_000 * MB)] {
            let runs = [large, small].map(|(count, bytes)| json!({"count": count, "bytes": bytes}));
            let records = runs.iter().cycle().take(2 * repeats).cloned().collect();
            let mut world = World::new(cluster(records, json!([]))).await;
            let run = world.submit(trim(None, Some(keep))).await;
            world.succeed(run).await;
            let (kept, warned) = (world.bytes_left().await, world.log(run).contains("may keep more of t-0"));
            let near = kept < keep + keep / 10;
            assert!(
                kept + keep / 50 >= keep && (near || (warned && repeats > 20)),
                "{large:?}: {kept} of {keep}"
            );
        }
    }
}
