//! The contract's configs and quotas.

use kastellan_model::{
    BrokerId, ConfigResource, ConfigSource, Configs, Quota, QuotaChange, QuotaEntity, QuotaName, keys,
};
use kastellan_tests::block_on;

use super::world::{World, change, kind, kinds};

fn read(world: &dyn World, resource: &ConfigResource, keys: &[&str]) -> Configs {
    block_on(world.cluster().configs(std::slice::from_ref(resource), keys)).unwrap().remove(0).unwrap()
}

pub fn an_override_is_told_from_an_inherited_value(world: &dyn World) {
    let topic = ConfigResource::Topic(world.topic(&[&[1, 2]], 0));
    let inherited = read(world, &topic, &[keys::RETENTION_MS]);
    assert_eq!((inherited.0.len(), inherited.value(keys::RETENTION_MS)), (1, Some("604800000")));
    assert_eq!(inherited.overridden(&topic, keys::RETENTION_MS), None);

    world.set(&topic, &[(keys::RETENTION_MS, Some("604800000")), (keys::LEADER_REPLICAS, Some("0:1,0:2"))]);
    let all = read(world, &topic, &[]);
    assert_eq!(all.overridden(&topic, keys::RETENTION_MS), Some("604800000"));
    assert_eq!(all.overridden(&topic, keys::LEADER_REPLICAS), Some("0:1,0:2"));

    world.set(&topic, &[(keys::RETENTION_MS, None), (keys::RETENTION_BYTES, None)]);
    assert_eq!(read(world, &topic, &[keys::RETENTION_MS]), inherited);
    assert_eq!(read(world, &topic, &[]).overridden(&topic, keys::LEADER_REPLICAS), Some("0:1,0:2"));

    world.set(&topic, &[(keys::LEADER_REPLICAS, Some(""))]);
    assert_eq!(read(world, &topic, &[]).overridden(&topic, keys::LEADER_REPLICAS), Some(""));
}

pub fn a_brokers_rate_hides_the_clusters_default(world: &dyn World) {
    let (broker, cluster) = (ConfigResource::Broker(BrokerId(3)), ConfigResource::Cluster);
    let rate = |resource: &ConfigResource| {
        let mut configs = read(world, resource, &[keys::LEADER_RATE]).0;
        let entry = configs.remove(keys::LEADER_RATE);
        assert!(configs.is_empty(), "{configs:?} was not asked for");
        entry.map(|entry| (entry.value.unwrap(), entry.source))
    };
    assert_eq!(rate(&broker), None);
    world.set(&cluster, &[(keys::LEADER_RATE, Some("7000000")), (keys::FOLLOWER_RATE, Some("7000000"))]);
    assert_eq!(rate(&cluster), Some(("7000000".into(), ConfigSource::Cluster)));
    world.set(&broker, &[(keys::LEADER_RATE, Some("5000000"))]);
    assert_eq!(rate(&broker), Some(("5000000".into(), ConfigSource::Broker)));
    assert_eq!(rate(&ConfigResource::Broker(BrokerId(1))), Some(("7000000".into(), ConfigSource::Cluster)));
    world.set(&broker, &[(keys::LEADER_RATE, None)]);
    assert_eq!(rate(&broker), Some(("7000000".into(), ConfigSource::Cluster)));
    world.set(&cluster, &[(keys::LEADER_RATE, None)]);
    assert_eq!(rate(&broker), None);
}

pub fn a_bad_change_fails_alone_and_whole(world: &dyn World) {
    let [good, bad, long, mixed] = [(); 4].map(|()| ConfigResource::Topic(world.topic(&[&[1]], 0)));
    let missing = ConfigResource::Topic("no-such-topic".into());
    let list: Vec<String> = (0..6_000).map(|partition| format!("{partition}:1")).collect();
    let changes = [
        change(&bad, &[(keys::RETENTION_BYTES, Some("5")), (keys::RETENTION_MS, Some("soon"))]),
        change(&ConfigResource::Broker(BrokerId(2)), &[(keys::LEADER_RATE, Some("fast"))]),
        change(&good, &[(keys::RETENTION_BYTES, Some("5"))]),
        change(&missing, &[(keys::RETENTION_BYTES, Some("5"))]),
        change(&long, &[(keys::LEADER_REPLICAS, Some(&list.join(",")))]),
        change(&mixed, &[(keys::LEADER_REPLICAS, Some("*,0:1"))]),
    ];
    let outcomes = kinds(block_on(world.cluster().alter_configs(&changes)));
    assert_eq!(outcomes, ["refused", "refused", "ok", "not found", "refused", "refused"]);
    assert_eq!(read(world, &bad, &[]).overridden(&bad, keys::RETENTION_BYTES), None);
    assert_eq!(read(world, &good, &[]).overridden(&good, keys::RETENTION_BYTES), Some("5"));
    assert_eq!(
        kinds(block_on(world.cluster().configs(&[good.clone(), missing, good.clone()], &[]))),
        ["ok", "not found", "ok"]
    );

    let twice =
        [change(&good, &[(keys::RETENTION_BYTES, None)]), change(&good, &[(keys::RETENTION_MS, Some("9"))])];
    assert_eq!(kind(&block_on(world.cluster().alter_configs(&twice))), "refused");
    assert_eq!(read(world, &good, &[]).overridden(&good, keys::RETENTION_BYTES), Some("5"));
}

pub fn quotas_are_set_and_removed_by_entity(world: &dyn World) {
    let named = |name: &str| QuotaName::Named(name.to_owned());
    let client = QuotaEntity([("client-id".to_owned(), named("etl <1>"))].into());
    let both =
        QuotaEntity([("client-id".to_owned(), named("etl")), ("user".to_owned(), QuotaName::Default)].into());
    let other = QuotaEntity([("user".to_owned(), named("<default>"))].into());
    let (produce, consume) = ("producer_byte_rate", "consumer_byte_rate");
    let alter = |changes: &[(&QuotaEntity, &str, Option<f64>)]| {
        let change = |&(entity, key, value): &(&QuotaEntity, &str, _)| QuotaChange {
            entity: entity.clone(),
            key: key.into(),
            value,
        };
        kinds(block_on(world.cluster().alter_quotas(&changes.iter().map(change).collect::<Vec<_>>())))
    };
    let quota =
        |entity: &QuotaEntity, key: &str, value| Quota { entity: entity.clone(), key: key.into(), value };

    let outcomes = alter(&[
        (&client, produce, Some(1e6)),
        (&other, produce, Some(1.5)),
        (&both, produce, Some(3e6)),
        (&client, consume, Some(2e6)),
    ]);
    assert_eq!(outcomes, ["ok", "refused", "ok", "ok"]);
    let expected = [quota(&both, produce, 3e6), quota(&client, consume, 2e6), quota(&client, produce, 1e6)];
    assert_eq!(block_on(world.cluster().quotas()).unwrap(), expected);

    assert_eq!(
        alter(&[(&client, produce, None), (&both, produce, None), (&other, consume, None)]),
        ["ok"; 3]
    );
    assert_eq!(block_on(world.cluster().quotas()).unwrap(), [quota(&client, consume, 2e6)]);
}
