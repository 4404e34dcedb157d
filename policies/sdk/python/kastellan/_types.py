"""The errors and names that several interfaces share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import ParamSpec, Protocol, TypeVar

from componentize_py_types import Err
from wit_world.imports import types as wit

P = ParamSpec("P")
T = TypeVar("T")


class HostError(Exception):
    """A call that the host refused. If a step lets `blocked` or `busy` through, it is repeated later."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Failure(Exception):
    """Raise it to fail the run with a plain message, and no traceback."""

    def __init__(self, message: str, report: object = None) -> None:
        super().__init__(message)
        self.report = report


class NamesPartition(Protocol):
    """A `Partition`, `PartitionId` or `Target`."""

    @property
    def topic(self) -> str: ...
    @property
    def partition(self) -> int: ...


@dataclass(frozen=True, order=True)
class PartitionId:
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


@dataclass
class Target:
    """Where a partition should be: an entry of Kafka's reassignment file."""

    topic: str
    partition: int
    replicas: list[int]


@dataclass
class Refusal:
    """One partition that a call left as it was. The call's other partitions went ahead."""

    partition: PartitionId
    error: HostError


def call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return function(*args, **kwargs)
    except Err as refused:
        error: wit.Error = refused.value
    raise HostError(error.code, error.message)


def lower_id(partition: NamesPartition) -> wit.PartitionId:
    return wit.PartitionId(partition.topic, partition.partition)


def lower_ids(partitions: Iterable[NamesPartition]) -> list[wit.PartitionId]:
    return [lower_id(partition) for partition in partitions]


def lift_id(partition: wit.PartitionId) -> PartitionId:
    return PartitionId(partition.topic, partition.partition)


def refusals(refused: list[wit.Refusal]) -> list[Refusal]:
    return [Refusal(lift_id(it.partition), HostError(it.error.code, it.error.message)) for it in refused]


def names(items: Iterable[str]) -> list[str]:
    """A lone string is one name, not a list of letters."""
    return [items] if isinstance(items, str) else list(items)


def millis(span: timedelta | float) -> int:
    """A number is seconds."""
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    return round(min(max(seconds, 0) * 1000, 2**63))


def moment(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
