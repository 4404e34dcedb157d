"""Elects leaders, with the `elect` grant."""

from collections.abc import Iterable

from wit_world.imports import elect as host

from ._types import NamesPartition, Refusal, call, lower_ids, refusals


def preferred(partitions: Iterable[NamesPartition]) -> list[Refusal]:
    """Makes each partition's first replica its leader. One that leads already is a success."""
    return refusals(call(host.preferred, lower_ids(partitions)))
