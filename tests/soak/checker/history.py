"""All that is known of a soak, arranged for the checks."""

import math
from bisect import bisect_right
from itertools import pairwise
from typing import TypeVar

from ..events import Asked, Began, DirsSeen, Disturbed, Ended, Event, StartAdvanced
from . import changes
from .changes import Change, Move
from .metadata import State

# How long, in calm time, a change that Kastellan has already sent may take to reach the metadata log.
IN_TRANSIT_SECS = 3
# Each broker is asked once a second. A longer silence means that it is down, or that the machine is starved.
SILENCE_SECS = 2

E = TypeVar("E", bound=Event)


class History:
    def __init__(self, states: list[State], events: list[Event]) -> None:
        self.states = states
        self._events = sorted(events, key=lambda event: event.at)
        self.began = self.events(Began)[0].at
        self.requests = self.events(Asked)
        self._ends = {it.request: it.at for it in self.events(Ended)}
        self._disturbances = self._find_disturbances()

        self.broker_moves = list(changes.broker_moves(states))
        self.dir_moves = list(changes.dir_moves(states, self.events(DirsSeen)))
        self.moves: list[Move] = sorted([*self.broker_moves, *self.dir_moves], key=lambda move: move.latest)
        found = [
            *self.moves,
            *changes.trims(self.events(StartAdvanced)),
            *changes.overrides(states),
            *changes.elections(states),
        ]
        self.changes = [change for change in found if change.latest > self.began]

    def events(self, kind: type[E]) -> list[E]:
        return [event for event in self._events if isinstance(event, kind)]

    def states_between(self, start: float, end: float) -> list[State]:
        """Every state that held at some time in this span."""
        first, last = (bisect_right(self.states, at, key=lambda state: state.at) for at in (start, end))
        return self.states[first - 1 : last]

    def end_of(self, request: Asked) -> float:
        return self._ends.get(request.request, math.inf)

    def causes(self, change: Change) -> list[Asked]:
        """The requests that may have led to a change. There can be several only if its time is not exact."""
        earlier = [it for it in self.requests if change.subject in it.subjects and it.at <= change.latest]
        causes = [it for it in earlier if self.end_of(it) >= change.earliest]
        # What a Kastellan sent just before it was lost for good can still arrive.
        return causes or [it for it in earlier[-1:] if self.in_transit(self.end_of(it), change.earliest)]

    def in_transit(self, sent: float, arrived: float) -> bool:
        return self.calm_secs(sent, arrived) <= IN_TRANSIT_SECS

    def calm_secs(self, start: float, end: float) -> float:
        """The part of this span in which every process was up and answered promptly.

        Every allowance is counted in this time, so a starved machine raises no false alarm.
        """
        lost = sum(max(0, min(end, until) - max(start, since)) for since, until in self._disturbances)
        return max(0, end - start - lost)

    def _find_disturbances(self) -> list[tuple[float, float]]:
        spans = [(it.since, it.at) for it in self.events(Disturbed)]
        answers = self.events(DirsSeen)
        for broker in {answer.broker for answer in answers}:
            times = [answer.at for answer in answers if answer.broker == broker]
            spans += [(a, b) for a, b in pairwise(times) if b - a > SILENCE_SECS]
        spans += [(a.at, b.at) for a, b in pairwise(self.states) if a.fenced]
        merged: list[tuple[float, float]] = []
        for since, until in sorted(spans):
            if merged and since <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(until, merged[-1][1]))
            else:
                merged.append((since, until))
        return merged


def describe(requests: list[Asked]) -> str:
    return " or ".join(f"request {it.request} ({it.what})" for it in requests)
