"""Reads brokers, topics, replicas and disks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from wit_world.imports import metadata as host
from wit_world.imports.metadata import Capacity, Disk, LogDir, Voter

from ._types import NamesPartition, PartitionId, Target, call, lift_id, lower_ids, names

INTERNAL, OFF_LIMITS = 1, 2
IN_SYNC, ADDING, REMOVING, OFFLINE, ELIGIBLE = 1, 2, 4, 8, 16


@dataclass
class Broker:
    id: int
    rack: str | None
    alive: bool
    cordoned: bool
    demoted: bool


@dataclass
class Region:
    name: str
    brokers: list[int]
    broker_capacity_bytes_per_sec: int | None
    logical_clusters: list[str]


@dataclass
class ReplicaLog:
    partition: PartitionId
    broker: int
    dir: str
    size_bytes: int
    # The copy that is being made in another directory of the same broker.
    future: bool


@dataclass
class Hidden:
    logs: list[ReplicaLog]
    # The brokers that are down or did not answer. What they hold is unknown.
    unread: list[int]


class _Figures:
    """The columns that are fetched only if a policy asks for them."""

    def __init__(self, layout: host.Layout) -> None:
        self.layout = layout

    @cached_property
    def sizes(self) -> list[int]:
        return call(self.layout.sizes)

    @cached_property
    def bytes_in(self) -> list[float]:
        return self.layout.bytes_in_per_sec()

    @cached_property
    def sustained(self) -> host.Traffic:
        return call(self.layout.sustained_traffic, 0)


@dataclass
class Partition:
    topic: str
    partition: int
    leader: int | None
    # In order of preference. While it moves, its target comes first and the replicas that it leaves follow.
    replicas: list[int]
    isr: list[int]
    adding: list[int]
    removing: list[int]
    # On a dead broker or in a failed log directory.
    offline: list[int] = field(default_factory=list)
    # Outside the ISR, but still eligible as leader (ELR).
    eligible: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._figures: tuple[_Figures, int] | None = None

    def __str__(self) -> str:
        return str(self.id)

    @property
    def id(self) -> PartitionId:
        return PartitionId(self.topic, self.partition)

    @property
    def moving(self) -> bool:
        return bool(self.adding or self.removing)

    @property
    def size_bytes(self) -> int | None:
        """Its largest replica, if that is known. The first use asks the brokers."""
        size = self._figures[0].sizes[self._figures[1]] if self._figures else -1
        return None if size < 0 else size

    @property
    def bytes_in_per_sec(self) -> float | None:
        rate = self._figures[0].bytes_in[self._figures[1]] if self._figures else math.nan
        return None if math.isnan(rate) else rate

    @property
    def sustained_bytes_per_sec(self) -> tuple[float | None, float | None]:
        """What is produced to it and consumed from it, as a mean over the last day's samples."""
        if not self._figures:
            return None, None
        traffic, at = self._figures[0].sustained, self._figures[1]
        produced, consumed = traffic.produced[at], traffic.consumed[at]
        return None if math.isnan(produced) else produced, None if math.isnan(consumed) else consumed

    def to(self, replicas: Iterable[int]) -> Target:
        """An entry of a plan."""
        return Target(self.topic, self.partition, list(replicas))


@dataclass
class Topic:
    name: str
    # A topic that was deleted and made again has a new id.
    id: str | None
    internal: bool
    # Protected, or outside the topics that the job's grants are limited to.
    off_limits: bool
    partitions: list[Partition]


