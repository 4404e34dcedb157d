"""Checks on what a pair of servers has made of triggers, slots and restarts."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from ..events import Accepted, Disturbed, Listed, RestartAsked, Restarted
from .history import History

SLOT_SECS = 30


def every_run_once(history: History) -> Iterator[str | None]:
    accepted = Counter(it.run for it in history.events(Accepted))
    listed = {it.run: it.state for it in history.events(Listed) if it.job == "ping"}
    for run in accepted.keys() | listed.keys():
        is_right = accepted[run] == 1 and listed.get(run) == "succeeded"
        yield (
            None
            if is_right
            else f"run {run} was accepted {accepted[run]} times, and is {listed.get(run, 'missing')}"
        )


def every_slot_once(history: History) -> Iterator[str | None]:
    """Of the slots that fall due while no server leads, only the last is made up for."""
    fired = Counter(
        round(datetime.fromisoformat(it.slot).timestamp()) for it in history.events(Listed) if it.slot
    )
    if not (pings := history.events(Accepted)):
        return
    first = -int(-pings[0].at // SLOT_SECS) * SLOT_SECS
    for slot in range(first, int(pings[-1].at) - SLOT_SECS, SLOT_SECS):
        outages = [it for it in history.events(Disturbed) if it.why.startswith("the leader")]
        was_passed_over = any(it.since <= slot + 1 and slot + SLOT_SECS <= it.at for it in outages)
        is_right = fired[slot] == 1 or (fired[slot] == 0 and was_passed_over)
        yield None if is_right else f"the slot at {slot} has {fired[slot]} runs"


def no_node_twice(history: History) -> Iterator[str | None]:
    asked = Counter(it.node for it in history.events(RestartAsked))
    done = Counter(it.node for it in history.events(Restarted))
    for node in asked.keys() | done.keys():
        yield (
            None
            if asked[node] == done[node]
            else f"node {node} was restarted {done[node]} times, not {asked[node]}"
        )
