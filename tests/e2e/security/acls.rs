//! Each built-in policy, as a user with exactly the ACLs that the manual lists for it.

use kastellan_kafka::Kafka;
use kastellan_model::{Cluster, Scope};
use kastellan_tests::{Kastellan, MB, Output, TestCluster, block_on, repository, wait_until};

use super::Listener;

/// Gives each column of the manual's table to a user of that name.
fn grant_what_the_manual_lists(kafka: &TestCluster) {
    let manual = std::fs::read_to_string(repository("docs/guides/connecting.md")).unwrap();
    let table = manual
        .lines()
        .skip_while(|line| !line.starts_with("| Resource"))
        .take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<&str>> =
        table.map(|line| line.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect()).collect();
    for row in &rows[2..] {
        let mut arguments = format!("acls --add {}", row[1]);
        for operation in row[2].split(", ") {
            arguments += &format!(" --operation {operation}");
        }
        for (users, _) in rows[0].iter().zip(row).filter(|(_, cell)| **cell == "yes") {
            users.split("`, `").for_each(|user| arguments += &format!(" --allow-principal User:{user}"));
        }
        let arguments = arguments.replace('\'', "");
        kafka.tool(&arguments.split(' ').collect::<Vec<_>>()).success();
    }
}

/// The cluster takes a token for any name.
fn installation_of(user: &str) -> Kastellan {
    let kastellan = Kastellan::new();
    let login = format!("sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.config=principal={user}");
    kastellan.write("client.properties", format!("security.protocol=SASL_PLAINTEXT\n{login}"));
    kastellan
}

fn run_as(kafka: &TestCluster, user: &str, files: &[(&str, String)], arguments: &str) -> Output {
    let kastellan = installation_of(user);
    for (name, text) in files {
        kastellan.write(name, text);
    }
    let target =
        format!("--bootstrap-server {} --command-config client.properties", Listener::Sasl.of(kafka));
    kastellan.run(&format!("{arguments} {target}").split(' ').collect::<Vec<_>>())
}

#[test]
#[ignore = "needs Kafka"]
fn slow_each_policy_works_with_the_acls_in_the_manual_and_a_missing_one_is_named() {
    let kafka = TestCluster::private("--secure --brokers 2");
    grant_what_the_manual_lists(&kafka);
    let topic = kafka.topic("orders", [[1]; 4]);
    let pair = kafka.topic("pair", [[1, 2]]);
    topic.fill(MB);
    pair.reassign([[2, 1]]);
    let before = kafka.overrides();
    let run = |user, files: &[_], arguments| run_as(&kafka, user, files, arguments);
    let undenied = |output: Output| {
        let output = output.success();
        assert!(!format!("{output}").contains("lacks the ACL"), "{output}");
    };

    for (user, command) in [
        ("audit", "run audit"),
        ("audit", "status groups"),
        ("audit", "snapshot"),
        ("capacity", "run capacity"),
    ] {
        undenied(run(user, &[], command));
    }

    run("audit", &[], "run leader-rebalance").exits(1).says("lacks the ACL Alter on the cluster");
    undenied(run("leader-rebalance", &[], "run leader-rebalance"));
    assert_eq!(pair.leaders(), [2]);

    let plan = [("plan.json", topic.plan([[2]; 4]).to_string())];
    run("leader-rebalance", &plan, "run migrate --set plan=plan.json")
        .exits(1)
        .says("lacks the ACL DescribeConfigs on topic orders");
    assert_eq!(topic.replicas(), [[1]; 4]);
    undenied(run("migrate", &plan, "run migrate --set plan=plan.json --set max_produce_latency=5s"));
    assert_eq!((topic.replicas(), kafka.overrides()), (vec![vec![2]; 4], before.clone()));
    assert!(kafka.metadata(Scope::All).topic(kastellan_model::PROBE_TOPIC).is_some());

    let reader = installation_of("audit");
    let reader =
        Kafka::new(&Listener::Sasl.of(&kafka), Some(&reader.dir().join("client.properties"))).unwrap();
    let read = block_on(reader.ledger().read()).unwrap_err().to_string();
    assert!(read.ends_with("lacks the ACL Read on topic __kastellan_ledger"), "{read}");
    let write = block_on(reader.ledger().write(&[("key".to_owned(), None)])).unwrap_err().to_string();
    assert!(write.ends_with("lacks the ACL Write on topic __kastellan_ledger"), "{write}");

    undenied(run("rebalance", &[], "run rebalance"));
    assert!(topic.replicas().contains(&vec![1]));
    assert_eq!(kafka.overrides(), before);

    let old = kafka.topic("old", [[1]]);
    old.write(3_000, 1_000);
    old.commit("reader", 3_000);
    let plan = [("plan.json", old.plan([[2]]).to_string())];
    let trim = "run migrate --set plan=plan.json --set retention.size=1MB --grant retention";
    run("migrate", &plan, trim).exits(1).says("lacks the ACL");
    assert_eq!((old.offsets(), old.replicas()), ((0, 3_000), vec![vec![1]]));
    undenied(run("trim", &plan, trim));
    assert!((1_900..2_100).contains(&old.offsets().0), "{:?}", old.offsets());
    assert_eq!(old.replicas(), [[2]]);

    let hook = format!(
        "[clusters.secured]\nbootstrap_servers = {:?}\ncommand_config = 'client.properties'\n{}",
        Listener::Sasl.of(&kafka),
        crate::nodes::roll_config(&kafka, r#""$KAFKA" restart $1"#, "brokers = [2], settle = '0s'"),
    );
    let roller = installation_of("roll");
    roller.write(Kastellan::CONFIG, hook + "accept_offline = ['*']");
    undenied(roller.run(&["jobs", "run", "roll", "--wait", "--config", Kastellan::CONFIG]));

    let quotas =
        [("quotas.json", r#"{"quotas": [{"user": "etl", "producer_byte_rate": "5MB/s"}]}"#.to_owned())];
    undenied(run("quotas", &quotas, "run quotas --settings quotas.json"));
    wait_until("the quota", || {
        block_on(kafka.admin().quotas()).unwrap().iter().any(|quota| quota.value == 5e6)
    });
}
