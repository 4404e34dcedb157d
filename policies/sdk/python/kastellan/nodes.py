"""Brokers and controllers, for a policy that restarts them."""

from collections.abc import Iterable

from wit_world.imports import nodes as host

from ._types import HostError, call

Node = host.Node


def all() -> list[Node]:
    """By id. Asks each live broker."""
    return call(host.all)


def check_stop(groups: Iterable[Iterable[int]]) -> list[HostError | None]:
    """For each group: why its nodes may not stop together now. The code is `busy` if waiting can help."""
    verdicts = call(host.check_stop, [list(group) for group in groups])
    return [None if it is None else HostError(it.code, it.message) for it in verdicts]


def move_leaders_away(broker: int) -> int:
    """Has other in-sync replicas lead what the broker leads, and answers how many did."""
    return call(host.move_leaders_away, broker)


def give_leaders_back(broker: int) -> int:
    """Elects the broker wherever it is the preferred replica and in sync, unless it is demoted."""
    return call(host.give_leaders_back, broker)
