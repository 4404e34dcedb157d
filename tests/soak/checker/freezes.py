"""Checks that a frozen Kastellan starts no move, trim, override or election."""

from collections.abc import Iterator

from ..events import Asked, Frozen, clock
from .changes import Change
from .history import History, describe


def nothing_new(history: History) -> Iterator[str | None]:
    for freeze in history.events(Frozen):
        faults: list[str | None] = [
            f"{change}, for {describe(causes)}, came under the freeze of {clock(freeze.since)}"
            for change in history.changes
            if freeze.since < change.latest < freeze.at
            and (causes := history.causes(change))
            and all(is_barred(history, freeze, request, change) for request in causes)
        ]
        yield from faults or [None]


def is_barred(history: History, freeze: Frozen, request: Asked, change: Change) -> bool:
    """A run that is older than the freeze may have sent the change just before it."""
    too_late = request.at > freeze.since or not history.in_transit(freeze.since, change.earliest)
    return request.instance == freeze.instance and too_late
