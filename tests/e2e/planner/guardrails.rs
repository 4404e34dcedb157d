//! On seeded clusters with every kind of fault, `migrate` carries out whatever `plan` prints.

use fastrand::Rng;
use kastellan_tests::Kastellan;
use serde_json::{Value, json};

const GB: u64 = 1_000_000_000;

fn broker(rng: &mut Rng, id: usize) -> Value {
    // A dead broker cannot say that it is cordoned, so nothing could foresee that refusal.
    let alive = id != 1 || rng.f64() < 0.7;
    let mut dir = |path| {
        let total_bytes = rng.u64(100..400) * GB;
        let (cordoned, offline) = (alive && rng.f64() < 0.15, path == "/b" && rng.f64() < 0.1);
        json!({
            "path": path, "total_bytes": total_bytes, "used_bytes": rng.u64(60 * GB..total_bytes * 9 / 10),
            "cordoned": cordoned, "offline": offline,
        })
    };
    let mut dirs = vec![dir("/a"), dir("/b")];
    dirs.truncate(rng.usize(1..=2));
    json!({"id": id, "rack": &"abc"[id % 3..=id % 3], "alive": alive, "log_dirs": dirs})
}

fn cluster(rng: &mut Rng) -> Value {
    let brokers: Vec<_> = (1..=rng.usize(6..=9)).map(|id| broker(rng, id)).collect();
    let marks = json!({"2": [rng.choice(["cordoned", "demoted"])]});
    let regions = json!([{"name": "hot", "brokers": (1..=rng.usize(1..=9)).collect::<Vec<_>>()}]);
    let topic = |at| {
        let (factor, min_isr) = (rng.usize(1..=3), rng.usize(1..=2));
        let partition = |number| {
            let mut holders: Vec<_> = brokers.iter().take(5).collect();
            rng.shuffle(&mut holders);
            holders.truncate(factor);
            let log = |broker: &&Value| {
                let dir = rng.choice(broker["log_dirs"].as_array().unwrap()).unwrap();
                json!({"broker": broker["id"], "dir": dir["path"]})
            };
            let logs: Vec<_> = holders.iter().map(log).collect();
            let replicas: Vec<_> = holders.iter().map(|broker| &broker["id"]).collect();
            json!({"partition": number, "replicas": replicas, "logs": logs, "size_bytes": rng.u64(..8 * GB)})
        };
        let partitions: Vec<_> = (0..3).map(partition).collect();
        json!({"name": format!("t{at}"), "configs": {"min.insync.replicas": min_isr}, "partitions": partitions})
    };
    let topics: Vec<_> = (0..4).map(topic).collect();
    json!({"brokers": brokers, "topics": topics, "marks": marks, "regions": regions})
}

/// `PLANNER_SEEDS=500` tries more.
#[test]
fn every_plan_passes_the_guardrails() {
    let kastellan = Kastellan::new();
    let run = |command: &str| {
        kastellan.run(&command.split_whitespace().chain(["--snapshot", "cluster.json"]).collect::<Vec<_>>())
    };
    let requests = [
        "",
        "--remove-brokers 1",
        "--remove-brokers 3,4",
        "--ignore-racks",
        "--replication-factor 2",
        "--max-disk-percent 100",
    ];
    let seeds = std::env::var("PLANNER_SEEDS").map_or(18, |count| count.parse().unwrap());
    let mut carried_out = 0;
    for (seed, request) in (0..seeds).zip(requests.iter().cycle()) {
        kastellan.write("cluster.json", cluster(&mut Rng::with_seed(seed)).to_string());
        let plan = run(&format!("plan {request}"));
        if plan.code == Some(2) {
            plan.says("more replicas than");
            continue;
        }
        // The planner keeps the disk limit and Kafka's cordon by itself, with no need for the host to step in.
        let foreseen =
            ["guardrail disk", "so Kafka refuses"].iter().all(|refusal| !plan.stderr.contains(refusal));
        assert!(foreseen || request.contains("disk") || request.contains("racks"), "seed {seed}: {plan}");
        if plan.json()["partitions"] != json!([]) {
            kastellan.write("plan.json", &plan.stdout);
            let migrate = run(
                "run migrate --set plan=plan.json --set allow_replication_factor_change=true --set ignore_down_brokers=1",
            );
            assert_eq!(migrate.code, Some(0), "seed {seed}: {plan}\n{migrate}");
            carried_out += 1;
        }
    }
    assert!(carried_out * 2 > seeds, "only {carried_out} plans changed anything");
}