def _topics(layout: host.Layout) -> list[Topic]:
    figures = _Figures(layout)
    rows = enumerate(zip(layout.partitions(), layout.leaders(), layout.replica_counts(), strict=True))
    all_replicas, all_flags, start = layout.replicas(), layout.replica_flags(), 0
    found = []
    columns = (layout.topics(), layout.topic_ids(), layout.topic_flags(), layout.partition_counts())
    for name, topic_id, topic_flags, count in zip(*columns, strict=True):
        topic = Topic(
            name, topic_id or None, bool(topic_flags & INTERNAL), bool(topic_flags & OFF_LIMITS), []
        )
        for _ in range(count):
            at, (number, leader, width) = next(rows)
            replicas, flags = all_replicas[start : start + width], all_flags[start : start + width]
            start += width
            if flags.count(IN_SYNC) == width:
                lists = [replicas[:], [], []]
            else:
                lists = [
                    _flagged(replicas, flags, it) for it in (IN_SYNC, ADDING, REMOVING, OFFLINE, ELIGIBLE)
                ]
            partition = Partition(name, number, None if leader < 0 else leader, replicas, *lists)
            partition._figures = (figures, at)
            topic.partitions.append(partition)
        found.append(topic)
    return found


def _flagged(replicas: list[int], flags: bytes, wanted: int) -> list[int]:
    return [broker for broker, flag in zip(replicas, flags, strict=True) if flag & wanted]


def _partitions(topics: list[Topic]) -> list[Partition]:
    return [partition for topic in topics for partition in topic.partitions]


def brokers() -> list[Broker]:
    """Live brokers and known dead ones, by id."""
    marked = [(it, it.marks()) for it in call(host.brokers)]
    return [
        Broker(it.id(), it.rack(), it.alive(), "cordoned" in marks, "demoted" in marks)
        for it, marks in marked
    ]


def regions() -> list[Region]:
    return [
        Region(it.name(), it.brokers(), it.broker_capacity_bytes_per_sec(), it.logical_clusters())
        for it in host.regions()
    ]


def capacities() -> list[Capacity]:
    """What the config declares, by broker. One for which it declares nothing is left out."""
    return host.capacities()


def removed_log_dirs() -> list[tuple[int, str]]:
    """The broker and the path of each log directory that is to stay empty."""
    marks = [(it.id(), mark.partition(":")) for it in call(host.brokers) for mark in it.marks()]
    return [(broker, path) for broker, (kind, _, path) in marks if kind == "removed-dir"]


def topics(only: Iterable[str] | None = None) -> list[Topic]:
    """Every topic, or those of these names that exist."""
    return _topics(call(host.all) if only is None else call(host.of_topics, names(only)))


def partitions(only: Iterable[NamesPartition] | None = None) -> list[Partition]:
    """Every partition, or those of these that exist."""
    return _partitions(topics() if only is None else _topics(call(host.of_partitions, lower_ids(only))))


def out_of_sync() -> list[Partition]:
    """Those with a replica that is neither in sync nor being added."""
    return _partitions(_topics(call(host.out_of_sync)))


def moving() -> list[Partition]:
    """Those that any run or tool is moving."""
    return _partitions(_topics(call(host.moving)))


def disks() -> list[Disk]:
    """Live brokers only."""
    return call(host.disks)


def log_dirs() -> list[LogDir]:
    """By broker. One that is down or does not answer is left out."""
    return call(host.log_dirs)


def _logs(found: list[host.ReplicaLog]) -> list[ReplicaLog]:
    return [ReplicaLog(lift_id(it.partition), it.broker, it.dir, it.size_bytes, it.future) for it in found]


def logs(of: Iterable[NamesPartition]) -> list[ReplicaLog]:
    """Each copy of these partitions on a broker's disk."""
    return _logs(call(host.logs, lower_ids(of)))


def hidden_logs() -> Hidden:
    """The logs of the topics that ACLs hide, and the brokers that could not be asked. Reads every log."""
    hidden = call(host.hidden_logs)
    return Hidden(_logs(hidden.logs), hidden.unread)


def controller() -> int | None:
    return call(host.controller)


def voters() -> list[Voter]:
    """The KRaft quorum, by id. `unsupported` in ZooKeeper mode."""
    return call(host.voters)
