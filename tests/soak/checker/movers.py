"""Checks on who changed the cluster, and when."""

from collections.abc import Iterator
from itertools import pairwise

from ..events import TakenOver
from .changes import DirMove, Move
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
            and not crossed_a_takeover(history, other, move)
            and not was_out_of_reach(history, other, move)
        ]
        under_way.append(move)
        if rivals:
            theirs = describe(history.causes(rivals[0]))
            yield f"{move}, for {describe(causes)}, ran beside {rivals[0]}, for {theirs}"
        else:
            yield None


def crossed_a_takeover(history: History, *moves: Move) -> bool:
    """Kafka cannot fence the old holder off, so a move that it has just sent may arrive unseen by the new one."""
    return any(
        history.causes(move)[0].at < takeover.since < move.latest
        and history.in_transit(takeover.at, move.earliest)
        for takeover in history.events(TakenOver)
        for move in moves
    )


def was_out_of_reach(history: History, copy: Move, move: Move) -> bool:
    """A broker that is down can be neither asked about a copy between its directories nor told to drop it.

    If no run follows that copy any more, another may begin a move meanwhile. The copy goes on when the broker returns.
    """
    if not isinstance(copy, DirMove):
        return False
    abandoned = all(history.end_of(request) < move.latest for request in history.causes(copy)) or any(
        copy.earliest < takeover.at and takeover.since < move.latest for takeover in history.events(TakenOver)
    )
    return abandoned and any(
        copy.destinations[0] in down.fenced
        and down.at <= move.latest
        and history.in_transit(after.at, move.earliest)
        for down, after in pairwise(history.states)
        if after.at > copy.earliest
    )
