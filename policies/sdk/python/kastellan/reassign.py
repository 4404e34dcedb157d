"""Moves and reorders replicas, with the `reassign` grant. For a whole plan, `migrate` does all of this."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from wit_world.imports import reassign as host

from ._types import (
    NamesPartition,
    PartitionId,
    Refusal,
    Target,
    call,
    lift_id,
    lower_id,
    lower_ids,
    moment,
    refusals,
)


@dataclass
class Move:
    partition: PartitionId
    original: list[int]
    target: list[int]
    started: datetime
    cancelling: bool


def _lower(targets: Iterable[Target]) -> list[host.Target]:
    return [host.Target(lower_id(target), list(target.replicas)) for target in targets]


def check(targets: Iterable[Target], *, resize: bool = False) -> list[Refusal]:
    """Judges a whole plan against the grants and guardrails, and changes nothing."""
    return refusals(call(host.check, _lower(targets), resize))


def start(targets: Iterable[Target], *, resize: bool = False) -> list[Refusal]:
    """A change of order alone applies at once. The replication factor may change only with `resize`."""
    return refusals(call(host.start, _lower(targets), resize))


def cancel(partitions: Iterable[NamesPartition]) -> list[Refusal]:
    """Puts moves of this run back on their original replicas, in their original order."""
    return refusals(call(host.cancel, lower_ids(partitions)))


def in_flight() -> list[Move]:
    return [
        Move(lift_id(it.partition), it.original, it.target, moment(it.started_ms), it.cancelling)
        for it in host.in_flight()
    ]


def set_log_dir(partition: NamesPartition, broker: int, directory: str) -> None:
    call(host.set_log_dir, lower_id(partition), broker, directory)


def cordon(broker: int) -> None:
    """Marks a broker so that it gets no replicas until an operator restores it."""
    call(host.cordon, broker)


def remove_log_dir(broker: int, directory: str) -> None:
    """Marks a log directory so that no run puts a replica there until an operator restores its broker."""
    call(host.remove_log_dir, broker, directory)
