"""What the cluster holds before Kastellan starts. Some of it is in Kastellan's way, and must be put back."""

from dataclasses import dataclass, field
from random import Random

from .admin import Admin
from .cluster import BROKERS, RACKS, Cluster
from .steps import Steps, until

LEADER_RATE = "leader.replication.throttled.rate"
FOLLOWER_RATE = "follower.replication.throttled.rate"
DIR_RATE = "replica.alter.log.dirs.io.max.bytes.per.second"
LEADER_LIST = "leader.replication.throttled.replicas"
FOLLOWER_LIST = "follower.replication.throttled.replicas"


@dataclass(frozen=True)
class Topic:
    replicas: int
    configs: dict[str, str] = field(default_factory=dict)


PARTITIONS = range(3)
TOPICS = {
    "orders": Topic(2),
    "clicks": Topic(2),
    "emails": Topic(2, {"retention.ms": "864000000"}),
    "quotes": Topic(2, {LEADER_LIST: "0:1"}),
    "trades": Topic(3, {"min.insync.replicas": "2"}),
    # It would refuse writes while it is copied, so Kastellan lowers this config for the move.
    "traces": Topic(1, {"min.insync.replicas": "2"}),
}
LEDGER = "__kastellan_ledger"
INTERNAL_TOPICS = ["__consumer_offsets", LEDGER]

# Every rate here is above those that the soak asks for, so none of them passes for Kastellan's throttle.
BROKER_CONFIGS = {2: {LEADER_RATE: "50000000"}, 3: {DIR_RATE: "50000000"}}
DEFAULT_FOLLOWER_RATE = 400_000
CLIENT_WITH_QUOTA = "orders"


def set_up(cluster: Cluster, admin: Admin) -> Steps:
    configs = ("tool", "configs", "--alter", "--add-config")
    default_rate = f"{FOLLOWER_RATE}={DEFAULT_FOLLOWER_RATE}"
    yield from cluster.call(*configs, default_rate, "--broker-defaults")
    yield from cluster.call(*configs, "producer_byte_rate=90000000", "--client", CLIENT_WITH_QUOTA)
    yield from until(
        "the brokers to take their configs",
        lambda: all(admin.set_configs("broker", str(id), dict(it)) for id, it in BROKER_CONFIGS.items()),
    )


def create_topic(admin: Admin, name: str, rng: Random) -> Steps:
    replicas = {index: draw_replicas(TOPICS[name].replicas, rng) for index in PARTITIONS}
    configs = {"segment.bytes": "1048576", **TOPICS[name].configs}
    yield from until(f"{name} to be created", lambda: admin.create_topic(name, replicas, configs))
    # A broker that is behind would acknowledge writes to the deleted topic of that name.
    yield from until(
        f"every broker to drop the old {name}",
        lambda: all(admin.is_empty_on(broker, name, list(PARTITIONS)) for broker in BROKERS),
    )


def draw_replicas(count: int, rng: Random) -> list[int]:
    """Each in a rack of its own, as the guardrails demand."""
    while True:
        replicas = rng.sample(BROKERS, count)
        if len({RACKS[broker] for broker in replicas}) == count:
            return replicas
