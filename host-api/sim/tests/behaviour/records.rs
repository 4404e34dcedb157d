//! Batches, DeleteRecords, and retention over time.

use kastellan_model::{Batch, ClusterError, OffsetSpec, keys};

use crate::*;

const HOUR_MS: u64 = 3_600_000;

/// 2 MB of small records, then 10 MB of large ones, then a transaction marker.
fn uneven() -> Bench {
    let records = json!([{"count": 20_000, "bytes": 100, "age_ms": 3 * HOUR_MS},
        {"count": 1_000, "bytes": 10_000, "age_ms": HOUR_MS}, {"count": 1, "marker": true, "age_ms": HOUR_MS}]);
    bench(json!([{"partition": 0, "replicas": [1], "records": records}]))
}

impl Bench {
    async fn delete(&self, offset: i64) -> ClusterResult<()> {
        self.sim.delete_records(&[(t(0), offset)]).await.unwrap().remove(0)
    }

    async fn offset(&self, spec: OffsetSpec) -> i64 {
        self.sim.offsets(Scope::All, spec).await.unwrap()[&t(0)]
    }

    async fn all_batches(&self) -> Vec<Batch> {
        let (mut all, mut from) = (Vec::new(), self.offset(OffsetSpec::Earliest).await);
        loop {
            let batches = self.sim.batches(&t(0), from, 1 << 20).await.unwrap();
            let Some(last) = batches.last() else { return all };
            assert!(batches.iter().map(|batch| batch.bytes).sum::<u64>() <= 1 << 20);
            from = last.last_offset + 1;
            all.extend(batches);
        }
    }
}

#[tokio::test]
async fn batches_cover_the_log_with_its_true_sizes() {
    let bench = uneven();
    let all = bench.all_batches().await;
    assert!(all.windows(2).all(|pair| pair[0].last_offset + 1 == pair[1].first_offset));
    assert_eq!(all.iter().map(|batch| batch.bytes).sum::<u64>(), bench.size_on(0, 1).await);
    assert_eq!(
        all.last(),
        Some(&Batch { first_offset: 21_000, last_offset: 21_000, bytes: 78, control: true })
    );
    let holding = Batch { first_offset: 163, last_offset: 325, bytes: 16_300, control: false };
    assert_eq!(bench.sim.batches(&t(0), 200, 1).await, Ok(vec![holding]));
    assert!(matches!(bench.sim.batches(&t(0), 21_002, 1).await, Err(ClusterError::Refused(_))));
}

#[tokio::test]
async fn a_deletion_is_exact_and_only_a_new_replica_is_smaller() {
    let bench = uneven();
    assert!(matches!(bench.delete(21_002).await, Err(ClusterError::Refused(_))));
    assert_eq!((bench.delete(20_400).await, bench.delete(7).await), (Ok(()), Ok(())));
    assert_eq!(bench.offset(OffsetSpec::Earliest).await, 20_400);
    bench.start(0, &[1, 2]).await.unwrap();
    bench.wait(1_000.0);
    assert_eq!((bench.size_on(0, 1).await, bench.size_on(0, 2).await), (12 * MB + 78, 6 * MB + 78));
    assert_eq!(bench.disk_used(2).await, 6 * MB + 78);
    bench.assert_reads_back().await;

    // Whole segments below the start leave the disk at the next check.
    bench.set_topic(keys::SEGMENT_BYTES, &(4 * MB).to_string()).await;
    bench.wait(300.0);
    assert_eq!((bench.disk_used(1).await, bench.disk_used(2).await), (8 * MB + 78, 6 * MB + 78));
    assert_eq!(bench.offset(OffsetSpec::Earliest).await, 20_400);
}

#[tokio::test]
async fn a_compacted_topic_refuses_a_deletion() {
    let bench = uneven();
    bench.set(ConfigResource::Cluster, "log.cleanup.policy", "compact").await.unwrap();
    assert!(matches!(bench.delete(1).await, Err(ClusterError::Refused(_))));
    bench.set_topic(keys::CLEANUP_POLICY, "compact,delete").await;
    assert_eq!(bench.delete(1).await, Ok(()));
}

#[tokio::test]
async fn a_copy_in_flight_skips_what_is_deleted_and_traffic_leaves_the_cut_where_it_is() {
    let bench =
        bench(json!([{"partition": 0, "replicas": [1], "size_bytes": 1_000 * MB, "end_offset": 1_000,
        "bytes_in_per_sec": MB}]));
    bench.start(0, &[1, 2]).await.unwrap();
    bench.wait(1.0);
    bench.delete(901).await.unwrap();
    bench.wait(1.0);
    assert_eq!((bench.get(0).await.is_moving(), bench.disk_used(2).await), (false, 100 * MB));
    bench.wait(600.0);
    assert_eq!(bench.offset(OffsetSpec::Earliest).await, 901);
}

#[tokio::test]
async fn a_lowered_retention_cuts_again_as_records_age_and_as_more_are_written() {
    let bench = uneven();
    bench.set_topic(keys::SEGMENT_BYTES, &MB.to_string()).await;
    bench.set_topic(keys::RETENTION_MS, &(2 * HOUR_MS).to_string()).await;
    bench.set_topic(keys::RETENTION_BYTES, &(10 * MB).to_string()).await;
    bench.wait(300.0);
    assert_eq!(bench.offset(OffsetSpec::Earliest).await, 20_000);
    let records = json!({"count": 300, "bytes": 10_000});
    bench.happen(json!({"event": "records-written", "topic": "t", "partition": 0, "records": records}));
    bench.wait(300.0);
    assert_eq!(bench.offset(OffsetSpec::Earliest).await, 20_300);
    bench.wait(3_600.0);
    assert_eq!((bench.offset(OffsetSpec::Earliest).await, bench.disk_used(1).await), (21_000, 3 * MB + 78));
}

