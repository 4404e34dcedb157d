"""The KRaft quorum: its voters, with the `voters` grant, and its `metadata.version`, with `features`."""

from collections.abc import Iterable

from wit_world.imports import quorum as host

from ._types import call, names

Membership = host.Membership
Levels = host.Levels


def describe() -> Membership:
    return call(host.describe)


def add_voter(id: int, endpoints: Iterable[str]) -> None:
    """Each endpoint is written as `CONTROLLER://host:9093`. It is `busy` until that is safe."""
    call(host.add_voter, id, names(endpoints))


def remove_voter(id: int) -> None:
    call(host.remove_voter, id)


def metadata_version() -> Levels:
    return call(host.metadata_version)


def finalize(level: int) -> None:
    """Raises `metadata.version`, for good. It always waits for an approval of its own."""
    call(host.finalize, level)
