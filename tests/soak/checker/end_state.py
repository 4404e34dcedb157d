"""Checks on what is left once every run has ended."""

from collections.abc import Iterator
from itertools import pairwise

from ..events import Misbehaved, clock
from .history import History
from .metadata import Setting, State


def at_creation(history: History) -> dict[str, State]:
    """For each topic that exists at the end, the state when it got its first partition, after its configs."""
    created = {
        topic: state
        for before, state in pairwise(history.states)
        for topic, index in state.partitions.keys() - before.partitions.keys()
        if index == 0
    }
    return {topic: created[topic] for topic in history.states[-1].topics.values()}


def revived_by_kafka(history: History) -> set[tuple[Setting, str]]:
    """A broker that restarts may give a topic the configs of a deleted one of its name, with no record in the log.

    Gives each such value that a broker could have shown before anything wrote that key to the new topic.
    """
    deleted: dict[Setting, str] = {}
    revived: set[tuple[Setting, str]] = set()
    for old, new in pairwise(history.states):
        for topic in set(old.topics.values()) - set(new.topics.values()):
            deleted |= {id: value for id, value in old.settings.items() if id[:2] == ("topic", topic)}
        deleted = {id: value for id, value in deleted.items() if id not in new.settings}
        if old.fenced - new.fenced:
            revived |= deleted.items()
    return revived


def configs_as_before(history: History) -> Iterator[str | None]:
    [*_, start] = history.states_between(history.began, history.began)
    before = {id: value for id, value in start.settings.items() if id[0] != "topic"}
    for topic, state in at_creation(history).items():
        before |= {id: value for id, value in state.settings.items() if id[:2] == ("topic", topic)}
    after, revived = history.states[-1].settings, revived_by_kafka(history)
    for id in sorted({id for state in history.states for id in state.settings}):
        old, new = before.get(id), after.get(id)
        as_before = old == new or (old is None and (id, new) in revived)
        yield None if as_before else f"{id[2]} of {id[0]} '{id[1]}' was {old!r}, and is left at {new!r}"


def partitions_at_rest(history: History) -> Iterator[str | None]:
    """No request changes a replication factor."""
    created = at_creation(history)
    for (topic, index), partition in sorted(history.states[-1].partitions.items()):
        count = len(created[topic].partitions[topic, 0].replicas)
        at_rest = not partition.adding and len(partition.replicas) == count and partition.leader >= 0
        yield None if at_rest else f"{topic}-{index} had {count} replicas, and is left as {partition}"


def kept_working(history: History) -> Iterator[str | None]:
    """The other checks would pass a Kastellan that did nothing."""
    moved = any(request.instance for move in history.moves for request in history.causes(move))
    yield None if moved else "Kastellan moved nothing"
    for event in history.events(Misbehaved):
        yield f"{event.what} at {clock(event.at)}"