#[tokio::test]
async fn a_tiered_topics_retention_counts_its_remote_bytes() {
    let bench = bench(json!([{"partition": 0, "replicas": [1], "size_bytes": 20 * MB,
        "records": [{"count": 100, "bytes": MB}]}]));
    bench.set_topic(keys::REMOTE_STORAGE, "true").await;
    bench.set_topic(keys::SEGMENT_BYTES, &MB.to_string()).await;
    bench.set_topic(keys::LOCAL_RETENTION_BYTES, &(10 * MB).to_string()).await;
    bench.wait(300.0);
    assert_eq!((bench.offset(OffsetSpec::Earliest).await, bench.size_on(0, 1).await), (0, 10 * MB));
    bench.set_topic(keys::RETENTION_BYTES, &(30 * MB).to_string()).await;
    bench.wait(300.0);
    assert_eq!((bench.offset(OffsetSpec::Earliest).await, bench.size_on(0, 1).await), (70, 10 * MB));

    let topic = || ConfigResource::Topic("t".into());
    assert!(bench.set(topic(), keys::RETENTION_BYTES, "1").await.is_err());
    assert!(bench.set(topic(), keys::REMOTE_STORAGE, "false").await.is_err());
    bench.set_topic("remote.log.delete.on.disable", "true").await;
    bench.set_topic(keys::REMOTE_STORAGE, "false").await;
    assert_eq!(bench.offset(OffsetSpec::Earliest).await, 90);
}

#[tokio::test]
async fn a_dry_run_reads_the_real_batches_and_deletes_nothing_there() {
    let real = uneven();
    let snapshot = Snapshot::capture(&real.sim, &real.sim).await.unwrap();
    let (batches, clock, real) = (real.all_batches().await, real.clock, Arc::new(real.sim));
    let dry = Bench { sim: Sim::new(snapshot, clock.clone()).with_origin(real.clone()), clock };
    assert_eq!(dry.all_batches().await, batches);
    dry.delete(20_400).await.unwrap();
    dry.start(0, &[2]).await.unwrap();
    dry.wait(10.0);
    assert_eq!(dry.size_on(0, 2).await, 6 * MB + 78);
    assert_eq!(real.offsets(Scope::All, OffsetSpec::Earliest).await.unwrap()[&t(0)], 0);
}

#[tokio::test]
async fn offsets_are_assumed_only_for_a_topic_that_no_group_reads() {
    let topic =
        |name| json!({"name": name, "partitions": [{"partition": 0, "replicas": [1], "size_bytes": MB}]});
    let Bench { sim, clock } =
        bench_of(json!({"brokers": [{"id": 1}], "topics": [topic("t"), topic("read")],
        "groups": [{"id": "g", "subscribed": ["read"]}]}));
    assert!(matches!(sim.batches(&t(0), 0, 1).await, Err(ClusterError::Unknown(_))));
    let bench = Bench { sim: sim.assuming_offsets(), clock };
    assert_eq!(bench.sim.offsets(Scope::All, OffsetSpec::Latest).await, Ok([(t(0), 1_000)].into()));
    assert_eq!(bench.delete(500).await, Ok(()));
}

#[tokio::test]
async fn disks_agree_with_the_logs_whatever_is_written_deleted_and_moved() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let broker =
            |id| json!({"id": id, "disk_bytes": 1_u64 << 40, "log_dirs": [{"path": "/a"}, {"path": "/b"}]});
        let bench = bench_of(json!({"brokers": [broker(1), broker(2), broker(3)],
            "broker_defaults": {"log.retention.check.interval.ms": 2_000},
            "topics": [{"name": "t", "configs": {"segment.bytes": 70 * MB, "retention.bytes": 600 * MB},
                "partitions": [{"partition": 0, "replicas": [1], "size_bytes": 500 * MB, "end_offset": 500}]}]}));
        for _ in 0..40 {
            let (broker, records) = (random.i32(1..=3), json!({"count": random.u32(..200), "bytes": MB}));
            // Some cannot happen, and must then change nothing.
            let _ = match random.u8(..5) {
                0 => bench.delete(bench.offset(OffsetSpec::Latest).await - random.i64(0..400)).await,
                1 => bench.start(0, &[broker]).await,
                2 => bench.sim.cancel(&[t(0)]).await.map(drop),
                3 => bench.sim.set_log_dir(&t(0), BrokerId(broker), ["/a", "/b"][random.usize(..2)]).await,
                _ => {
                    bench.happen(
                        json!({"event": "records-written", "topic": "t", "partition": 0, "records": records}),
                    );
                    Ok(())
                }
            };
            bench.wait(random.f64());
            let storage = bench.sim.storage(Scope::All).await.unwrap();
            for (broker, disk) in storage.disks() {
                let held: u64 =
                    storage.logs(&t(0)).iter().filter(|it| it.broker == broker).map(|it| it.bytes).sum();
                assert!(
                    held.abs_diff(disk.used_bytes) < 10,
                    "seed {seed}: broker {broker} holds {held} in {disk:?}"
                );
            }
            assert_eq!(bench.sim.snapshot().check(), Ok(()), "seed {seed}");
        }
    }
}
