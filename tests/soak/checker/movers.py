"""Checks on who changed the cluster, and when."""

from collections.abc import Iterator

from ..events import TakenOver
from .changes import Move
from .history import History, describe


def all_asked_for(history: History) -> Iterator[str | None]:
    for change in history.changes:
        yield None if history.causes(change) else f"{change} belongs to no unfinished request"


def one_mover(history: History) -> Iterator[str | None]:
    under_way: list[Move] = []
    for move in history.moves:
        causes = history.causes(move)
        if not causes or not all(request.instance for request in causes):
            continue
        under_way = [other for other in under_way if other.until > move.latest]
        rivals = [
            other
            for other in under_way
            if not any(request in causes for request in history.causes(other))
            and not is_left_behind(history, other, move)
        ]
        under_way.append(move)
        if rivals:
            theirs = describe(history.causes(rivals[0]))
            yield f"{move}, for {describe(causes)}, ran beside {rivals[0]}, for {theirs}"
        else:
            yield None


def is_left_behind(history: History, old: Move, new: Move) -> bool:
    """After a takeover, the old holder's moves in flight count as another tool's: only their brokers wait."""
    asked = min(request.at for request in history.causes(old))
    return not set(old.destinations) & set(new.destinations) and any(
        asked < takeover.at < new.latest and history.in_transit(takeover.at, old.earliest)
        for takeover in history.events(TakenOver)
    )
